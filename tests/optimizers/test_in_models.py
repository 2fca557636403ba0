"""The optimizers in whole models: their slots, saving, and steps that take unsummed gradients."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_segops as so
from tests.helpers import ops_that_run
from tests.tables.test_distribute import mirrored

RNG = np.random.default_rng(0)
IDS, LABELS = RNG.integers(0, 20, (16, 3)), np.float32(RNG.normal(size=(16, 1)))
KINDS = [so.optimizers.RowWiseAdagrad, so.optimizers.Ftrl, so.optimizers.LazyAdamW]


@keras.saving.register_keras_serializable("tests")
class OwnTable(keras.layers.Layer):
    def build(self, _):
        self.table = self.add_weight((20, 4), name="rows")

    def call(self, ids):
        return tf.reduce_mean(tf.gather(self.table.value, ids), 1)


def build(optimizer, **options):
    keras.utils.set_random_seed(0)
    ids = keras.Input([3], dtype="int64")
    stock = keras.layers.GlobalAveragePooling1D()(keras.layers.Embedding(20, 4)(ids))
    parts = [so.layers.EmbeddingBag(20, 4, **options)(ids), stock, OwnTable()(ids)]
    model = keras.Model(ids, keras.layers.Dense(1)(keras.layers.Concatenate()(parts)))
    model.compile(optimizer, "mse")
    return model


def train(model):
    model.fit(IDS, LABELS, batch_size=8, shuffle=False, verbose=0)
    return np.concatenate([np.ravel(weight) for weight in model.get_weights()])


def slot_shapes(model):
    return sorted(tuple(slot.shape) for slot in model.optimizer.variables[2:])


@pytest.mark.parametrize("built", [False, True])
def test_row_wise_adagrad_stores_one_number_for_each_row_of_a_table(built):
    model = build(so.optimizers.RowWiseAdagrad(0.1), embeddings_regularizer="l2")
    if built:
        model.optimizer.build(model.trainable_weights)
    train(model)
    assert slot_shapes(model) == [(1,), (12, 1), (20,), (20,), (20,)]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("way", ["keras", "weights", "checkpoint", "set_weights"])
def test_a_saved_model_resumes_training(kind, way, tmp_path):
    model, other = build(kind(0.1)), build(kind(0.1))
    train(model)
    other.optimizer.build(other.trainable_weights)
    if way == "keras":
        model.save(tmp_path / "model.keras")
        other = keras.saving.load_model(tmp_path / "model.keras")
    elif way == "weights":
        model.save_weights(tmp_path / "model.weights.h5")
        other.load_weights(tmp_path / "model.weights.h5")
    elif way == "checkpoint":
        tf.train.Checkpoint(other).restore(tf.train.Checkpoint(model).save(tmp_path / "model"))
    else:
        other.set_weights(model.get_weights())
        other.optimizer.set_weights([slot.numpy() for slot in model.optimizer.variables])
    np.testing.assert_array_equal(train(other), train(model))


@pytest.mark.parametrize("kind", KINDS)
def test_replicas_reach_the_weights_of_one_process(kind):
    with mirrored().scope():
        model = build(kind(0.1))
    np.testing.assert_allclose(train(model), train(build(kind(0.1))), 1e-4, 1e-6)


def test_row_accumulators_restore_into_other_shards(tmp_path):
    model, other = (build(so.optimizers.RowWiseAdagrad(0.1), num_shards=n) for n in (1, 3))
    train(model)
    tf.train.Checkpoint(other).restore(tf.train.Checkpoint(model).save(tmp_path / "model"))
    np.testing.assert_allclose(train(other), train(model), 1e-5, 1e-7)


def test_a_subclass_sees_every_variable():
    class Frozen(so.optimizers.Adagrad):
        def update_step(self, gradient, variable, learning_rate):
            super().update_step(gradient, variable, 0.0)

    model = build(Frozen(0.1))
    before = np.concatenate([np.ravel(weight) for weight in model.get_weights()])
    np.testing.assert_array_equal(train(model), before)


def scaled_step(optimizer, calls):
    table = tf.Variable(np.float32(np.random.default_rng(0).normal(size=(20, 4))))
    optimizer.build([table])

    def step():
        with tf.GradientTape() as tape:
            bags = [so.embedding_bag(table, IDS[start:]) for start in range(calls)]
            loss = optimizer.scale_loss(tf.reduce_sum(tf.sin(tf.concat(bags, 0))))
        optimizer.apply(tape.gradient(loss, [table]))

    return table, step


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize("calls", [1, 2])
@pytest.mark.parametrize(
    "make",
    [
        lambda: so.optimizers.Adagrad(0.1),
        lambda: so.optimizers.Adagrad(0.1, loss_scale_factor=64.0),
        lambda: so.optimizers.LossScaleOptimizer(so.optimizers.Adagrad(0.1)),
    ],
    ids=["plain", "fixed_scale", "dynamic_scale"],
)
def test_the_update_sums_the_gradient_itself(make, calls, jit_compile):
    (got, step), (want, plain_step) = (
        scaled_step(optimizer, calls) for optimizer in (make(), keras.optimizers.Adagrad(0.1))
    )
    function = tf.function(step, jit_compile=jit_compile)
    function(), plain_step()
    assert "Segops>SparseTransposedSum" not in ops_that_run(function.get_concrete_function())
    np.testing.assert_allclose(got, want, 1e-5, 1e-6)


@pytest.mark.parametrize(("bad_bag", "is_skipped"), [(0, True), (1, False)])
def test_a_loss_scale_skips_a_step_only_for_what_reaches_a_row(bad_bag, is_skipped):
    table = tf.Variable(tf.zeros([2, 1]))
    optimizer = so.optimizers.LossScaleOptimizer(so.optimizers.SGD(1.0), initial_scale=1.0)

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            bags = so.embedding_bag(table, tf.ragged.constant([[1], []]))
        upstream = tf.tensor_scatter_nd_update(tf.ones([2, 1]), [[bad_bag]], [[np.nan]])
        optimizer.apply([tape.gradient(bags, table, upstream)], [table])

    step()
    assert table.numpy().tolist() == [[0], [0 if is_skipped else -1]]


@pytest.mark.parametrize("kind", [so.optimizers, keras.optimizers], ids=["ours", "keras"])
def test_row_accumulators_load_inside_a_loss_scale(kind, tmp_path):
    model = build(kind.LossScaleOptimizer(so.optimizers.RowWiseAdagrad(0.1)))
    train(model)
    model.save(tmp_path / "model.keras")
    other = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(train(other), train(model))


def test_row_wise_adagrad_returns_to_its_start(tmp_path):
    model = build(so.optimizers.RowWiseAdagrad(0.1))
    model.optimizer.build(model.trainable_weights)
    model.save_weights(tmp_path / "start.weights.h5")
    start = tf.train.Checkpoint(model).write(tmp_path / "start")
    want = train(model)
    model.load_weights(tmp_path / "start.weights.h5")
    np.testing.assert_allclose(train(model), want, 1e-5, 1e-7)
    tf.train.Checkpoint(model).read(start)
    np.testing.assert_allclose(train(model), want, 1e-5, 1e-7)


@pytest.mark.parametrize("kind", [so.optimizers.SGD, keras.optimizers.SGD])
def test_a_shard_that_no_replica_reads(kind):
    def trained(scope):
        with scope:
            keras.utils.set_random_seed(0)
            table = so.layers.EmbeddingBag(60, 1, num_shards=3)
            model = keras.Sequential([keras.Input([3], dtype="int64"), table])
            model.compile(kind(0.1), "mse")
        return train(model)

    np.testing.assert_allclose(trained(mirrored().scope()), trained(tf.device(None)), 1e-5, 1e-7)


def in_place(grad):
    grad._values = grad.values / [1.0, 2.0, 4.0]
    return grad


def read_in_a_branch_first(grad):
    grad = grad / 2 / [0.5, 1.0, 2.0]
    tf.cond(tf.random.uniform([]) < 2, lambda: grad.values, lambda: -grad.values)
    return tf.IndexedSlices(grad.values, grad.indices)


@pytest.mark.parametrize("wrap", [lambda step: step, tf.function], ids=["eager", "traced"])
@pytest.mark.parametrize(
    "change", [lambda grad: grad / [1.0, 2.0, 4.0], in_place, read_in_a_branch_first]
)
def test_a_changed_gradient_is_the_one_applied(change, wrap):
    table, optimizer = tf.Variable(tf.zeros([3, 3])), so.optimizers.SGD(1.0)

    def step():
        with tf.GradientTape() as tape:
            bags = so.embedding_bag(table, [[0, 1, 2]], combiner="sum")
        optimizer.apply([change(tape.gradient(bags, table))], [table])

    wrap(step)()
    assert table.numpy().tolist() == [[-1, -0.5, -0.25]] * 3
