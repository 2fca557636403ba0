import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_segops as so
from tests import reference
from tests.helpers import (
    HALVES,
    TABLE,
    as_list,
    assert_close,
    check_derivatives,
    gradient,
    on_cpu,
    raises_invalid,
    random_values,
    rngs,
    traced,
    with_unknown_shapes,
)

RAGGED = tf.ragged.constant([[[1.0, 2], [3]], [], [[], [4, 5, 6]]])


def listed(result):
    return result.to_list() if isinstance(result, tf.RaggedTensor) else as_list(result)


@st.composite
def problems(draw, margin):
    """The shape of params, indices that stray up to `margin` outside it, and batch_dims."""
    dims = st.lists(st.integers(0, 3), max_size=2)
    batch, outer = draw(dims), draw(dims)
    indexed = draw(st.lists(st.integers(1 - margin, 4), max_size=4))
    row = draw(st.sampled_from([[], [0], [1], [3], [2, 4], [13], [40]]))
    limits = np.array(indexed, int) + margin
    indices = draw(rngs).integers(-margin, limits, (*batch, *outer, len(indexed)))
    return (
        batch + indexed + row,
        indices.astype(draw(st.sampled_from(["i2", "i4", "i8"]))),
        len(batch),
    )


@given(
    rng=rngs,
    problem=problems(margin=1),
    dtype=st.sampled_from(["bool", "int8", "float16", "float32", "int64", "complex128", "S8"]),
)
def test_matches_reference_ignoring_bad_indices(rng, problem, dtype):
    shape, indices, batch_dims = problem
    params = np.asarray(rng.integers(99, size=shape)).astype(dtype)
    got = so.gather_nd(params, indices, batch_dims, bad_indices_policy="IGNORE")
    want = reference.gather_nd(params, indices, batch_dims)
    assert got.shape == want.shape
    assert np.asarray(got).tolist() == want.tolist()


@given(rng=rngs, problem=problems(margin=0))
def test_gradient_is_the_transpose_and_stock_agrees(rng, problem):
    shape, indices, batch_dims = problem
    params = random_values(rng, shape)
    got = so.gather_nd(params, indices, batch_dims)
    upstream = random_values(rng, got.shape)
    numbers = reference.gather_nd(np.arange(params.size).reshape(shape), indices, batch_dims)
    want = np.bincount(numbers.ravel(), upstream.ravel(), params.size).reshape(shape)
    assert_close(
        gradient(lambda x: so.gather_nd(x, indices, batch_dims), params, tf.constant(upstream)),
        want,
    )
    if shape and params.size and indices.size:
        assert_close(got, on_cpu(tf.gather_nd, params, indices.astype(int), batch_dims))


@pytest.mark.parametrize("size", [*range(1, 20), 31, 32, 33, 63, 64, 65, 127, 128, 129, 2000])
def test_every_slice_size_in_a_large_batch(size):
    rng = np.random.default_rng(0)
    params, indices = (
        rng.integers(256, size=(7, 50, size), dtype=np.uint8),
        rng.integers(50, size=(7, 3001, 1)),
    )
    np.testing.assert_array_equal(
        so.gather_nd(params, indices, 1), params[np.arange(7)[:, None], indices[..., 0]]
    )


def test_depth_above_seven():
    assert as_list(so.gather_nd(tf.reshape(tf.range(2**9), [2] * 9), [[1] + [0] * 7 + [1]])) == [
        257
    ]


def test_ignored_indices_do_not_reach_the_next_batch():
    assert as_list(so.gather_nd(TABLE, [[0], [2], [1], [-1]], 1, bad_indices_policy="IGNORE")) == [
        1,
        0,
        6,
        0,
    ]


def test_variants_and_quantised_types():
    lists = tf.stack(
        [
            tf.raw_ops.TensorListFromTensor(tensor=row, element_shape=tf.constant([], tf.int32))
            for row in TABLE
        ]
    )
    assert as_list(
        tf.raw_ops.TensorListStack(
            input_handle=so.gather_nd(lists, [2]), element_shape=-1, element_dtype=tf.float32
        )
    ) == [5, 6]
    assert so.gather_nd(tf.constant([1, 2], tf.qint8), [[1]]).numpy().view(np.int8).tolist() == [2]


@pytest.mark.parametrize(
    ("indices", "batch_dims"),
    [
        ([[3], [0], [3], [9]], 0),
        ([2, 0], 0),
        ([[[1], [1]], [[0], [7]], [[0], [1]], [[1], [0]]], 1),
        (np.zeros((2, 0), int), 0),
    ],
)
def test_derivatives(indices, batch_dims):
    check_derivatives(
        lambda x: so.gather_nd(x, indices, batch_dims, bad_indices_policy="IGNORE"),
        np.float64(TABLE),
    )


