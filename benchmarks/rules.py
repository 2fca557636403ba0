"""A lookup, its gradient and each optimizer's step, beside the same with our LazyAdam."""

import numpy as np
import tensorflow as tf

import tf_segops as so
from benchmarks import inputs
from benchmarks.timing import Case, in_graph

# Rows, width, bags and their length.
MAIN = [(1_000_000, 32, 1024, 20)]
MORE = [(1_000_000, 32, 8192, 30), (300_000, 7, 4096, 5), (200_000, 100, 256, 8)]
RULES = ("RowWiseAdagrad", "Ftrl", "LazyAdamW")


def step_of(name, shape, xla):
    rows, width, bags, length = shape
    rng = np.random.default_rng(0)
    table, optimizer = (
        tf.Variable(inputs.floats(rng, (rows, width))),
        getattr(so.optimizers, name)(),
    )
    ids, upstream = (
        tf.constant(rng.integers(0, rows, (bags, length))),
        inputs.floats(rng, (bags, width)),
    )
    optimizer.build([table])

    def step(ids, upstream):
        with tf.GradientTape() as tape:
            output = so.embedding_bag(table, ids)
        optimizer.apply([tape.gradient(output, table, upstream)])
        return tf.shape(output)  # The rules' values differ. The tests check them.

    function = in_graph(step, xla)
    return lambda: function(ids, upstream)


def cases(shape):
    for xla in (False, True):
        adam = step_of("LazyAdam", shape, xla)
        for name in RULES:
            yield Case(
                "{}{} step, {} x {}, {} bags of {}".format("compiled " * xla, name, *shape),
                {"ours": step_of(name, shape, xla), "LazyAdam": adam},
                musts={"LazyAdam": 1 / 1.3},
            )
