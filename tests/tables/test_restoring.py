"""What is saved comes back whole: into other shards, and with some tables frozen."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_segops as so
from tests.stored_models import INPUTS, LABELS, VARIANTS, as_lists, build

OPTIMIZERS = {
    "adagrad": lambda: so.optimizers.Adagrad(0.1),
    "momentum": lambda: so.optimizers.SGD(0.1, momentum=0.5, use_ema=True),
    "scaled adam": lambda: so.optimizers.LossScaleOptimizer(so.optimizers.LazyAdam(0.1)),
}


def step(model):
    with tf.GradientTape() as tape:
        loss = model.optimizer.scale_loss(tf.reduce_mean(tf.square(model(INPUTS) - LABELS)))
    model.optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)


@pytest.mark.parametrize("root", ["model", "optimizer first", "optimizer unbuilt"])
@pytest.mark.parametrize(("before", "after"), [(2, 1), (1, 3), (4, 5), (9, 2)])
@pytest.mark.parametrize("optimizer", OPTIMIZERS.values(), ids=OPTIMIZERS)
def test_a_checkpoint_resumes_in_other_shards(optimizer, before, after, root, tmp_path):
    def checkpoint(model):
        others = {} if root == "model" else {"a_optimizer": model.optimizer}
        return tf.train.Checkpoint(model=model, **others)

    saved, restored = build(optimizer, num_shards=before), build(optimizer, num_shards=after)
    step(saved), step(saved)
    if root == "optimizer unbuilt":
        restored.compile(optimizer(), "mse")
    status = checkpoint(restored).read(checkpoint(saved).write(tmp_path / "checkpoint"))
    for _ in range(2):
        np.testing.assert_allclose(restored(INPUTS), saved(INPUTS), atol=1e-5)
        step(saved), step(restored)
    status.assert_consumed()
    np.testing.assert_allclose(restored(INPUTS), saved(INPUTS), atol=1e-5)


@pytest.mark.parametrize(("before", "after"), [(2, 1), (1, 2), (3, 2)])
def test_a_layer_built_after_the_restore_gets_its_rows(before, after, tmp_path):
    saved, restored = (so.layers.EmbeddingBag(7, 2, num_shards=n) for n in (before, after))
    want = saved(tf.range(7))
    path = tf.train.Checkpoint(layer=saved).write(tmp_path / "checkpoint")
    status = tf.train.Checkpoint(layer=restored).read(path)
    np.testing.assert_array_equal(tf.function(restored)(tf.range(7)), want)
    status.assert_consumed()


class Subclassed(keras.Model):
    def __init__(self, num_shards):
        super().__init__()
        self.bag = so.layers.EmbeddingBag(7, 2, num_shards=num_shards)

    def call(self, ids):
        return self.bag(ids)


@pytest.mark.parametrize(("before", "after"), [(1, 1), (2, 3)])
def test_a_subclassed_model_gets_the_last_restore_when_it_is_first_called(before, after, tmp_path):
    restored = Subclassed(after)
    for name, saved in ("earlier", Subclassed(4)), ("later", Subclassed(before)):
        want = saved(tf.range(7))
        path = tf.train.Checkpoint(model=saved).write(tmp_path / name)
        tf.train.Checkpoint(model=restored).read(path)
    np.testing.assert_array_equal(restored(tf.range(7)), want)
    assert len(restored.weights) == after


@pytest.mark.parametrize("is_built", [False, True])
def test_an_optimizer_from_keras_refuses_other_shards(is_built, tmp_path):
    saved, restored = (build(keras.optimizers.Adam, num_shards=n) for n in (2, 3))
    if not is_built:
        restored.compile("adam", "mse")
    path = tf.train.Checkpoint(model=saved).write(tmp_path / "checkpoint")
    with pytest.raises(ValueError, match="Only the optimizers of tf_segops can follow"):
        tf.train.Checkpoint(model=restored).read(path)


def test_an_optimizer_that_would_swap_tables_is_refused(tmp_path):
    saved, restored = (build(OPTIMIZERS["adagrad"], frozen=name) for name in "ab")
    path = tf.train.Checkpoint(model=saved, optimizer=saved.optimizer).write(
        tmp_path / "checkpoint"
    )
    with pytest.raises(ValueError, match="would put table 'b' of collection in another variable"):
        tf.train.Checkpoint(model=restored, optimizer=restored.optimizer).read(path)


def test_other_rows_in_other_shards_are_refused(tmp_path):
    saved, restored = so.layers.EmbeddingBag(8, 2), so.layers.EmbeddingBag(6, 2, num_shards=2)
    saved.build(), restored.build()
    path = tf.train.Checkpoint(layer=saved).write(tmp_path / "checkpoint")
    with pytest.raises(ValueError, match=r"as \[\(8, 2\)\], which are not the rows of"):
        tf.train.Checkpoint(layer=restored).read(path)


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
@pytest.mark.parametrize("num_shards", [1, 2])
def test_a_frozen_table_keeps_its_place_and_stays_frozen(num_shards, name, tmp_path):
    model = build(VARIANTS["frozen"]["optimizer"], num_shards=num_shards)
    model.get_layer("collection").weights[0].trainable = False
    model.compile(so.optimizers.Adagrad(0.1), keras.losses.MeanSquaredError())
    step(model)
    model.save(tmp_path / name)
    loaded = keras.saving.load_model(tmp_path / name, compile=name == "model.keras")
    assert as_lists(loaded.weights) == as_lists(model.weights)
    assert [w.trainable for w in loaded.weights] == [w.trainable for w in model.weights]
    if name == "model.keras":
        assert as_lists(loaded.optimizer.variables) == as_lists(model.optimizer.variables)
