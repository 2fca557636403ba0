"""Segments give what their ids give, wherever they are taken."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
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
    raises_invalid,
    random_values,
    rngs,
    row_shapes,
)

IDS, ROWS, WEIGHTS = [2, 0, -1, 2, 0], [3, 1, 9, 0, 1], [1.0, 2.0, 3.0, 4.0, 5.0]
SUMS = [[21, 28], [0, 0], [11, 16]]


def edges():
    return so.Segments(IDS, 3, ROWS, 4, WEIGHTS)


def sums_and_gradient(data, segments):
    return so.segment_reduce(data, segments), gradient(
        lambda x: so.segment_reduce(x, segments), data
    )


def assert_right(result):
    assert list(map(as_list, result)) == [SUMS, [[4, 4], [7, 7], [0, 0], [1, 1]]]


@settings(max_examples=150)
@given(
    rngs,
    st.sampled_from(["sum", "mean", "sqrtn", "max", "min", "prod", "std", "logsumexp"]),
    st.sampled_from(FLOATS[2:]),
    id_types,
    row_shapes,
    st.sampled_from([0, 1, 7, 90]),
    st.tuples(*[st.booleans()] * 5),
)
def test_results_and_gradients_are_those_of_the_ids(rng, combiner, dtype, ints, row, count, has):
    has_indices, has_transpose, has_fixed, has_own, has_heads = has
    ids = rng.integers(-1, 6, count).astype(ints)
    indices = rng.integers(5, size=count).astype(ints) if has_indices else None
    data = tf.constant(random_values(rng, (5 if has_indices else count, *row), dtype))
    fixed = np.abs(random_values(rng, count, dtype)) + 0.1
    own = tf.abs(random_values(rng, (count, *row[: int(has_heads)]), dtype)) + 0.1
    num_rows = 5 if has_indices and has_transpose else None
    segments = so.Segments(ids, 7, indices, num_rows, fixed if has_fixed else None)

    def prepared(at):
        return so.segment_reduce(at[0], segments, combiner, weights=at[1] if has_own else None)

    def plain(at):
        weights = fixed if has_fixed else None
        if has_own:
            weights = at[1] if weights is None else tf.transpose(tf.transpose(at[1]) * weights)
        return so.segment_reduce(at[0], ids, 7, combiner, indices=indices, weights=weights)

    assert_close(prepared([data, own]), plain([data, own]), 30)
    upstream = random_values(rng, (7, *row), dtype)
    got, want = (gradient(function, [data, own], upstream) for function in (prepared, plain))
    for mine, expected in list(zip(got, want, strict=True))[: 1 + has_own]:
        assert_close(mine, tf.convert_to_tensor(expected), 300)


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_float_takes_the_same_segments(dtype):
    assert_right(sums_and_gradient(tf.cast(TABLE, dtype), edges()))


@pytest.mark.parametrize("combiner", ["sum", "mean", "max"])
def test_derivatives_reach_the_data_and_both_kinds_of_weights(combiner):
    rng = np.random.default_rng(1)
    check_derivatives(
        lambda data, fixed, own: so.segment_reduce(
            tf.ensure_shape(data, [4, 2]),
            so.Segments(IDS, 3, ROWS, 4, tf.ensure_shape(fixed, [5])),
            combiner,
            weights=tf.ensure_shape(own, [5, 2]),
        ),
        rng.normal(size=(4, 2)),
        *(rng.uniform(1, 2, shape) for shape in (5, (5, 2))),
    )


def test_results_for_each_entry_keep_the_callers_order():
    logits = tf.math.log([1.0, 1.0, 5.0, 3.0, 4.0])
    assert_close(so.segment_softmax(logits, edges()), [0.25, 0.2, 0, 0.75, 0.8])
    assert as_list(so.gather_dot(TABLE, edges(), TABLE[:3])) == [83, 11, 0, 17, 11]
    assert as_list(so.segment_reduce(TABLE[:, 0], edges(), "argmax")) == [4, -1, 0]


def test_a_variable_gets_a_sparse_gradient():
    result = sums_and_gradient(tf.Variable(TABLE), edges())
    assert isinstance(result[1], tf.IndexedSlices)
    assert_right(result)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_as_an_argument_a_capture_and_made_inside(jit_compile):
    function, segments = tf.function(jit_compile=jit_compile, autograph=False), edges()
    assert_right(function(sums_and_gradient)(TABLE, segments))
    assert_right(function(lambda x: sums_and_gradient(x, segments))(TABLE))
    assert_right(function(lambda x: sums_and_gradient(x, edges()))(TABLE))
    assert_right(sums_and_gradient(TABLE, function(edges)()))


def test_from_a_dataset_of_graphs_of_several_sizes():
    dataset = tf.data.Dataset.range(2, 6).map(
        lambda n: (tf.ones([n, 1]), so.Segments(tf.range(n) // 2, n, tf.range(n), n))
    )
    step = tf.function(sums_and_gradient, input_signature=dataset.element_spec)
    for n, (data, segments) in enumerate(dataset, 2):
        sums, grad = step(data, segments)
        assert_close(sums[:, 0], np.bincount(np.arange(n) // 2, minlength=n))
        assert_close(grad, data)


def test_through_a_saved_model(tmp_path):
    module, segments = tf.Module(), edges()
    module.given = tf.function(so.segment_reduce)
    module.given(tf.constant(TABLE), segments)
    module.kept = tf.function(lambda x: so.segment_reduce(x, segments), [tf.TensorSpec([4, 2])])
    tf.saved_model.save(module, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    for call in loaded.kept, lambda x: loaded.given(x, edges()):
        assert_right([call(tf.constant(TABLE)), gradient(call, TABLE)])


def test_from_row_splits():
    segments = so.Segments.from_row_splits([0, 2, 2, 4], [1, 1, 3, 0], [2.0, 5.0, 1.0, 4.0])
    assert segments.num_segments == 3
    assert_right(sums_and_gradient(TABLE, segments))
    for splits in [0, 3, 2, 4], [1, 4], [0, 5], [0, 3]:
        with raises_invalid("row_splits"):
            so.segment_reduce(TABLE, so.Segments.from_row_splits(splits))


def test_bad_ids_are_refused_when_they_are_grouped():
    with raises_invalid("segment_ids[1] = 3 is not in [0, 3)"):
        so.Segments([0, 3], 3)
    with raises_invalid("indices[1] = 4 is not in [0, 4)"):
        so.Segments([0, 1], 3, [0, 4], 4)
    with raises_invalid("indices[1] = -1"):
        so.segment_reduce(TABLE, so.Segments([0, 1], 3, [0, -1], 4))
    with pytest.raises(ValueError, match="weights must have an item for each"):
        so.Segments([0, 1], 3, weights=[1.0])
    with pytest.raises(ValueError, match="indices must be left out"):
        so.segment_reduce(TABLE, edges(), indices=ROWS)


@pytest.mark.parametrize("rows", [3, 5])
def test_data_of_another_graph_is_refused(rows):
    for call in (
        lambda: so.segment_reduce(np.ones((rows, 2)), edges()),
        lambda: so.segment_reduce(np.ones((rows + 1, 2)), so.Segments(IDS, 3)),
        lambda: so.gather_dot(np.ones((rows, 2)), edges(), np.ones((3, 2))),
        lambda: so.gather_dot(np.ones((4, 2)), edges(), np.ones((rows - 1, 2))),
    ):
        with pytest.raises(tf.errors.InvalidArgumentError):
            call()


@pytest.mark.parametrize("wrong", [-7, 2**40, None])
@pytest.mark.parametrize("position", [0, -1])
def test_a_plan_that_was_changed_by_hand_is_refused(position, wrong):
    segments = so.Segments([2, 0, 1, 2], 3, [3, 1, 0, 1], 4)
    parts = tf.nest.flatten(segments, expand_composites=True)
    for plan in segments.by_segment, segments.by_row:
        for part in plan.offsets, plan.order, plan.rows:
            values = as_list(part)
            if wrong is None:
                del values[position]
            else:
                values[position] = wrong
            changed = [tf.constant(values, tf.int64) if own is part else own for own in parts]
            changed = tf.nest.pack_sequence_as(segments, changed, expand_composites=True)
            weights = TABLE[:, 0] if part is plan.order else None  # Only they need the order.
            with pytest.raises(tf.errors.InvalidArgumentError):
                gradient(lambda x, s=changed, w=weights: so.segment_reduce(x, s, weights=w), TABLE)


def test_fields_keep_their_places_where_tensorflow_rebuilds_the_value():
    one, other = (so.Segments(ids, 3, [1, 2, 2][: len(ids)]) for ids in ([0, 0, 1], [0]))
    splits = so.Segments.from_row_splits([0, 2, 3], [1, 2, 2])
    through_cond = tf.function(lambda flag, s: tf.cond(flag, lambda: s, lambda: s))
    for segments in one, splits, edges():
        assert through_cond(tf.constant(True), segments) == segments
    datasets = map(tf.data.Dataset.from_tensors, (one, other))
    assert list(next(datasets).concatenate(next(datasets))) == [one, other]


def test_weights_that_could_change_are_refused():
    for weights in tf.Variable(WEIGHTS), keras.Variable(WEIGHTS):
        with pytest.raises(TypeError, match="Pass a variable to segment_reduce"):
            so.Segments(IDS, 3, weights=weights)
