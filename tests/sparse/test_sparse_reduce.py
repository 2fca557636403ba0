import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_segops as so
from tests import reference
from tests.helpers import (
    COMPLEX,
    FLOATS,
    HALVES,
    INTEGERS,
    as_list,
    assert_close,
    check_derivatives,
    gradient,
    on_cpu,
    raises_invalid,
    random_values,
    rngs,
    sparse,
    traced,
    with_unknown_shapes,
)

each_output = pytest.mark.parametrize("output_is_sparse", [False, True])


def values_of(result):
    return result.values if isinstance(result, tf.SparseTensor) else result


def row(values):
    return sparse([[0, j] for j in range(len(values))], values, [1, len(values)])


@st.composite
def problems(draw, sizes):
    shape = draw(st.lists(sizes, max_size=4))
    count = 0 if 0 in shape else draw(st.integers(0, 40))
    rng = draw(rngs)
    # Few distinct coordinates, so that entries meet.
    indices = [
        [max(size - 1 - int(rng.integers(3)), 0) * int(rng.random() < 0.8) for size in shape]
        for _ in range(count)
    ]
    axes = st.lists(st.integers(-len(shape), len(shape) - 1), max_size=4) if shape else st.just([])
    return sorted(indices) if draw(st.booleans()) else indices, shape, draw(st.none() | axes)


@pytest.mark.parametrize("combiner", ["sum", "max", "min"])
@given(draw=st.data(), rng=rngs, problem=problems(st.integers(0, 4)), keepdims=st.booleans())
def test_dense_output_matches_reference_and_stock(combiner, draw, rng, problem, keepdims):
    indices, shape, axes = problem
    dtype = draw.draw(st.sampled_from(FLOATS + INTEGERS + (COMPLEX if combiner == "sum" else [])))
    values = random_values(rng, len(indices), dtype)
    x = sparse(indices, values, shape)
    got = getattr(so.sparse, f"reduce_{combiner}")(x, axes, keepdims)
    cells, results, out_shape = reference.sparse_reduce(
        indices, values, shape, axes, keepdims, combiner
    )
    want = np.zeros(out_shape, results.dtype)
    for cell, result in zip(cells, results, strict=True):
        want[cell] = result
    assert_close(got, want)
    if combiner != "min" and dtype not in HALVES and indices and shape and axes != []:
        assert_close(got, on_cpu(getattr(tf.sparse, f"reduce_{combiner}"), x, axes, keepdims))


@pytest.mark.parametrize("combiner", ["sum", "max", "min"])
@given(
    rng=rngs,
    problem=problems(st.sampled_from([0, 1, 3, 2**31, 2**63 - 1])),
    keepdims=st.booleans(),
    dtype=st.sampled_from([*FLOATS, tf.int8]),
)
def test_sparse_output_matches_reference_whatever_the_shape(
    combiner, rng, problem, keepdims, dtype
):
    indices, shape, axes = problem
    values = random_values(rng, len(indices), dtype)
    got = getattr(so.sparse, f"reduce_{combiner}")(
        sparse(indices, values, shape), axes, keepdims, True
    )
    cells, results, out_shape = reference.sparse_reduce(
        indices, values, shape, axes, keepdims, combiner
    )
    assert as_list(got.indices) == [list(cell) for cell in cells]
    assert as_list(got.dense_shape) == list(out_shape)
    assert_close(got.values, results)


@pytest.mark.parametrize("axis", [0, 2, [0, 1], [1, 2], None])
@pytest.mark.parametrize("ordered", [False, True])
def test_large_input_matches_stock(axis, ordered):
    rng = np.random.default_rng(0)
    shape = [30, 2000, 40]
    x = sparse(
        rng.integers(shape, size=(150_000, 3)), rng.integers(-9, 9, 150_000).astype("f4"), shape
    )
    x = tf.sparse.reorder(x) if ordered else x
    assert_close(so.sparse.reduce_sum(x, axis), on_cpu(tf.sparse.reduce_sum, x, axis))
    got = so.sparse.reduce_max(x, axis, output_is_sparse=True)
    want = on_cpu(lambda: tf.sparse.reduce_max(x, axis, output_is_sparse=True))
    assert_close(got.indices, want.indices)
    assert_close(got.values, want.values)


def test_implicit_zeros_are_ignored():
    assert as_list(so.sparse.reduce_max(sparse([[0, 0], [0, 2]], [-4.0, -2], [2, 3]), 1)) == [-2, 0]


def test_sparse_output_is_ordered_and_keeps_explicit_zeros():
    got = so.sparse.reduce_sum(
        sparse([[1, 1], [0, 0], [1, 1]], [1.0, 2, -1], [2, 2]), -1, True, True
    )
    assert [as_list(part) for part in (got.indices, got.values, got.dense_shape)] == [
        [[0, 0], [1, 0]],
        [2, 0],
        [2, 1],
    ]


