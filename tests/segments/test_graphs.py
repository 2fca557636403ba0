"""segment_softmax, and weights per head."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_segops as so
from tests import reference
from tests.helpers import (
    FLOATS,
    as_list,
    assert_close,
    check_derivatives,
    gradient,
    id_types,
    raises_invalid,
    random_values,
    rngs,
    row_shapes,
    traced,
)

counts = st.sampled_from([0, 1, 7, 40, 3000])


@given(rngs, counts, st.sampled_from([1, 5, 5000]), row_shapes, st.sampled_from(FLOATS), id_types)
def test_softmax_matches_the_reference(rng, count, segments, row, dtype, id_type):
    logits = random_values(rng, (count, *row), dtype) * dtype.as_numpy_dtype(20)
    ids = rng.integers(-1, segments, count).astype(id_type)
    assert_close(so.segment_softmax(logits, ids, segments), reference.segment_softmax(logits, ids))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_softmax_is_exact_to_a_few_bits_down_to_tiny_weights(dtype):
    logits = np.linspace(0.95 * np.log(np.finfo(dtype).tiny), 0, 1001, dtype=dtype)
    got = so.segment_softmax(np.stack([logits, 0 * logits]), [0, 0], 1)[0]
    want = 1 / (1 + np.exp(-logits.astype(np.longdouble)))
    np.testing.assert_allclose(got, want.astype(dtype), rtol=4 * np.finfo(dtype).eps)


def test_softmax_of_masked_and_undefined_logits():
    got = so.segment_softmax([-np.inf, 3e38, -np.inf, np.nan, 1.0], [0, 0, 1, 2, 2], 3)
    np.testing.assert_array_equal(got, [0, 1, 0, np.nan, np.nan])


def test_softmax_takes_ids_of_any_shape_and_a_huge_number_of_segments():
    got = so.segment_softmax(tf.zeros([2, 2]), [[2**60, 1], [2**60, -1]], 2**61)
    assert as_list(got) == [[0.5, 1], [0.5, 0]]


def test_softmax_refuses_bad_input():
    with raises_invalid("segment_ids[1] = 2 is not in [0, 2)"):
        so.segment_softmax([1.0, 2.0], [0, 2], 2)
    with raises_invalid("must be a prefix of the shape of logits, [2]"):
        so.segment_softmax([1.0, 2.0], [0, 0, 0], 2)
    with pytest.raises(TypeError, match="logits must be floating-point, got int32"):
        so.segment_softmax([1, 2], [0, 0], 2)


def test_softmax_derivatives():
    logits = random_values(np.random.default_rng(0), (6, 2))
    check_derivatives(lambda x: so.segment_softmax(x, [2, 0, -1, 2, 0, 2], 4), logits)


@given(
    rngs,
    counts,
    st.sampled_from([(1,), (4,), (2, 3), (3, 0), (8, 8), (2, 2, 5)]),
    st.sampled_from(["sum", "mean", "sqrtn", "max", "min"]),
    st.sampled_from(FLOATS),
    st.booleans(),
)
def test_each_head_is_reduced_with_its_own_weights(rng, count, row, combiner, dtype, gathers):
    data = random_values(rng, (9 if gathers else count, *row), dtype)
    ids, indices = rng.integers(-1, 5, count), rng.integers(9, size=count) if gathers else None
    weights = rng.uniform(0.5, 1.5, (count, row[0])).astype(np.float32)
    got = so.segment_reduce(data, ids, 6, combiner, indices=indices, weights=weights, empty_value=7)
    want = [
        reference.segment_reduce(data[:, head], ids, 6, combiner, indices, weights[:, head], 7)
        for head in range(row[0])
    ]
    assert_close(got, np.stack(want, 1), scale=max(count, 1))


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn", "max", "prod"])
@pytest.mark.parametrize("indices", [None, [[3, 0, 3], [1, 1, 2]]])
def test_derivatives_with_heads(combiner, indices):
    rng = np.random.default_rng(0)
    data = random_values(rng, (4, 2, 3) if indices else (2, 3, 2, 3))
    ids = [[2, 0, -1], [2, 0, 2]]
    check_derivatives(
        lambda x, w: so.segment_reduce(x, ids, 4, combiner, indices=indices, weights=w),
        data,
        rng.uniform(0.5, 1.5, (2, 3, 2)),
    )


def test_a_variable_with_heads_gets_a_sparse_gradient():
    table, weights = tf.Variable(tf.ones([9, 2, 1])), [[1.0, 2.0], [10.0, 20.0]]
    slices = gradient(
        lambda x: so.segment_reduce(x, [0, 1], 2, indices=[5, 5], weights=weights), table
    )
    assert (as_list(slices.indices), as_list(slices.values)) == ([5], [[[11], [22]]])


def test_attention_builds_no_tensor_of_edges_by_width():
    def attend(nodes, logits, sources, targets):
        def layer(inputs):
            weights = so.segment_softmax(inputs[1], targets, 10)
            return so.segment_reduce(inputs[0], targets, 10, indices=sources, weights=weights)

        return gradient(layer, [nodes, logits])[0]

    edges = tf.TensorSpec([1000], tf.int64)
    result = traced(attend, tf.TensorSpec([10, 4, 16]), tf.TensorSpec([1000, 4]), edges, edges)
    sizes = [x.shape.num_elements() for op in result.graph.get_operations() for x in op.outputs]
    assert max(sizes) == 1000 * 4


def test_heads_refuse_bad_input():
    with raises_invalid("weights has shape [1,3], which must match segment_ids and a row's first"):
        so.segment_reduce(tf.ones([1, 2, 3]), [0], 1, weights=tf.ones([1, 3]))
    with raises_invalid("indices[0] = 1 is not in [0, 1)"):
        so.segment_reduce(tf.ones([1, 2, 3]), [0], 1, indices=[1], weights=tf.ones([1, 2]))


@pytest.mark.parametrize("width", [1, 5, 300])
@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32])
def test_softmax_gradient_matches_the_reference(dtype, width):
    rng = np.random.default_rng(0)
    logits, upstream = (tf.cast(rng.normal(size=(700, width)), dtype) for _ in range(2))
    ids = rng.integers(-1, 40, 700)
    p, g = reference.segment_softmax(logits, ids), reference.widen(upstream)
    want = p * (g - reference.segment_reduce(p * g, ids, 40)[ids])
    assert_close(gradient(lambda x: so.segment_softmax(x, ids, 40), logits, upstream), want)


def test_softmax_keeps_a_masked_entrys_gradient_from_the_others():
    logits, upstream = [0.0, 0.0, -np.inf, 1.0], tf.constant([1.0, 0.0, np.nan, np.nan])
    got = gradient(lambda x: so.segment_softmax(x, [0, 0, 0, -1], 1), np.float32(logits), upstream)
    assert as_list(got) == [0.25, -0.25, 0, 0]
