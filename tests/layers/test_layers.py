import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_segops as so
from tests import models
from tests.helpers import as_list, assert_close, gradient, ragged, raises_invalid, traced
from tf_segops.layers import _inputs

BAGS = ragged([[1, 3], [], [2]])


def counting(shape, dtype=None):
    """Row i holds i."""
    return tf.cast(tf.range(shape[0])[:, None] + tf.zeros(shape, tf.int32), dtype)


def bag(*arguments, **options):
    return so.layers.EmbeddingBag(5, 1, *arguments, embeddings_initializer=counting, **options)


@pytest.mark.parametrize(
    "ids",
    [BAGS, BAGS.to_list(), BAGS.to_sparse(), BAGS.to_tensor(), np.float32(BAGS.to_tensor())],
    ids=type,
)
def test_every_layout_gives_the_same_bags(ids):
    assert as_list(bag(padding_id=0)(ids)) == [[2], [0], [2]]


def test_weights():
    weights = BAGS.with_values([3.0, 1.0, 2.0])
    assert as_list(bag("sum")(BAGS, weights)) == [[6], [0], [4]]
    assert as_list(bag("sum")(BAGS.to_list(), weights.to_list())) == [[6], [0], [4]]


@pytest.mark.parametrize("ids", [BAGS, BAGS.to_sparse(), BAGS.to_tensor(1)], ids=type)
def test_masked_ids_do_not_count(ids):
    mask = ids.with_values(ids.values > 1) if hasattr(ids, "values") else ids > 1
    assert as_list(bag()(ids, mask=mask)) == [[3], [0], [2]]


@pytest.mark.parametrize("ids", [BAGS, BAGS.to_sparse(), BAGS.to_tensor(shape=[3, 3])], ids=type)
def test_a_mask_with_one_axis_less_masks_bags(ids):
    assert as_list(bag("sum")(ids, mask=tf.constant([False, True, True]))) == [[0], [0], [2]]


@pytest.mark.parametrize("has_cuda", [False, True])
@pytest.mark.parametrize("kind", [{}, {"ragged": True}, {"sparse": True}], ids=str)
def test_beside_a_gpu_only_padded_ids_are_compiled_unasked(kind, has_cuda, monkeypatch):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: ["GPU:0"])
    monkeypatch.setattr(_inputs, "gpu_table_types", lambda: [tf.float32] * has_cuda)
    layer = bag()
    layer(keras.Input([None], dtype="int64", **kind))
    assert layer.supports_jit == (has_cuda and not kind)


def test_segment_reduce_takes_lists_and_a_number():
    assert as_list(so.layers.SegmentReduce()([1.0, 2.0], [1, 1], 3)) == [0, 3, 0]


class Positive(keras.layers.Identity):
    def compute_mask(self, ids, previous_mask=None):
        return ids > 0


def test_a_mask_comes_from_the_layer_before_and_goes_to_the_one_after():
    model = keras.Sequential(
        [
            keras.Input([2, 2], dtype="int32"),
            Positive(),
            bag(),
            keras.layers.GlobalAveragePooling1D(),
        ]
    )
    assert as_list(model(tf.constant([[[4, 0], [0, 0]]]))) == [[4]]


def test_tables_and_shards_start_with_their_own_numbers():
    for initializer in "uniform", keras.initializers.RandomNormal(seed=3):
        layer = so.layers.EmbeddingBagCollection(
            {"a": (4, 2), "b": (4, 2)}, num_shards=2, embeddings_initializer=initializer
        )
        layer.build()
        assert len({weight.numpy().tobytes() for weight in layer.weights}) == 4


def collection(**options):
    return so.layers.EmbeddingBagCollection(
        {"shared": (5, 1), "own": (9, 2)},
        {"a": "shared", "b": "shared", "c": "own"},
        {"a": "mean", "b": "sum", "c": "max"},
        embeddings_initializer=counting,
        **options,
    )


FEATURES = {"a": BAGS, "b": BAGS.to_sparse(), "c": tf.constant([[8, 1]])}


