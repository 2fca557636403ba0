"""Training steps: Keras models, a bare SGD step beside FBGEMM, and the cost of a larger table."""

import dataclasses

import keras
import numpy as np
import tensorflow as tf
import torch
from fbgemm_gpu import split_table_batched_embeddings_ops_training as fbgemm

import tf_segops as so
from benchmarks import bags, inputs
from benchmarks.timing import Case, in_graph
from examples.stock_layers import StockEmbeddingBag

MAIN = bags.MAIN
MORE = [shape for shape in bags.MORE if shape.dtype is tf.float32]


def keras_step(model, optimizer, batch, xla=False):
    """Returns the loss, which from the second call on depends on the update."""
    model.compile(optimizer, "mse", jit_compile=False)

    def step():
        return model.train_step(batch)["loss"]

    function = in_graph(step, xla)
    function()
    return function


def adagrad_step(shape, ours, xla=False, spread=1):
    """`spread` multiplies the number of rows and the ids."""
    rng = np.random.default_rng(0)
    ids = shape.ragged_ids(rng) * spread
    batch = (ids, ids.with_values(inputs.floats(rng, ids.values.shape) + 1))
    kind = so.layers.EmbeddingBag if ours else StockEmbeddingBag
    table = kind(
        shape.rows * spread, shape.width, embeddings_initializer=keras.initializers.Constant(0.01)
    )
    head = keras.layers.Dense(1, kernel_initializer=keras.initializers.GlorotUniform(0))
    symbols = (
        keras.Input([None], dtype=ids.dtype.name, ragged=True),
        keras.Input([None], ragged=True),
    )
    model = keras.Model(symbols, head(table(*symbols)))
    optimizer = (so.optimizers if ours else keras.optimizers).Adagrad(0.1)
    return keras_step(model, optimizer, (batch, tf.ones([shape.bags, 1])), xla)


def beside_fbgemm(shape):
    """Both return the forward pass, which from the second call on depends on the update."""
    rng = np.random.default_rng(0)
    ids = shape.ragged_ids(rng)
    table = tf.Variable(inputs.floats(rng, (shape.rows, shape.width)))
    upstream = inputs.floats(rng, (shape.bags, shape.width))
    optimizer = so.optimizers.SGD(0.01)
    optimizer.build([table])

    def ours():
        with tf.GradientTape() as tape:
            output = so.embedding_bag(table, ids, combiner="sum")
        optimizer.apply([tape.gradient(output, table, upstream)])
        return output

    peer = fbgemm.SplitTableBatchedEmbeddingBagsCodegen(
        [(shape.rows, shape.width, fbgemm.EmbeddingLocation.HOST, fbgemm.ComputeDevice.CPU)],
        learning_rate=0.01,
        device="cpu",
    )
    peer.split_embedding_weights()[0].copy_(torch.from_numpy(table.numpy()))
    arguments = [inputs.to_torch(tf.cast(x, tf.int64)) for x in (ids.values, ids.row_splits)]
    torch_upstream = inputs.to_torch(upstream)

    def theirs():
        output = peer(*arguments)
        output.backward(torch_upstream)
        return output

    contenders = {"ours": in_graph(ours), "FBGEMM": theirs}
    for step in contenders.values():
        step()
    return contenders


def cases(shape):
    yield Case(
        f"Keras Adagrad step, {shape.name}",
        {"ours": adagrad_step(shape, True), "stock": adagrad_step(shape, False)},
        musts={"stock": 8},
    )
    if shape.width % 4 == 0:  # FBGEMM takes no other.
        yield Case(f"SGD step, {shape.name}", beside_fbgemm(shape), musts={"FBGEMM": 3})

    small = dataclasses.replace(shape, rows=min(shape.rows, 25_000_000 // shape.width))
    for xla in (False, True):
        yield Case(
            f"{'compiled ' * xla}Adagrad step on 10x the rows, {shape.name}",
            {
                "ours": adagrad_step(small, True, xla, 10),
                "smaller table": adagrad_step(small, True, xla),
            },
            musts={"smaller table": 1 / 1.5},
        )
