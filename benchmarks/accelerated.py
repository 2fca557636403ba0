"""Stock code with and without accelerate(). A takeover is for good, so ours runs in a child."""

import multiprocessing

import numpy as np
import tensorflow as tf

import tf_segops as so
from benchmarks import bags, inputs
from benchmarks.timing import Case, in_graph

MAIN = bags.MAIN
MORE = [shape for shape in bags.MORE if shape.dtype is tf.float32]


def stock_steps(shape):
    """SGD steps written with stock ops only. Each returns its loss."""
    rng = np.random.default_rng(0)
    ragged = shape.ragged_ids(rng)
    sparse, segment_ids = ragged.to_sparse(), ragged.value_rowids()
    weights = sparse.with_values(inputs.floats(rng, sparse.values.shape) + 1)
    table = tf.Variable(inputs.floats(rng, (shape.rows, shape.width)))
    groups = tf.constant(rng.integers(shape.bags // 16, size=shape.bags))

    def step_of(look_up):
        def step():
            with tf.GradientTape() as tape:
                pooled = tf.math.unsorted_segment_mean(look_up(), groups, shape.bags // 16)
                loss = tf.reduce_sum(tf.square(pooled))
            grad = tape.gradient(loss, table)
            table.scatter_sub(tf.IndexedSlices(1e-9 * grad.values, grad.indices))
            return loss

        return in_graph(step)

    return {
        "sparse.segment_mean": step_of(
            lambda: tf.sparse.segment_mean(table, ragged.values, segment_ids, sparse_gradient=True)
        ),
        "lookup": step_of(lambda: tf.nn.embedding_lookup_sparse(table, sparse, None)),
        "weighted lookup": step_of(lambda: tf.nn.embedding_lookup_sparse(table, sparse, weights)),
    }


def serve(shape, connection):
    so.accelerate()
    steps = stock_steps(shape)
    while name := connection.recv():
        connection.send(steps[name]().numpy())


def cases(shape):
    context = multiprocessing.get_context("spawn")
    connection, childs_end = context.Pipe()
    child = context.Process(target=serve, args=(shape, childs_end), daemon=True)
    child.start()
    for name, step in stock_steps(shape).items():

        def ours(name=name):
            connection.send(name)
            return connection.recv()

        contenders = {"ours": ours, "stock": step}
        yield Case(f"accelerated step, {name}, {shape.name}", contenders, musts={"stock": 3})
    connection.send(None)
    child.join()
