"""math.segment_*, math.unsorted_segment_*, sparse.segment_* and segment_reduce."""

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
    TABLE,
    as_list,
    assert_close,
    id_types,
    on_cpu,
    ragged,
    raises_invalid,
    random_values,
    rngs,
    row_shapes,
    traced,
    with_unknown_shapes,
)

NAN, INF = np.nan, np.inf
sizes = st.integers(0, 12)
each_layout = pytest.mark.parametrize("width", [1, 3, 20, 40])


def dtypes_for(combiner):
    if combiner in ("sqrt_n", "sqrtn"):
        return st.sampled_from(FLOATS + COMPLEX)
    return st.sampled_from(FLOATS + INTEGERS + ([] if combiner in ("max", "min") else COMPLEX))


def every_way(combiner, column, width):
    """Reduces copies of `column` as one segment, by each route through the engine."""
    data = np.tile(np.asarray(column)[:, None], [1, width])
    size = len(column)
    yield getattr(so.math, f"segment_{combiner}")(data, np.zeros(size, np.int32))[0]
    # A dropped entry keeps the ids from counting as sorted.
    padded, ids = np.concatenate([data, data[:1]]), np.append(np.zeros(size, np.int32), -1)
    for num_segments in (1, size + 2, *([20 * size + 10_000] if size < 10**4 else [])):
        yield so.segment_reduce(padded, ids, num_segments, combiner)[0]
    yield so.segment_reduce(data, ids[:-1], 1, combiner, indices=np.arange(size))[0]


@pytest.mark.parametrize("combiner", ["sum", "mean", "max", "min", "prod"])
@given(draw=st.data(), rng=rngs, size=sizes, row=row_shapes, id_type=id_types)
def test_sorted_matches_reference_and_stock(combiner, draw, rng, size, row, id_type):
    dtype = draw.draw(dtypes_for(combiner))
    data = random_values(rng, (size, *row), dtype)
    ids = np.sort(rng.integers(6, size=size)).astype(id_type)
    got = getattr(so.math, f"segment_{combiner}")(data, ids)
    assert got.dtype == dtype
    assert_close(
        got,
        reference.segment_reduce(
            data, ids, ids.max(initial=-1) + 1, combiner, empty=int(combiner == "prod")
        ),
    )
    if dtype not in HALVES and not (dtype.is_integer and combiner == "mean") and data.size:
        assert_close(got, on_cpu(getattr(tf.math, f"segment_{combiner}"), data, ids))


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrt_n", "max", "min", "prod"])
@given(
    draw=st.data(),
    rng=rngs,
    row=row_shapes,
    id_type=st.sampled_from([np.int16, np.int32, np.int64]),
)
def test_unsorted_matches_reference_and_stock(combiner, draw, rng, row, id_type):
    dtype = draw.draw(dtypes_for(combiner))
    ids_shape = draw.draw(st.sampled_from([(), (0,), (3,), (12,), (3, 4)]))
    data = random_values(rng, ids_shape + row, dtype)
    ids = rng.integers(-2, 5, size=ids_shape).astype(id_type)
    got = getattr(so.math, f"unsorted_segment_{combiner}")(data, ids, 5)
    if dtype not in HALVES and not (dtype.is_complex and combiner in ("mean", "sqrt_n")):
        stock = on_cpu(getattr(tf.math, f"unsorted_segment_{combiner}"), data, np.int32(ids), 5)
        assert got.dtype == stock.dtype
        if not (dtype.is_integer and combiner == "mean"):  # Stock's sum overflows.
            assert_close(got, stock)
    empty = (
        dtype.min
        if combiner == "max"
        else dtype.max
        if combiner == "min"
        else int(combiner == "prod")
    )
    data = data.astype(got.dtype.as_numpy_dtype)
    want = reference.segment_reduce(
        data, ids, 5, combiner.replace("_", ""), empty=np.asarray(empty).item()
    )
    assert_close(got, want, scale=dtype.max if dtype.is_integer else 1)


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrt_n"])
@given(
    draw=st.data(),
    rng=rngs,
    size=sizes,
    row=row_shapes,
    types=st.tuples(id_types, id_types),
    num_segments=st.sampled_from([None, 6, 9]),
)
def test_sparse_matches_reference_and_stock(combiner, draw, rng, size, row, types, num_segments):
    dtype = draw.draw(st.sampled_from(FLOATS + (INTEGERS if combiner == "sum" else [])))
    data = random_values(rng, (5, *row), dtype)
    indices = rng.integers(5, size=size).astype(types[0])
    ids = np.sort(rng.integers(6, size=size)).astype(types[1])
    got = getattr(so.sparse, f"segment_{combiner}")(data, indices, ids, num_segments)
    count = num_segments or ids.max(initial=-1) + 1
    assert_close(
        got, reference.segment_reduce(data, ids, count, combiner.replace("_", ""), indices)
    )
    if dtype not in HALVES and data.size:
        assert_close(
            got, on_cpu(getattr(tf.sparse, f"segment_{combiner}"), data, indices, ids, num_segments)
        )


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn", "max", "min", "prod"])
@given(
    rng=rngs,
    dtype=st.sampled_from(FLOATS),
    size=sizes,
    row=row_shapes,
    gathers=st.booleans(),
    weighs=st.booleans(),
    empty=st.sampled_from([0, -2.5]),
)
def test_segment_reduce_matches_reference(combiner, rng, dtype, size, row, gathers, weighs, empty):
    data = random_values(rng, (4 if gathers else size, *row), dtype)
    ids = rng.integers(-1, 5, size=size)
    indices = rng.integers(4, size=size) if gathers else None
    weights = rng.integers(-4, 8, size=size) / 4 if weighs else None
    got = so.segment_reduce(
        data, ids, 5, combiner, indices=indices, weights=weights, empty_value=empty
    )
    assert_close(got, reference.segment_reduce(data, ids, 5, combiner, indices, weights, empty))