def test_a_collection_is_one_op_with_one_gradient_per_table():
    layer = collection()
    results = {name: as_list(result) for name, result in layer(FEATURES).items()}
    assert results == {"a": [[2], [0], [2]], "b": [[4], [0], [2]], "c": [[8, 8]]}

    slices = gradient(lambda _: layer(FEATURES), layer.embeddings["shared"].value)
    assert (as_list(slices.indices), as_list(slices.values)) == ([1, 2, 3], [[1.5], [2], [1.5]])
    ops = [op.type for op in traced(lambda: layer(FEATURES))["a"].graph.get_operations()]
    assert [op for op in ops if "Bag" in op] == ["Segops>ResourceEmbeddingBagCollection"]


def test_a_collection_takes_masks_for_some_features():
    results = collection()(FEATURES, mask={"c": tf.constant([[False, True]])})
    assert (as_list(results["a"]), as_list(results["c"])) == ([[2], [0], [2]], [[1, 1]])


def test_a_collection_names_the_feature_at_fault():
    with raises_invalid("feature 'c': ids[0,1] = 9 is not in [0, 9)"):
        collection()(FEATURES | {"c": tf.constant([[0, 9]])})
    with pytest.raises(ValueError, match="ids has no feature 'b'"):
        collection()({"a": BAGS})
    with pytest.raises(ValueError, match=r"features\['a'\] must be one of 'table', got 'other'"):
        so.layers.EmbeddingBagCollection({"table": (1, 1)}, {"a": "other"})
    with pytest.raises(ValueError, match="input_dim must be a positive integer, got 0"):
        so.layers.EmbeddingBag(0, 1)


def test_segment_reduce_in_a_functional_model(tmp_path):
    nodes, sources, targets = keras.Input([1]), keras.Input([]), keras.Input([])
    messages = so.layers.SegmentReduce("max", empty_value=-1)(nodes, targets, indices=sources)
    pooled = so.layers.SegmentReduce()(messages, sources)
    keras.Model([nodes, sources, targets], pooled).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    inputs = [tf.constant([[1.0], [2.0], [4.0]]), tf.constant([0, 1, 1]), tf.constant([2, 2, 0])]
    assert as_list(model(inputs)) == [[2], [1]]


def fitted(build=models.functional, optimizer=so.optimizers.Adagrad, **options):
    model = build()
    model.compile(optimizer(0.1), keras.losses.BinaryCrossentropy(from_logits=True), **options)
    losses = model.fit(models.batches(), epochs=3, shuffle=False, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    return model


@pytest.fixture(scope="module")
def trained():
    return fitted()


def by_shape(model):
    return sorted(model.get_weights(), key=np.shape)


@pytest.mark.parametrize(
    "options",
    [{"jit_compile": True}, {"run_eagerly": True}, {"build": models.Recommender}],
    ids=lambda options: next(iter(options)),
)
def test_every_way_to_fit_reaches_the_same_weights(trained, options):
    models.assert_same_weights(by_shape(fitted(**options)), by_shape(trained))


def test_fit_with_a_stock_optimizer(trained):
    models.assert_same_weights(
        by_shape(fitted(optimizer=keras.optimizers.Adagrad)), by_shape(trained)
    )


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision(trained, policy, jit_compile):
    keras.config.set_dtype_policy(policy)
    try:
        model = fitted(jit_compile=jit_compile)
    finally:
        keras.config.set_dtype_policy("float32")
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer) == ("bf" not in policy)
    assert model(models.features()).dtype.name == policy.removeprefix("mixed_")
    for got, want in zip(by_shape(model), by_shape(trained), strict=True):
        assert got.dtype == np.float32
        np.testing.assert_allclose(got, want, atol=5e-3)


@pytest.mark.parametrize("build", [models.functional, models.Recommender])
def test_a_keras_file_restores_weights_and_optimizer(build, tmp_path):
    model = fitted(build)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    for each in model, loaded:
        each.train_on_batch(models.features(), models.labels())
    assert type(loaded.optimizer) is so.optimizers.Adagrad
    assert_close(loaded(models.features()), model(models.features()))


