"""Embedding, rows for each id, table configs and batch_l2, alone and in whole models."""

import inspect

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_segops as so
from tests.helpers import as_list, ops_that_run, raises_invalid
from tests.tables.test_distribute import mirrored
from tf_segops._keras.calls import get_keras_mask

TableConfig = so.layers.TableConfig
TABLE = np.float32(np.arange(10).reshape(5, 2))


def test_embedding_has_the_signature_of_keras():
    def described(kind):
        return [(p.name, p.default) for p in inspect.signature(kind.__init__).parameters.values()]

    assert described(so.layers.Embedding) == described(keras.layers.Embedding)


@pytest.mark.parametrize("shape", [(), (0,), (3,), (2, 3), (2, 1, 3)])
@pytest.mark.parametrize("dtype", ["int32", "int64", "float32"])
def test_embedding_gives_the_rows_and_mask_of_keras(shape, dtype):
    ids = tf.cast(np.random.default_rng(0).integers(0, 5, shape), dtype)
    got, want = (
        kind.Embedding(5, 2, mask_zero=True, weights=[TABLE])(ids)
        for kind in (so.layers, keras.layers)
    )
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(get_keras_mask(got), get_keras_mask(want))


@pytest.mark.parametrize("jit_compile", [False, True])
def test_embedding_trains_as_that_of_keras_and_takes_its_weights(jit_compile, tmp_path):
    ids = np.random.default_rng(0).integers(0, 5, (16, 4))
    models = []
    for kind in keras.layers, so.layers:
        layers = kind.Embedding(5, 2, mask_zero=True), keras.layers.GRU(1)
        models.append(keras.Sequential([keras.Input([4], dtype="int64"), *layers]))
    models[0].save_weights(tmp_path / "stock.weights.h5")
    models[1].load_weights(tmp_path / "stock.weights.h5")
    for model, optimizers in zip(models, (keras.optimizers, so.optimizers), strict=True):
        model.compile(optimizers.SGD(0.5), "mse", jit_compile=jit_compile)
        model.fit(ids, np.ones([16, 1]), 8, 2, shuffle=False, verbose=0)
    np.testing.assert_allclose(*(model.get_weights()[0] for model in models), 1e-4, 1e-6)


@pytest.mark.parametrize("ids", [[[1, 1, 0]], [["a", "a", ""]]])
def test_a_mask_passed_on_by_hand_is_part_of_the_model(ids, tmp_path):
    ids = tf.constant(ids)
    symbol = keras.Input([3], dtype=ids.dtype.name)
    layer = so.layers.Embedding(5, 2, mask_zero=True, keys="hashed")
    keras.Model(symbol, layer.compute_mask(symbol)).save(tmp_path / "mask.keras")
    assert as_list(keras.saving.load_model(tmp_path / "mask.keras")(ids)) == [[True, True, False]]


def test_embedding_of_ragged_and_sparse_ids():
    layer, ids = so.layers.Embedding(5, 2, weights=TABLE), tf.ragged.constant([[4, 0], [], [1]])
    want = [[[8, 9], [0, 1]], [], [[2, 3]]]
    assert layer(ids).to_list() == layer(ids.to_sparse()).to_list() == want
    with raises_invalid("ids[0,1] = -1 is not in [0, 5)"):
        layer(np.int32([[0, -1]]))


def test_a_history_keeps_its_rows_and_mask_beside_a_pooled_feature():
    layer = so.layers.EmbeddingBagCollection(
        {"items": TableConfig(5, 2, initializer=TABLE)},
        {"history": "items", "pooled": "items"},
        {"history": None, "pooled": "sum"},
        padding_id=0,
    )
    ids = tf.constant([[1, 2, 0]])
    with tf.GradientTape() as tape:
        result = layer({"history": ids, "pooled": ids}, mask={"history": [[False, True, True]]})
    assert as_list(result["history"]) == [[[0, 0], [4, 5], [0, 0]]]
    assert as_list(get_keras_mask(result["history"])) == [[False, True, False]]
    assert (as_list(result["pooled"]), get_keras_mask(result["pooled"])) == ([[6, 8]], None)
    (grad,) = tape.gradient(result, layer.weights)
    assert (as_list(grad.indices), as_list(grad.values)) == ([1, 2], [[1, 1], [2, 2]])