def test_gaps():
    assert as_list(so.math.segment_max([-6.0], [2])) == [0, 0, -6]
    assert as_list(so.math.segment_prod([2.0, 3], [1, 1])) == [1, 6]
    assert as_list(so.math.unsorted_segment_max([2.0], [1], 2)) == [tf.float32.min, 2]
    assert_close(
        so.sparse.segment_sqrt_n(TABLE, [0, 3], [1, 1], 3),
        np.array([[0, 0], [8, 10], [0, 0]]) / 2**0.5,
    )


@pytest.mark.parametrize("dtype", [tf.float16, tf.int8, tf.complex64])
def test_an_output_of_mostly_gaps(dtype):
    rng = np.random.default_rng(0)
    data, ids = random_values(rng, (50, 3), dtype), np.sort(rng.integers(20, size=50)) * 50_000
    want = reference.segment_reduce(data, ids, ids[-1] + 1, "prod", empty=1)
    assert_close(so.math.segment_prod(data, ids), want)
    want = reference.segment_reduce(data, ids[::-1], 10**6, empty=5)
    assert_close(so.segment_reduce(data, ids[::-1], 10**6, empty_value=5), want)
    with raises_invalid("must be sorted"):
        so.math.segment_sum(data[:3], [5, 4, 10**6])


def test_unsorted_ids_of_rank_two_drop_negatives():
    assert as_list(so.math.unsorted_segment_sum([[1.0, 2], [3, 4]], [[0, -3], [1, 1]], 2)) == [1, 7]


def test_empty_lists_are_ids():
    assert so.sparse.segment_mean(TABLE, [], []).shape == (0, 2)
    assert as_list(so.math.unsorted_segment_sum([], [], 2)) == [0, 0]


def test_integer_mean_truncates_toward_zero():
    assert as_list(so.math.segment_mean([-3, -4, 3, 4], [0, 0, 1, 1])) == [-3, 3]


@each_layout
@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_mean_does_not_overflow(dtype, width):
    for value in (dtype.min, dtype.max):
        for mean in every_way("mean", np.full(256, value, dtype.as_numpy_dtype), width):
            assert as_list(mean) == [value] * width


