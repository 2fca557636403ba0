"""A table that is looked up several times, or only in part, gets the gradient of its dense twin."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_segops as so
from tests.helpers import TABLE, as_list
from tests.tables.test_distribute import mirrored

FILL = keras.initializers.Constant(TABLE)
BATCH = np.int64([[[1, 2], [1, 3]], [[2, 2], [1, 0]]])


def ours(**options):
    layer = so.layers.EmbeddingBag(4, 2, embeddings_initializer=FILL, **options)
    layer.build()
    return layer, layer


def collection():
    layer = so.layers.EmbeddingBagCollection({"t": (4, 2)}, embeddings_initializer=FILL)
    layer.build()
    return layer, lambda ids: layer({"t": ids})["t"]


def own_layer():
    layer, _ = dense()
    return layer, lambda ids: so.embedding_bag(layer.kernel, ids)


def dense():
    layer = keras.layers.Dense(2, use_bias=False, kernel_initializer=FILL)
    layer.build((None, 4))
    return layer, lambda ids: layer(tf.reduce_mean(tf.one_hot(ids, 4), 1))


def in_a_branch(look_up):
    return lambda ids: tf.cond(ids[0, 0] >= 0, lambda: look_up(ids), lambda: tf.zeros([2, 2]))


class Twice(keras.Model):
    def __init__(self, make, wrap=lambda function: function):
        super().__init__()
        self.table, look_up = make()
        self.look_up = wrap(look_up)

    def call(self, ids):
        ids = tf.cast(ids, tf.int64)
        return self.look_up(ids[:, 0]) * self.look_up(ids[:, 1]) - self.look_up(ids[:, 1])


def fitted(make, optimizer="adam", wrap=lambda function: function, **options):
    model = Twice(make, wrap)
    model.compile(optimizer() if callable(optimizer) else optimizer, "mse", **options)
    model.fit(BATCH, np.zeros((2, 2)), batch_size=2, epochs=4, shuffle=False, verbose=0)
    return np.concatenate(model.table.get_weights()) - TABLE


def assert_as_dense(make, *arguments, **options):
    want = fitted(dense, *arguments, **options)
    np.testing.assert_allclose(fitted(make, *arguments, **options), want, atol=2e-6, rtol=1e-4)


@pytest.mark.parametrize("mode", ["function", "jit_compile", "run_eagerly"])
@pytest.mark.parametrize("optimizer", ["Adam", "Adagrad", "RMSprop"])
def test_a_layer_called_several_times_fits_right_under_stock_optimizers(optimizer, mode):
    options = {} if mode == "function" else {mode: True}
    assert_as_dense(ours, lambda: getattr(keras.optimizers, optimizer)(0.1), **options)


@pytest.mark.parametrize("make", [collection, own_layer, lambda: ours(num_shards=3)])
def test_so_do_other_tables(make):
    assert_as_dense(make, lambda: keras.optimizers.Adam(0.1))


@pytest.mark.parametrize("wrap", [tf.function, in_a_branch])
def test_so_do_calls_in_graphs_of_their_own(wrap):
    assert_as_dense(ours, lambda: keras.optimizers.Adam(0.1), wrap)


def test_so_do_replicas_that_use_the_same_rows():
    with mirrored().scope():
        assert_as_dense(ours, lambda: keras.optimizers.Adam(0.1))


def test_so_does_a_table_that_a_stock_op_reads_too():
    def tied(make):
        layer, look_up = make()
        return layer, lambda ids: look_up(ids) + tf.gather(layer.weights[0].value, ids[:, 0])

    got, want = (
        fitted(functools.partial(tied, make), lambda: keras.optimizers.Adam(0.1, clipnorm=1.0))
        for make in (ours, dense)
    )
    np.testing.assert_allclose(got, want, atol=2e-6, rtol=1e-4)


def test_keras_treats_other_variables_as_it_did():
    fitted(ours)
    other, repeats = (
        keras.Variable([0.0]),
        tf.IndexedSlices(tf.ones([4]), tf.zeros([4], tf.int32), [1]),
    )
    keras.optimizers.Adagrad(1.0, initial_accumulator_value=0.0).apply([repeats], [other])
    assert as_list(other) == pytest.approx([-2])


@pytest.mark.parametrize("wrap", [lambda function: function, tf.function], ids=["eager", "traced"])
def test_every_tape_gets_unique_rows_whenever_it_began(wrap):
    table = tf.Variable(TABLE)

    def look_up(*ids):
        return so.embedding_bag(table, [ids], combiner="sum")

    def run():
        look_up(0)
        with tf.GradientTape(persistent=True) as outer:
            early = look_up(3, 1)
            for _ in range(3):
                look_up(0)  # Unused, and so forgotten by the tape.
            with tf.GradientTape() as inner:
                late = look_up(1, 2) + look_up(2)
        with tf.GradientTape() as last:
            again = look_up(0) + look_up(0)
        tapes = (outer, [early, late]), (outer, early), (inner, late), (last, again)
        grads = [tape.gradient(target, table) for tape, target in tapes]
        return [(grad.indices, grad.values[:, 0]) for grad in grads]

    assert tf.nest.map_structure(as_list, wrap(run)()) == [
        ([1, 2, 3], [2, 2, 1]),
        ([1, 3], [1, 1]),
        ([1, 2], [1, 2]),
        ([0], [2]),
    ]


def test_calls_within_one_inner_function_are_merged():
    table = tf.Variable(TABLE)
    twice = tf.function(lambda: so.gather_nd(table, [[1]]) + so.embedding_bag(table, [[1, 0]]))
    with tf.GradientTape() as tape:
        result = twice()
    grad = tape.gradient(result, table)
    assert (as_list(grad.indices), as_list(grad.values)) == ([0, 1], [[0.5] * 2, [1.5] * 2])


@pytest.mark.parametrize("batch", [1, 6000])
@pytest.mark.parametrize("mode", ["eager", "function", "unknown sizes", "xla", "tf.gradients"])
def test_a_feature_outside_the_loss_has_no_gradient(mode, batch):
    layer = so.layers.EmbeddingBagCollection(
        {"shared": (4, 2), "own": (4, 2)}, {"a": "shared", "b": "shared", "c": "own"}
    )
    layer.build()
    tables = [layer.embeddings[name].value for name in ("shared", "own")]

    def run(ids):
        with tf.GradientTape() as tape:
            loss = 0 * layer({"a": ids, "b": ids + 1, "c": ids})["a"]
        grads = (
            tf.gradients(loss, tables) if mode == "tf.gradients" else tape.gradient(loss, tables)
        )
        return grads[0].indices, grads[1] is None

    if mode != "eager":
        signature = [tf.TensorSpec([None, 1], tf.int32)] if mode == "unknown sizes" else None
        run = tf.function(run, signature, jit_compile=mode == "xla")
    assert list(map(as_list, run(tf.ones([batch, 1], tf.int32)))) == [[1], True]


def test_zeros_that_are_differentiated_are_not_taken_for_no_gradient():
    layer, look_up = collection()

    @tf.function
    def derivative_along_ones(ids):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                bags = look_up(ids)
            outer.watch(zeros := tf.zeros_like(bags))
            grad = tf.convert_to_tensor(inner.gradient(bags, layer.weights[0], zeros))
        return outer.gradient(grad, zeros)

    assert as_list(derivative_along_ones(tf.constant([[1, 2]]))) == [[1, 1]]