def test_row_gradient_is_sparse_with_unique_rows():
    grad = gradient(lambda x: so.gather_nd(x, [[3], [0], [3]]), TABLE)
    assert (as_list(grad.indices), as_list(grad.values)) == ([0, 3], [[1, 1], [2, 2]])
    assert isinstance(gradient(lambda x: so.gather_nd(x, [[3, 0]]), TABLE), tf.Tensor)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("depth", [1, 2])
def test_half_gradients_accumulate_in_float32(dtype, depth):
    assert as_list(
        gradient(lambda x: so.gather_nd(x, np.zeros((4096, depth), int)), tf.ones([1, 1], dtype))
    ) == [[4096]]


@pytest.mark.parametrize(
    ("params", "indices", "batch_dims", "message"),
    [
        (TABLE, [[2, -1]], 0, "indices[0,1] = -1 is not in [0, 2)"),
        (TABLE, [[0], [0], [2], [0]], 1, "indices[2,0] = 2 is not in [0, 2)"),
        (TABLE, [2**32, 0], 0, "indices[0] = 4294967296"),
        (np.zeros((2, 0)), [[2]], 0, "indices[0,0] = 2"),
        (np.zeros((0, 2)), [[0]], 0, "indices[0,0] = 0 is not in [0, 0)"),
        (["a"], [[1]], 0, "indices[0,0] = 1"),
        (TABLE, [[0, 0, 0]], 0, "it indexes 3 axes"),
        (TABLE, [[0]], 1, "the batch of indices has shape [1]"),
        (TABLE, 0, 0, "indices must have rank at least 1"),
    ],
)
def test_bad_input_is_named(params, indices, batch_dims, message):
    with raises_invalid(message):
        so.gather_nd(params, indices, batch_dims)
    with raises_invalid(message):
        with_unknown_shapes(
            lambda *arguments: so.gather_nd(*arguments, batch_dims), params, indices
        )


def test_the_first_bad_index_is_named_in_large_input():
    indices = np.zeros((500_000, 2), np.int32)
    indices[300_000:, 1] = 5
    with raises_invalid("indices[300000,1] = 5"):
        so.gather_nd(TABLE, indices)


@pytest.mark.parametrize(
    "indices",
    [
        [[2], [0], [1]],
        [[2, 1], [0, 0]],
        [[2, 1, 2], [0, 1, 0]],
        [[[0, 0, 1]], [[2, 1, 0]]],
        [[[2, 1]], [[0, 1]]],
        np.zeros((2, 0), int),
        tf.ragged.constant([[[2, 1]], []], ragged_rank=1),
    ],
)
def test_ragged_params_match_stock(indices):
    want = listed(on_cpu(tf.gather_nd, RAGGED, indices))
    assert listed(so.gather_nd(RAGGED, indices)) == want
    assert listed(tf.function(lambda params: so.gather_nd(params, indices))(RAGGED)) == want


def test_ragged_params_beyond_stock():
    assert listed(so.gather_nd(RAGGED, [2, 1])) == [4, 5, 6]
    assert listed(so.gather_nd(RAGGED, [[1], [0], [1]], 1, bad_indices_policy="IGNORE")) == [
        [3],
        [],
        [4, 5, 6],
    ]
    assert listed(
        so.gather_nd(RAGGED, [[0, 0, 2], [7, 0, 0], [0, 1, 0]], bad_indices_policy="IGNORE")
    ) == [0, 0, 3]
    pairs = tf.RaggedTensor.from_row_lengths(TABLE, [3, 1])
    assert listed(so.gather_nd(pairs, [[1, 0, 1]])) == [8]
    assert as_list(gradient(lambda x: so.gather_nd(pairs.with_values(x), [[1, 0, 1]]), TABLE))[
        3
    ] == [0, 1]


def test_a_ragged_index_stays_in_its_row():
    params = tf.ragged.constant([[1, 2], [3]])
    for gather in (so.gather_nd, tf.function(so.gather_nd)):
        with raises_invalid("indices[1,1] = 2 is not in [0, 2)"):
            gather(params, tf.constant([[1, 0], [0, 2]]))


def test_static_shape():
    specs = tf.TensorSpec([None, 6, 7, 8]), tf.TensorSpec([3, None, 2], tf.int32)
    assert traced(
        lambda params, indices: so.gather_nd(params, indices, 1), *specs
    ).shape.as_list() == [3, None, 8]


def test_in_a_dataset():
    picked = tf.data.Dataset.from_tensor_slices([[3, 0], [1, 1]]).map(
        lambda index: so.gather_nd(TABLE, index)
    )
    assert list(picked.as_numpy_iterator()) == [7, 4]