@each_layout
@pytest.mark.parametrize("dtype", HALVES)
def test_half_types_accumulate_in_float32(dtype, width):
    for total in every_way("sum", tf.ones(4096, dtype), width):
        assert as_list(total) == [4096] * width
    for mean in every_way("mean", tf.fill([5000], tf.constant(1024, dtype)), width):
        assert as_list(mean) == [1024] * width


@each_layout
def test_long_float32_sums_stay_accurate(width):
    for total in every_way("sum", np.full(10**6, 0.1, np.float32), width):
        assert_close(total, np.full(width, 1e5))


@each_layout
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("combiner", ["max", "min"])
def test_nan_propagates_from_anywhere(combiner, dtype, width):
    for position in (0, 17, 299, 599):
        column = np.arange(600.0)
        column[position] = NAN
        for result in every_way(combiner, tf.cast(column, dtype), width):
            assert np.isnan(as_list(result)).all()


@each_layout
@pytest.mark.parametrize("dtype", FLOATS)
def test_infinities_survive(dtype, width):
    for combiner, value in (("max", -INF), ("min", INF), ("sum", INF)):
        for result in every_way(combiner, tf.constant([value] * 3, dtype), width):
            assert as_list(result) == [value] * width
    assert as_list(so.math.unsorted_segment_max(tf.constant([-INF, 1], dtype), [0, 1], 2)) == [
        -INF,
        1,
    ]


def test_sizes_past_int32():
    for count in (2**32 + 2, tf.constant(2**32 + 2, tf.int64)):
        assert so.math.unsorted_segment_sum(tf.zeros([2, 0]), [0, 1], count).shape == (2**32 + 2, 0)
    assert so.math.segment_sum(tf.zeros([1, 0]), [2**40]).shape == (2**40 + 1, 0)


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrt_n", "max", "min", "prod"])
def test_ragged_arguments_match_stock(combiner):
    data = ragged([[1, 2, 3], [], [4], [5, 6]], tf.float32)
    ours, stock = (getattr(module.math, f"unsorted_segment_{combiner}") for module in (so, tf))
    got, want = ours(data, [2, 0, -1, 2], 3), on_cpu(stock, data, [2, 0, -1, 2], 3)
    assert as_list(got.row_splits) == as_list(want.row_splits)
    assert_close(got.values, want.values)
    ids = ragged([[0, 1, 0], [], [2], [1, -1]])
    assert_close(ours(data, ids, 3), on_cpu(stock, data, ids, 3))


BAD_CALLS = [
    (so.math.segment_sum, ([1.0, 2, 3], [1, 0, 1]), "segment_ids[1] = 0 follows 1"),
    (so.math.segment_sum, ([1.0, 2], [-1, 0]), "segment_ids[0] = -1 is negative"),
    (so.math.segment_sum, ([1.0, 2], [0, -5]), "segment_ids[1] = -5 is negative"),
    (so.math.segment_sum, ([1.0, 2], [2**50, 2**49]), "follows"),
    (so.math.segment_sum, ([1.0], [2**63 - 1]), "is not in [0, "),
    (so.math.segment_sum, ([1.0, 2], [0]), "must be a prefix"),
    (so.math.segment_sum, ([[1.0]], [[0]]), "segment_ids must have rank 1"),
    (so.math.segment_max, ([1j], [0]), "does not take complex"),
    (
        so.math.unsorted_segment_sum,
        ([[1.0, 2]], [[0, 2]], 2),
        "segment_ids[0,1] = 2 is not in [0, 2)",
    ),
    (so.math.unsorted_segment_sum, (np.zeros((1, 0)), [7], 2), "segment_ids[0] = 7"),
    (so.math.unsorted_segment_sum, ([1.0], [0], 0), "segment_ids[0] = 0 is not in [0, 0)"),
    (so.math.unsorted_segment_sum, ([1.0], [0], -1), "num_segments = -1 is negative"),
    (so.math.unsorted_segment_sum, ([1.0], [0], [1, 2]), "num_segments must have rank 0"),
    (so.math.unsorted_segment_sum, (TABLE, [0] * 4, 2**62), "more than 2^63 - 1 elements"),
    (so.math.unsorted_segment_sqrt_n, ([1], [0], 1), "does not take integer"),
    (so.sparse.segment_sum, (TABLE, [0, -1], [0, 0]), "indices[1] = -1 is not in [0, 4)"),
    (so.sparse.segment_sum, (TABLE, [2**32], [0]), "indices[0] = 4294967296"),
    (so.sparse.segment_sum, (TABLE, [0], [3], 3), "segment_ids[0] = 3 is not in [0, 3)"),
    (so.sparse.segment_sum, (TABLE, [0, 1], [0]), "indices has shape [2]"),
    (so.sparse.segment_sum, (1.0, [0], [0]), "data must have rank at least 1"),
]


