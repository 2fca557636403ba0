"""The cases that only the GPU benchmark has. Their peers need nothing but PyTorch."""

import dataclasses

import keras
import numpy as np
import tensorflow as tf
import torch

import tf_segops as so
from benchmarks import inputs
from benchmarks.timing import Case, in_graph

RATE = 0.01


@dataclasses.dataclass
class Shape:
    tables: int
    rows: int
    width: int
    batch: int
    length: int


def maxima(shape):
    rng = np.random.default_rng(0)
    data = inputs.floats(rng, (shape.rows, shape.width))
    ids = tf.constant(inputs.ids(rng, shape.rows, shape.segments, shape.zipf))
    torch_data, spread = inputs.to_torch(data), inputs.to_torch(ids)[:, None].expand(*data.shape)

    def largest(module):
        return lambda: module.math.unsorted_segment_max(data, ids, shape.segments)

    def with_torch():
        lowest = torch.full((shape.segments, shape.width), tf.float32.min)
        return lowest.scatter_reduce_(0, spread, torch_data, "amax")

    contenders = {"ours": in_graph(largest(so)), "stock": in_graph(largest(tf))}
    peers = {"XLA": in_graph(largest(tf), xla=True), "PyTorch": with_torch}
    yield Case(f"unsorted max, {shape.name}", contenders | peers)


def steps(shape):
    """Lookup, gradient and SGD. The result depends on the update from the second call on."""
    rng = np.random.default_rng(0)
    start = inputs.floats(rng, (shape.rows, shape.width)).numpy()
    size = shape.batch, shape.length
    ids = {
        f"table_{i:03}": tf.reshape(inputs.ids(rng, np.prod(size), shape.rows, True), size)
        for i in range(shape.tables)
    }
    upstream = inputs.floats(rng, (shape.batch, shape.tables * shape.width))

    def stepping(look_up, tables, optimizer, xla):
        def step():
            with tf.GradientTape() as tape:
                output = look_up()
            optimizer.apply(tape.gradient(output, tables, upstream), tables)
            return output

        return in_graph(step, xla)

    def ours(xla):
        config = so.layers.TableConfig(shape.rows, shape.width, initializer=start)
        tables = dict.fromkeys(ids, config)
        layer = so.layers.EmbeddingBagCollection(tables, None, "sum", concatenate=True)
        layer(ids)
        return stepping(lambda: layer(ids), layer.weights, so.optimizers.SGD(RATE), xla)

    def stock(xla):
        tables = [tf.Variable(start) for _ in ids]

        def look_up():
            return tf.concat([tf.reduce_sum(x, 1) for x in map(tf.gather, tables, ids.values())], 1)

        return stepping(look_up, tables, keras.optimizers.SGD(RATE), xla)

    torch_tables = [torch.tensor(start, requires_grad=True) for _ in ids]
    torch_ids, torch_upstream = list(map(inputs.to_torch, ids.values())), inputs.to_torch(upstream)
    torch_optimizer = torch.optim.SGD(torch_tables, RATE)

    def with_torch():
        bags = (
            torch.nn.functional.embedding_bag(own, table, mode="sum", sparse=True)
            for own, table in zip(torch_ids, torch_tables, strict=True)
        )
        output = torch.cat(list(bags), 1)
        torch_optimizer.zero_grad()
        output.backward(torch_upstream)
        torch_optimizer.step()
        return output

    contenders = {"ours": ours(False), "compiled": ours(True), "stock": stock(False)}
    contenders |= {"XLA": stock(True), "PyTorch": with_torch}
    for step in contenders.values():
        step()
    name = "SGD step, {} tables of {:,} x {}, {:,} bags of {}".format(*dataclasses.astuple(shape))
    yield Case(name, contenders)
