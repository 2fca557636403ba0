"""Dot products over edges, the combiners made of several reductions, and ragged data."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_segops as so
from tests.helpers import (
    FLOATS,
    TABLE,
    as_list,
    assert_close,
    check_derivatives,
    gradient,
    id_types,
    ragged,
    raises_invalid,
    random_values,
    rngs,
)

IDS, ROWS = [2, 0, -1, 2, 0, 2], [3, 1, 9, 0, 2, 1]
counts = st.sampled_from([0, 1, 7, 90])


@given(
    rngs,
    st.sampled_from(FLOATS),
    id_types,
    st.sampled_from([(0,), (1,), (5,), (16,), (70,), (3, 4), (2, 17)]),
    counts,
    st.booleans(),
)
def test_gather_dot_is_the_sum_of_products(rng, dtype, ints, row, count, prepares):
    a, b = (random_values(rng, (rows, *row), dtype) for rows in (5, 8))
    left, right = rng.integers(5, size=count).astype(ints), rng.integers(-1, 8, count)
    want = (np.float64(a)[left] * np.float64(b)[right]).sum(-1)
    want[right < 0] = 0
    pairs = (so.Segments(right, 8, left, 5), b) if prepares else (left, b, right)
    assert_close(so.gather_dot(a, *pairs), want, 70)


@pytest.mark.parametrize("row", [(3,), (2, 3)])
@pytest.mark.parametrize("prepares", [False, True])
def test_derivatives_of_gather_dot(row, prepares):
    rng, segments = np.random.default_rng(0), so.Segments(IDS, 3, ROWS, 4)
    check_derivatives(
        lambda a, b: so.gather_dot(a, segments, b) if prepares else so.gather_dot(a, ROWS, b, IDS),
        rng.normal(size=(4, *row)),
        rng.normal(size=(3, *row)),
    )


def test_gather_dot_gives_a_variable_a_sparse_gradient():
    def scores(x):
        return so.gather_dot(x, [[3, 1], [0, 9]], x, [[0, 0], [1, -1]])

    assert as_list(scores(tf.Variable(TABLE))) == [[23, 11], [11, 0]]
    got = gradient(scores, tf.Variable(TABLE))
    assert isinstance(got, tf.IndexedSlices)
    assert_close(got, gradient(scores, TABLE))


def test_gather_dot_refuses_bad_input():
    with raises_invalid("indices[1] = 4 is not in [0, 4)"):
        so.gather_dot(TABLE, [0, 4], TABLE, [0, 0])
    with raises_invalid("[1] = 4 is not in [0, 4)"):
        so.gather_dot(TABLE, [0, 0], TABLE, [0, 4])
    with pytest.raises(tf.errors.InvalidArgumentError):
        so.gather_dot(TABLE, [0], TABLE[:, :1], [0])


def composite_of(combiner, rows, weights, numbers):
    if combiner == "std":
        mean = np.average(rows, 0, weights)
        return np.sqrt(np.average((rows - mean) ** 2, 0, weights))
    if combiner == "logsumexp":
        return np.logaddexp.reduce(rows + np.log(weights)[:, None])
    return numbers[getattr(np, combiner)(rows * weights[:, None], 0)]


@given(rngs, st.sampled_from(["std", "logsumexp", "argmax", "argmin"]), counts, st.booleans())
def test_composite_combiners(rng, combiner, count, weighted):
    data = rng.integers(4, size=(6, 3)) * 300.0 + 1e6  # With ties, and too large for exp.
    ids, rows = rng.integers(-1, 5, count), rng.integers(6, size=count)
    weights = rng.choice([0.5, 1, 2], count) if weighted else np.ones(count)
    want = np.full((6, 3), -1 if "arg" in combiner else 7.0)
    for segment in set(ids) - {-1}:
        (own,) = np.nonzero(ids == segment)
        want[segment] = composite_of(combiner, data[rows[own]], weights[own], own)
    got = so.segment_reduce(
        data, ids, 6, combiner, indices=rows, weights=weights if weighted else None, empty_value=7
    )
    assert_close(got, want, 1e4)


@pytest.mark.parametrize("combiner", ["std", "logsumexp", "max", "min", "sum", "mean"])
@pytest.mark.parametrize("heads", [(), (3,)])
def test_derivatives_with_a_weight_for_each_entry_or_channel(combiner, heads):
    rng = np.random.default_rng(2)
    check_derivatives(
        lambda data, weights: so.segment_reduce(
            tf.ensure_shape(data, [4, 3]),
            IDS,
            4,
            combiner,
            indices=ROWS,
            weights=tf.ensure_shape(weights, [6, *heads]),
        ),
        rng.normal(size=(4, 3)),
        rng.uniform(1, 2, (6, *heads)),
    )


def test_degenerate_segments_have_finite_gradients():
    data, ids = tf.constant([2.0, 2.0, 5.0, np.nan]), [0, 0, 1, -1]
    assert as_list(gradient(lambda x: so.segment_reduce(x, ids, 3, "std"), data)) == [0] * 4
    data = tf.constant([-np.inf, -np.inf, 5.0, np.nan])
    assert as_list(so.segment_reduce(data, ids, 3, "logsumexp")) == [-np.inf, 5, 0]
    grad = gradient(lambda x: so.segment_reduce(x, ids, 3, "logsumexp"), data)
    assert as_list(grad) == [0, 0, 1, 0]


def test_ragged_rows_are_reduced_position_by_position():
    data, ids = ragged([[1, 2], [3], [], [5, 6, 7]], tf.float32), [1, 1, 0, -1]
    for segments in (ids, 2), (so.Segments(ids, 2),):
        assert so.segment_reduce(data, *segments).to_list() == [[], [4, 2]]
        weighted = so.segment_reduce(data, *segments, combiner="mean", weights=[3.0, 1, 1, 1])
        assert weighted.to_list() == [[], [1.5, 2]]
        assert so.segment_softmax(data * 0, *segments).to_list() == [[0.5, 1], [0.5], [], [0] * 3]
    gathered = so.segment_reduce(data, [0, 0, -1], 1, "max", indices=[3, 0, 99])
    assert gathered.to_list() == [[5, 6, 7]]
    assert so.layers.SegmentReduce("sum")(data, ids, num_segments=2).to_list() == [[], [4, 2]]


def test_ragged_ids_stand_for_their_values():
    ids = ragged([[1, 0], [], [1]])
    assert as_list(so.segment_reduce(ids.with_values([1.0, 2.0, 4.0]), ids, 2)) == [2, 5]
    assert as_list(so.segment_reduce(TABLE, ids, 2, indices=ids + 2)) == [[5, 6], [14, 16]]
    assert so.segment_softmax(tf.zeros_like(ids, tf.float32), ids, 2).to_list() == [
        [0.5, 1],
        [],
        [0.5],
    ]
    with raises_invalid("must be a prefix of data.shape"):
        so.segment_reduce(ragged([[1], [2], [4]], tf.float32), ids, 2)


def test_positions_are_those_of_entries_whatever_a_row_holds():
    data = ragged([[1, 2], [5, 0, 3], [9]], tf.float32)
    assert so.segment_reduce(data, [0, 0, 1], 2, "argmax").to_list() == [[1, 0, 1], [2]]
    steps, mask = (
        np.float32([[[1], [2]], [[5], [0]], [[9], [9]]]),
        [[True] * 2] * 2 + [[True, False]],
    )
    got = so.layers.SegmentReduce("argmax")(steps, [0, 0, 1], mask=mask)
    assert as_list(got[..., 0]) == [[1, 0], [2, -1]]


def test_an_entry_of_weight_zero_has_a_derivative_but_no_effect():
    def reduce(combiner, data):
        return lambda weights: so.segment_reduce(data, [0, 0, 0], 1, combiner, weights=weights)

    assert_close(reduce("std", [1.0, 3.0, 1e30])([1.0, 1.0, 0.0]), [1])
    assert_close(reduce("logsumexp", [0.0, 1e30, np.inf])([1.0, 0.0, 0.0]), [0])
    grad = gradient(reduce("logsumexp", [0.0, 1.0, 2.0]), tf.constant([1.0, 0.0, 0.0]))
    assert_close(grad, np.exp([0, 1, 2]))


@pytest.mark.parametrize("rows", [3, None])
@pytest.mark.parametrize("count", [3, 2])
def test_the_layer_passes_on_the_mask_of_nodes(rows, count):
    layer, pool = so.layers.SegmentReduce("sum"), so.layers.SegmentReduce("mean")

    @tf.function(input_signature=[tf.TensorSpec([rows, 1]), tf.TensorSpec([rows], tf.bool)])
    def model(x, mask):
        sums = layer(x, so.Segments([0, 1], count, [0, 0]), mask=mask)
        return pool(sums, tf.zeros([count], tf.int32), num_segments=1)

    want = 3 if count == 3 else 6  # Only a segment for each row has that row's mask.
    assert as_list(model([[6.0], [1.0], [1.0]], [True, False, True])) == [[want]]