@each_output
@pytest.mark.parametrize("values", [[np.nan, 4, 9], [4, np.nan, 9], [4, 9, np.nan]])
def test_nan_propagates(values, output_is_sparse):
    for reduce in (so.sparse.reduce_max, so.sparse.reduce_min):
        assert np.isnan(values_of(reduce(row(values), 1, output_is_sparse=output_is_sparse))).all()


@each_output
def test_half_types_accumulate_in_float32(output_is_sparse):
    x = row(np.ones(4096, tf.bfloat16.as_numpy_dtype))
    assert as_list(values_of(so.sparse.reduce_sum(x, 1, output_is_sparse=output_is_sparse))) == [
        4096
    ]


@each_output
@pytest.mark.parametrize("combiner", ["sum", "max", "min"])
@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), (0, True), ([-1, 1], False)])
def test_derivatives(axis, keepdims, combiner, output_is_sparse):
    def reduce(values):
        x = sparse([[1, 0, 2], [0, 1, 0], [1, 0, 2], [0, 0, 2], [1, 1, 1]], values, [3, 2, 3])
        return values_of(
            getattr(so.sparse, f"reduce_{combiner}")(x, axis, keepdims, output_is_sparse)
        )

    check_derivatives(reduce, np.float64([3, -1, 2, 5, 4]))


@each_output
def test_ties_share_the_gradient(output_is_sparse):
    def reduce(values):
        return values_of(so.sparse.reduce_max(row(values), 1, output_is_sparse=output_is_sparse))

    assert as_list(gradient(reduce, np.float32([2, 1, 2]))) == [0.5, 0, 0.5]
    assert as_list(gradient(reduce, np.float32([]))) == []


def test_gradient_with_more_cells_than_int64_counts():
    def reduce(values):
        x = sparse([[3, 2**62], [0, 1], [3, 2**62]], values, [4, 2**63 - 1])
        return so.sparse.reduce_max(x, [], output_is_sparse=True).values

    assert as_list(gradient(reduce, np.float32([1, 2, 3]), tf.constant([10.0, 20]))) == [0, 10, 20]


@each_output
@pytest.mark.parametrize(
    ("x", "axis", "message"),
    [
        (sparse([[0, 3, 0]], [1.0], [2, 3, 1]), 2, "indices[0,1] = 3 is not in [0, 3)"),
        (sparse([[0, 0], [0, 7]], [1.0, 2], [2, 3]), 1, "indices[1,1] = 7 is not in [0, 3)"),
        (sparse([[-1, 0]], [1.0], [2, 3]), None, "indices[0,0] = -1"),
        (sparse([[0, 0]], [1.0], [0, 3]), 1, "indices[0,0] = 0 is not in [0, 0)"),
        (row([1.0]), 2, "axis = 2 is not in [-2, 2)"),
        (row([1.0]), [0, -3], "axis = -3"),
    ],
)
def test_bad_input_is_named(x, axis, message, output_is_sparse):
    with raises_invalid(message):
        so.sparse.reduce_sum(x, axis, output_is_sparse=output_is_sparse)


def test_bad_shapes_at_run_time():
    def reduce(indices, values, shape):
        return so.sparse.reduce_sum(tf.SparseTensor(indices, values, shape), [])

    with raises_invalid("indices has shape [1,2]"):
        with_unknown_shapes(reduce, np.int64([[0, 0]]), [1.0, 2], np.int64([2, 2]))
    with raises_invalid("dense_shape[1] = -2 is negative"):
        with_unknown_shapes(reduce, np.int64([[0, 0]]), [1.0], np.int64([2, -2]))
    with raises_invalid("more than 2^63 - 1 elements"):
        reduce([[0, 0]], [1.0], [4, 2**63 - 1])
    with pytest.raises(tf.errors.ResourceExhaustedError):
        reduce([[0, 0]], [1.0], [4, 2**50])


@each_output
def test_static_shapes(output_is_sparse):
    def shape(axis, keepdims=False):
        spec = tf.SparseTensorSpec([None, 5, 7])
        return traced(
            lambda x: so.sparse.reduce_sum(
                x, axis() if callable(axis) else axis, keepdims, output_is_sparse
            ),
            spec,
        ).shape.as_list()

    assert shape(0) == [5, 7]
    assert shape(tf.constant([-1]), True) == [None, 5, 1]
    assert shape(None) == []
    assert shape(lambda: tf.random.uniform([], 0, 3, tf.int32), True) == [None] * 3


def test_in_a_dataset():
    rows = tf.data.Dataset.from_tensor_slices(sparse([[0, 1], [0, 2], [2, 0]], [1, 2, 4], [3, 3]))
    assert list(rows.map(so.sparse.reduce_sum).as_numpy_iterator()) == [3, 0, 4]