def test_a_mask_from_the_layer_before_holds_beside_weights():
    ids, ones = Positive()(tf.constant([[4, 0, 0]])), tf.ones([1, 3])
    assert as_list(bag()(ids, ones)) == [[4]]
    features = {"a": ids, "b": ids, "c": ids}
    results = collection()(features, {"b": ones}, {"c": tf.constant([[False, True, True]])})
    assert [as_list(result) for result in results.values()] == [[[4]], [[4]], [[0, 0]]]

    symbols = keras.Input([3], dtype="int32"), keras.Input([3])
    model = keras.Model(symbols, bag()(Positive()(symbols[0]), symbols[1]))
    assert as_list(model((tf.constant([[4, 0, 0]]), ones))) == [[4]]


def test_a_mask_that_does_not_fit_the_ids_is_refused():
    with raises_invalid("a sparse mask must have the indices of ids"):
        bag()(BAGS.to_sparse(), mask=tf.SparseTensor([[0, 0]], [True], [3, 2]))
    with pytest.raises(ValueError, match="mask must have the rank of ids or one less"):
        bag()(tf.ones([2, 2, 2], tf.int32), mask=tf.constant([True, False]))


def test_sequences_of_bags_take_a_sparse_mask_or_lists():
    ids = tf.sparse.from_dense([[[1, 2], [3, 0]]])
    assert as_list(bag()(ids, mask=ids.with_values([False, True, False]))) == [[[2], [0]]]
    assert as_list(bag()([[[1, 2], [3, 4]]], None, [[True, False]])) == [[[1.5], [0]]]


def test_ordinary_ways_to_pass_arguments():
    assert as_list(bag("sum")(ragged([[1], [2]]), [[3.0], [4.0]])) == [[3], [8]]
    assert as_list(so.layers.SegmentReduce()([1.0, 2.0], [0], 1, [1], [3.0])) == [6]
    assert collection()(FEATURES | {"epoch": 3}).keys() == FEATURES.keys()


def test_ids_rounded_to_a_half_type_are_refused():
    with pytest.raises(TypeError, match="got bfloat16, which has rounded"):
        bag()(tf.ones([1, 1], tf.bfloat16))


@pytest.mark.parametrize(
    "make",
    [bag, lambda: bag(num_shards=2), collection, lambda: collection(num_shards=2)],
    ids=["bag", "shards", "collection", "sharded collection"],
)
@pytest.mark.parametrize("builds_first", [False, True])
def test_a_checkpoint_holds_every_table(make, builds_first, tmp_path):
    saved, restored = make(), make()
    saved.build()
    saved.set_weights([weight + 10 for weight in saved.get_weights()])
    path = tf.train.Checkpoint(layer=saved).write(tmp_path / "tables")
    if builds_first:
        restored.build()
    status = tf.train.Checkpoint(layer=restored).read(path)
    restored.build()
    status.assert_consumed()
    models.assert_same_weights(restored.get_weights(), saved.get_weights())


def test_initializers_are_used_as_given():
    class Pretrained(keras.initializers.Initializer):
        def __init__(self, rows):
            self.rows = rows

        def __call__(self, shape, dtype=None):
            return self.rows

    def table(initializer, **options):
        layer = so.layers.EmbeddingBag(3, 1, embeddings_initializer=initializer, **options)
        return as_list(layer([[0], [1], [2]]))

    rows = np.float32([[1], [2], [3]])
    assert table(Pretrained(rows)) == rows.tolist()
    assert table(keras.initializers.Constant(rows), num_shards=2) == rows.tolist()
    drawing = keras.initializers.RandomNormal(seed=keras.random.SeedGenerator(1))
    assert table(drawing) != table(drawing)


def test_layers_under_rematerialisation():
    with keras.RematScope("full"):
        layer, pool = bag("sum"), so.layers.SegmentReduce()

    def run(weights):
        return gradient(lambda w: pool(layer(BAGS, BAGS.with_values(w)), [0, 0, 0], 1), weights)

    assert as_list(run(tf.ones([3]))) == as_list(tf.function(run)(tf.ones([3]))) == [1, 3, 2]
