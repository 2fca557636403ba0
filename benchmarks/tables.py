"""Lookup, gradient and update over many tables, beside FBGEMM's table-batched bags."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
import torch
from fbgemm_gpu import split_table_batched_embeddings_ops_training as fbgemm

import tf_segops as so
from benchmarks import inputs
from benchmarks.timing import Case, in_graph


class Shape(NamedTuple):
    tables: int
    rows: int
    width: int
    batch: int
    length: int
    skewed: bool = True


MAIN = [
    Shape(26, 100_000, 16, 256, 1),
    Shape(26, 100_000, 32, 4096, 1),
    Shape(26, 100_000, 64, 2048, 8),
    Shape(200, 10_000, 16, 512, 2),
]
MORE = [
    Shape(12, 500_000, 24, 1024, 1, skewed=False),
    Shape(60, 30_000, 8, 1000, 3),
    Shape(8, 200_000, 100, 512, 20),
    Shape(3, 1_000_000, 48, 8192, 10),
]
RULES = {
    "SGD": fbgemm.OptimType.EXACT_SGD,
    "RowWiseAdagrad": fbgemm.OptimType.EXACT_ROWWISE_ADAGRAD,
}
RATE, EPSILON = 0.01, 1e-12


def our_step(shape, rule, start, ids, upstream, xla):
    config = so.layers.TableConfig(shape.rows, shape.width, initializer=start)
    layer = so.layers.EmbeddingBagCollection(
        dict.fromkeys(ids, config), None, "sum", concatenate=True
    )
    options = {} if rule == "SGD" else {"initial_accumulator_value": 0.0, "epsilon": EPSILON}
    optimizer = getattr(so.optimizers, rule)(RATE, **options)

    def step():
        with tf.GradientTape() as tape:
            output = layer(ids)
        optimizer.apply(tape.gradient(output, layer.weights, upstream), layer.weights)
        return output

    return in_graph(step, xla)


def their_step(shape, rule, start, ids, upstream):
    spec = shape.rows, shape.width, fbgemm.EmbeddingLocation.HOST, fbgemm.ComputeDevice.CPU
    peer = fbgemm.SplitTableBatchedEmbeddingBagsCodegen(
        [spec] * shape.tables, optimizer=RULES[rule], learning_rate=RATE, eps=EPSILON, device="cpu"
    )
    for table in peer.split_embedding_weights():
        table.copy_(torch.from_numpy(start))
    flat = torch.from_numpy(np.concatenate([np.ravel(own) for own in ids.values()]))
    offsets, grad = torch.arange(0, len(flat) + 1, shape.length), inputs.to_torch(upstream)

    def step():
        output = peer(flat, offsets)
        output.backward(grad)
        return output

    return step


def cases(shape):
    """Each step returns the forward pass, which from the second call on depends on the update."""
    rng = np.random.default_rng(0)
    start = inputs.floats(rng, (shape.rows, shape.width)).numpy()
    size = shape.batch, shape.length
    ids = {
        f"table_{i:03}": tf.reshape(inputs.ids(rng, np.prod(size), shape.rows, shape.skewed), size)
        for i in range(shape.tables)
    }
    arguments = start, ids, inputs.floats(rng, (shape.batch, shape.tables * shape.width))
    for rule in RULES:
        contenders = {
            "ours": our_step(shape, rule, *arguments, xla=False),
            "compiled": our_step(shape, rule, *arguments, xla=True),
            "FBGEMM": their_step(shape, rule, *arguments),
        }
        for step in contenders.values():
            step()
        name = "{} step, {} tables of {:,} x {}, {:,} bags of {}".format(rule, *shape)
        yield Case(name, contenders, musts={"FBGEMM": 1.2})
