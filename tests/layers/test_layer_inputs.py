"""Ids and masks in the forms that whole models give the layers."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_segops as so
from tests.helpers import TABLE, as_list, raises_invalid, run_python, with_unknown_shapes
from tests.layers.test_layers import FEATURES, Positive, bag, collection


def test_a_list_whose_first_bag_is_empty_keeps_the_others():
    bags = so.embedding_bag(TABLE, [[], [1, 3]], [[], [1, 2]], combiner="sum")
    assert as_list(bags) == [[0, 0], [17, 20]]
    assert so.embedding_bag(TABLE, ([[], []], [[], [1]])).to_list()[1] == [[0, 0], [3, 4]]
    assert as_list(so.embedding_bag(TABLE, [tf.range(0), tf.range(2)])) == [[0, 0], [2, 3]]
    assert as_list(so.embedding_bag(TABLE, [[], []])) == [[0, 0], [0, 0]]
    assert as_list(bag("sum")([[], [1, 3]], mask=[[], [False, True]])) == [[0], [3]]


@pytest.mark.parametrize(
    "call",
    [
        lambda: so.math.unsorted_segment_sum([[], [1.0]], [0, 0], 1),
        lambda: so.segment_reduce(TABLE, [[], [0]], 1, indices=[[], [1]]),
        lambda: so.gather_nd(TABLE, [[], [1]]),
        lambda: so.embedding_bag(TABLE, [[], []], [[], [1.0]]),
        lambda: so.strings.unsorted_segment_join([[], ["a"]], [0, 0], 1),
    ],
)
def test_where_lists_must_be_even_an_empty_first_one_is_refused(call):
    with pytest.raises(ValueError, match="must have one length"):
        call()


def test_one_id_for_each_example_gives_a_row_for_each():
    ids, layer = tf.constant([4, 0, 2]), bag("sum")
    assert as_list(layer(ids)) == as_list(layer(tf.sparse.from_dense(ids))) == [[4], [0], [2]]
    assert as_list(with_unknown_shapes(layer, ids)) == [[4], [0], [2]]
    assert as_list(with_unknown_shapes(layer, ids[None])) == [[6]]
    assert as_list(layer([4, 1, 2], [2.0, 1, 1], [True, True, False])) == [[8], [1], [0]]
    results = collection()(dict.fromkeys("abc", ids), {"b": tf.constant([2.0, 1, 1])})
    assert as_list(results["b"]) == [[8], [0], [2]]
    assert layer(keras.Input([], dtype="int64")).shape == (None, 1)
    assert layer.compute_output_shape((None,)) == (None, 1)
    assert as_list(so.embedding_bag(layer.embeddings, ids, combiner="sum")) == [6]


HISTORY = np.int64([[[1, 3], [4, 0], [0, 0]], [[2, 0], [0, 0], [0, 0]]])


@pytest.mark.parametrize("jit_compile", [False, True])
def test_bags_of_only_padding_are_masked(jit_compile):
    ids, weights = keras.Input([3, 2], dtype="int64"), keras.Input([3, 2])
    features = collection(padding_id=0)(dict.fromkeys("abc", ids))
    outputs = bag(padding_id=0)(ids), bag(padding_id=0)(ids, weights), features["a"]
    model = keras.Model([ids, weights], list(map(keras.layers.GlobalAveragePooling1D(), outputs)))
    model.compile(jit_compile=jit_compile)
    results = model.predict_on_batch([HISTORY, np.ones(HISTORY.shape)])
    assert list(map(as_list, results)) == [[[3], [2]]] * 3


def test_padding_and_masks_combine_in_every_layout():
    layer, kept = bag(padding_id=0), HISTORY != 4
    want = [[True, False, False], [True, False, False]]
    assert as_list(layer(HISTORY, mask=kept)._keras_mask) == want
    assert as_list(layer(HISTORY, mask=kept[..., 0])._keras_mask) == want
    assert as_list(layer(tf.sparse.from_dense(HISTORY), mask=kept)._keras_mask) == want
    nested = tf.ragged.constant([[[1], [0, 0]], [[]]])
    assert layer(nested)._keras_mask.to_list() == [[True, False], [False]]


def test_a_named_mask_leaves_the_masks_of_other_features_to_be_passed_on():
    ids = dict.fromkeys("abc", Positive()(tf.constant(HISTORY)))
    results = collection()(ids, mask={"b": tf.constant(HISTORY == 4)})
    assert as_list(results["a"]._keras_mask)[0] == [True, True, False]
    assert as_list(results["b"]._keras_mask)[0] == [False, True, False]


def test_a_mask_for_no_feature_is_refused():
    mask = tf.constant([[True, False]])
    with pytest.raises(ValueError, match="a key of mask must be one of 'a', 'b', 'c', got 'C'"):
        collection()(FEATURES, mask={"C": mask})
    with pytest.raises(TypeError, match="mask must be a dict of features"):
        collection()(FEATURES, mask=mask)


NODES = np.float32([[2], [0], [4], [6]])


def test_segment_reduce_leaves_masked_rows_out():
    mean, nodes = so.layers.SegmentReduce("mean"), keras.layers.Masking()(NODES)
    assert as_list(mean(nodes, [0, 0, 0, 1])) == [[3], [6]]
    assert as_list(mean(NODES, [0, 0, 0, 1], mask=[True, True, False, False])) == [[1], [0]]
    assert as_list(mean(NODES, Positive()(tf.constant([1, 0, 1, 0])))) == [[0], [3]]
    indices = Positive()(tf.constant([0, 2, 3]))
    assert as_list(mean(NODES, [0, 0, 0], 1, indices)) == [[5]]


def test_masked_nodes_stay_masked_through_a_graph_network():
    inputs = keras.Input([1]), keras.Input([], dtype="int64"), keras.Input([], dtype="int64")
    nodes, sources, targets = inputs
    passed = so.layers.SegmentReduce("mean")(keras.layers.Masking()(nodes), targets, None, sources)
    model = keras.Model(inputs, [passed, so.layers.SegmentReduce("mean", 1)(passed, sources * 0)])
    results = model((NODES, np.int64([0, 1, 2, 3]), np.int64([0, 0, 0, 1])))
    assert list(map(as_list, results)) == [[[3], [6], [0], [0]], [[1]]]


def test_segment_reduce_still_checks_beside_a_mask():
    with raises_invalid("indices[0] = 4 is not in [0, 4)"):
        so.layers.SegmentReduce()(keras.layers.Masking()(NODES), [0], indices=[4])
    with pytest.raises(ValueError, match="the mask of data must have an element for each entry"):
        so.layers.SegmentReduce()(NODES, [0, 0, 0, 0], mask=[True, False])


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function(jit_compile=True)], ids=["eager", "xla"])
def test_segment_reduce_masks_each_step_of_a_sequence(wrap):
    def run(ids):
        mean, nodes = so.layers.SegmentReduce("mean"), layer(ids)
        targets, weights = tf.constant([0, 0]), tf.constant([3.0, 1.0])
        return mean(nodes, targets, 2), mean(nodes, targets, 1, tf.constant([1, 0]), weights)

    layer = bag(padding_id=0)
    layer.build()
    pooled, passed = wrap(run)(HISTORY + np.int64([0, 2])[:, None, None] * (HISTORY > 0))
    assert as_list(pooled[..., 0]) == [[3, 4, 0], [0, 0, 0]]
    assert as_list(passed[..., 0]) == [[3.5, 4, 0]]


def test_ids_that_float32_may_have_rounded_are_refused():
    model = keras.Sequential([so.layers.EmbeddingBag(2**24 + 1, 1, embeddings_initializer="zeros")])
    with pytest.raises(TypeError, match="got float32, which rounds those above 2\\^24"):
        model(np.array([[2**24]]))
    with pytest.raises(TypeError, match="got float32"):
        model.layers[0](np.float32([[1]]))
    with raises_invalid("got float32, which has rounded them"):
        so.layers.SegmentReduce()(NODES, np.float32([0, 0, 0, 2**24]))


def test_a_keras_2_model_refuses_our_layers():
    result = run_python("""
import pytest, tensorflow as tf, tf_keras, tf_segops as so
layer, ids = so.layers.EmbeddingBag(4, 2), tf.constant([[1]])
class Model(tf_keras.Model):
    def call(self, ids):
        return layer(ids)
for use in lambda: layer(tf_keras.Input([1], dtype="int64")), lambda: Model()(ids):
    with pytest.raises(TypeError, match="cannot be part of a tf_keras"):
        use()
assert layer(ids).shape == (1, 2)
""")
    assert result.returncode == 0, result.stderr


def test_errors_name_the_argument():
    with pytest.raises(ValueError, match="batch_dims must be known while tracing"):
        tf.function(so.gather_nd)(TABLE, [[0]] * 4, tf.constant(1))
    for reduce in so.math.unsorted_segment_sum, so.segment_reduce, so.segment_softmax:
        for run in reduce, tf.function(reduce, jit_compile=True):
            with raises_invalid("segment_ids[0] = 0 is not in [0, 0), since num_segments = 0"):
                run(tf.ones([1]), tf.constant([0]), 0)
    assert so.segment_reduce([1.0], [-1], 0).shape == (0,)