@pytest.mark.parametrize("num_shards", [1, 2])
def test_each_table_has_its_own_start_and_freezing(num_shards, tmp_path):
    tables = {
        "a": TableConfig(5, 2, initializer=TABLE, trainable=False),
        "b": TableConfig(5, 1, initializer="zeros"),
        "c": (5, 1),
    }
    layer = so.layers.EmbeddingBagCollection(
        tables,
        {"z": "c", "y": "a", "x": "b"},
        concatenate=True,
        num_shards=num_shards,
        embeddings_initializer="ones",
    )
    inputs = {name: keras.Input([], dtype="int32", name=name) for name in "xyz"}
    model, ids = keras.Model(inputs, layer(inputs)), {name: np.int32([4]) for name in "xyz"}
    assert as_list(model(ids)) == [[1, 8, 9, 0]]
    model.compile(so.optimizers.SGD(2.0), "mse")
    model.save(tmp_path / "model.keras")
    for own in model, keras.saving.load_model(tmp_path / "model.keras"):
        own.train_on_batch(ids, np.full([1, 4], 3))
        assert as_list(own(ids)) == [[3, 8, 9, 3]]
    assert tables["a"].initializer is TABLE


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"initializer": TABLE.T}, r"must have shape \(5, 2\), got \(2, 5\)"),
        ({"keys": "words"}, "keys must be one of"),
        ({"batch_l2": -1}, "batch_l2 must be finite and not negative, got -1"),
    ],
)
def test_a_bad_config_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        TableConfig(5, 2, **options)


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize("num_shards", [1, 2])
def test_batch_l2_counts_each_row_in_use_once(num_shards, jit_compile):
    layer = so.layers.EmbeddingBagCollection(
        {"t": TableConfig(5, 2, initializer=TABLE, batch_l2=0.25)},
        {"a": "t", "b": "t"},
        concatenate=True,
        padding_id=0,
        num_shards=num_shards,
    )
    inputs = {name: keras.Input([2], dtype="int32", name=name) for name in "ab"}
    model = keras.Model(inputs, 0 * layer(inputs))
    model.compile(so.optimizers.SGD(1.0), "mse", jit_compile=jit_compile)
    loss = model.train_on_batch(
        {"a": np.int32([[1, 1]]), "b": np.int32([[4, 0]])}, np.zeros([1, 4])
    )
    assert loss == 0.25 * (TABLE[[1, 4]] ** 2).sum()
    want = TABLE * [[1], [0.5], [1], [1], [0.5]]
    np.testing.assert_array_equal(np.concatenate(layer.get_weights()), want)


def test_batch_l2_adds_up_over_replicas():
    with mirrored().scope():
        layer = so.layers.Embedding(5, 2, weights=TABLE, batch_l2=0.25)
        ids = keras.Input([], dtype="int32")
        model = keras.Model(ids, 0 * layer(ids))
        model.compile(so.optimizers.SGD(1.0), "mse")
    model.fit(np.int32([1, 1, 4, 4]), np.zeros([4, 2]), shuffle=False, verbose=0)
    np.testing.assert_array_equal(layer.get_weights()[0], TABLE * [[1], [0.5], [1], [1], [0.5]])


def test_batch_l2_keeps_the_step_sparse():
    layer, optimizer = so.layers.Embedding(5, 2, batch_l2=0.1), so.optimizers.SGD()

    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(layer(tf.constant([1, 1]))) + sum(layer.losses)
        optimizer.apply(tape.gradient(loss, layer.weights), layer.weights)

    counts = ops_that_run(tf.function(step).get_concrete_function())
    assert not [name for name in counts if "TransposedSum" in name]


SPEC = {
    "user": tf.io.FixedLenFeature([], tf.string),
    "seen": tf.io.RaggedFeature(tf.int64),
    "tags": tf.io.VarLenFeature(tf.string),
    "label": tf.io.FixedLenFeature([1], tf.float32),
}


def parsed_examples():
    rng, records = np.random.default_rng(0), []
    for index in range(16):
        example = tf.train.Example()
        features = example.features.feature
        features["user"].bytes_list.value.append(b"user%d" % (index % 5))
        features["seen"].int64_list.value.extend(rng.integers(-(2**62), 2**62, index % 4))
        features["tags"].bytes_list.value.extend([b"new", b"old"][: index % 3])
        features["label"].float_list.value.append(index % 2)
        records.append(example.SerializeToString())
    batches = tf.data.Dataset.from_tensor_slices(records).batch(8)
    parsed = batches.map(lambda x: tf.io.parse_example(x, SPEC))
    return parsed.map(lambda x: (x, x.pop("label")))


def ranker():
    keras.utils.set_random_seed(0)
    inputs = {
        "user": keras.Input([], dtype="string", name="user"),
        "seen": keras.Input([None], dtype="int64", ragged=True, name="seen"),
        "tags": keras.Input([None], dtype="string", sparse=True, name="tags"),
    }
    tables = {name: TableConfig(50, 4, keys="hashed") for name in inputs}
    features = so.layers.EmbeddingBagCollection(tables, concatenate=True)(inputs)
    model = keras.Model(inputs, keras.layers.Dense(1)(features))
    model.compile(so.optimizers.RowWiseAdagrad(0.1), "mse")
    return model


def test_parsed_examples_train_under_a_strategy_as_without():
    alone = ranker()
    with mirrored().scope():
        shared = ranker()
    before = alone.evaluate(parsed_examples(), verbose=0)
    for model in alone, shared:
        model.fit(parsed_examples(), epochs=3, shuffle=False, verbose=0)
    for got, want in zip(shared.get_weights(), alone.get_weights(), strict=True):
        np.testing.assert_allclose(got, want, 1e-4, 1e-6)
    losses = [model.evaluate(parsed_examples(), verbose=0) for model in (shared, alone)]
    assert losses[0] == pytest.approx(losses[1], 1e-4)
    assert losses[0] < before


@pytest.mark.parametrize("portable", [False, True])
def test_a_model_on_parsed_examples_saves_and_exports(portable, tmp_path):
    model, (inputs, _) = ranker(), next(iter(parsed_examples()))
    model.save(tmp_path / "model.keras")
    so.export(keras.saving.load_model(tmp_path / "model.keras"), tmp_path / "served", portable)
    served = {**inputs, "seen": inputs["seen"].with_row_splits_dtype(tf.int64)}
    loaded = tf.saved_model.load(tmp_path / "served")
    np.testing.assert_allclose(loaded.serve(served), model(inputs), 1e-5, 1e-7)
