"""Our ops under XLA, beside stock's under XLA and our own uncompiled."""

import numpy as np
import tensorflow as tf

import tf_segops as so
from benchmarks import bags, inputs
from benchmarks.timing import Case, in_graph

MAIN = bags.MAIN
MORE = [shape for shape in bags.MORE if shape.dtype is tf.float32]


def cases(shape):
    rng = np.random.default_rng(0)
    ragged = shape.ragged_ids(rng)
    ids, segment_ids = ragged.values, ragged.value_rowids()
    table = tf.Variable(inputs.floats(rng, (shape.rows, shape.width)))
    weights = inputs.floats(rng, ids.shape) + 1
    upstream = inputs.floats(rng, (shape.bags, shape.width))

    def stock(weights=None):
        rows = tf.gather(table, ids)
        rows = rows if weights is None else rows * weights[:, None]
        return tf.math.unsorted_segment_sum(rows, segment_ids, shape.bags)

    def plain():
        return so.sparse.segment_sum(table, ids, segment_ids, shape.bags)

    def weighted():
        return so.embedding_bag(table, ragged, ragged.with_values(weights), combiner="sum")

    def gradient():
        with tf.GradientTape() as tape:
            output = weighted()
        return output, tape.gradient(output, table, upstream)

    for name, ours, peer in [
        ("sparse.segment_sum", plain, stock),
        ("weighted bag", weighted, lambda: stock(weights)),
        ("weighted bag and gradient", gradient, None),
    ]:
        contenders = {"ours": in_graph(ours, xla=True), "uncompiled": in_graph(ours)}
        musts = {"uncompiled": 0.8}
        if peer is not None:
            contenders["XLA"], musts["XLA"] = in_graph(peer, xla=True), 3
        yield Case(f"compiled {name}, {shape.name}", contenders, musts=musts)