@pytest.mark.parametrize(("function", "arguments", "message"), BAD_CALLS)
def test_bad_input_is_named(function, arguments, message):
    with raises_invalid(message):
        function(*arguments)
    with raises_invalid(message):
        with_unknown_shapes(function, *arguments)


@pytest.mark.parametrize("width", [1, 8, 64])
@pytest.mark.parametrize("num_segments", [10, 90_000])
def test_the_first_bad_position_is_named_in_large_input(width, num_segments):
    rng = np.random.default_rng(0)
    data, good = np.ones((100_000, width), np.float32), rng.integers(num_segments, size=100_000)
    bad = good.copy()
    bad[[60_000, 99_999]] = 10**9
    with raises_invalid("segment_ids[60000] = 1000000000"):
        so.math.unsorted_segment_sum(data, bad, num_segments)
    with raises_invalid("indices[60000] = 1000000000"):
        so.segment_reduce(data, good, num_segments, indices=bad)
    ordered = np.sort(good)
    ordered[[60_000, 80_000]] = 0
    with raises_invalid("segment_ids[60000] = 0 follows"):
        so.math.segment_sum(data, ordered)


def test_an_output_too_large_to_allocate_is_refused():
    with pytest.raises(tf.errors.ResourceExhaustedError):
        so.math.unsorted_segment_sum([1.0], [0], 2**50)


def test_vectorized_map_keeps_examples_apart():
    def per_example(ids):
        return tf.vectorized_map(
            lambda pair: so.math.unsorted_segment_sum(*pair, 2),
            (tf.constant([[1.0, 2], [3, 4]]), tf.constant(ids)),
        )

    assert as_list(per_example([[1, 1], [0, 1]])) == [[0, 3], [3, 4]]
    with raises_invalid("segment_ids[1] = 2"):
        per_example([[0, 2], [0, 1]])


def test_static_shapes():
    data, ids = tf.TensorSpec([None, None, 5]), tf.TensorSpec([None], tf.int32)
    assert traced(so.math.segment_sum, data, ids).shape.as_list() == [None, None, 5]
    assert traced(
        lambda x, i: so.math.unsorted_segment_max(x, i, 7), data, tf.TensorSpec([2, 3], tf.int32)
    ).shape == [7, 5]
    assert traced(lambda i: so.sparse.segment_sum(TABLE, i, i, 2**33), ids).shape == [2**33, 2]
    variable = tf.Variable(TABLE)
    assert traced(lambda i: so.segment_reduce(variable, i, 3, indices=i), ids).shape == [3, 2]
    with pytest.raises(ValueError, match="must be a prefix"):
        traced(lambda: so.math.segment_sum(TABLE, [0]))


@pytest.mark.parametrize("width", [1, 3, 20, 300])
@pytest.mark.parametrize("dtype", [tf.int8, tf.uint16, tf.int32, tf.uint32, tf.int64, tf.uint64])
def test_an_unsorted_integer_mean_is_the_exact_sum_divided(dtype, width):
    rng = np.random.default_rng(0)
    data, ids = random_values(rng, (900, width), dtype), rng.zipf(1.3, 900) % 400
    got = so.math.unsorted_segment_mean(data, ids, 401)
    sums = np.zeros((401, width), object)
    np.add.at(sums, ids, data.astype(object))
    want = sums / np.maximum(np.bincount(ids, minlength=401), 1).astype(object)[:, None]
    assert got.dtype == (tf.float32 if dtype.size < 4 else tf.float64)
    np.testing.assert_allclose(got, want.astype(float), rtol=1e-7 if dtype.size < 4 else 1e-15)
