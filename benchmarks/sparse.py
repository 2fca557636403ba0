"""Sparse reductions and the sparse split."""

import dataclasses
import functools

import numpy as np
import scipy.sparse
import tensorflow as tf

import tf_segops as so
from benchmarks import inputs
from benchmarks.timing import Case, in_graph


@dataclasses.dataclass
class Shape:
    name: str
    dense_shape: tuple[int, ...]
    entries: int
    parts: int = 8
    zipf: bool = False


MAIN = [Shape("1M in 50k x 50k", (50_000, 50_000), 1_000_000)]
MORE = [
    Shape("700k in 400 x 600 x 900", (400, 600, 900), 700_000, parts=5),
    Shape("600k in 4k x 1M, Zipf", (4096, 1_000_000), 600_000, parts=3, zipf=True),
    Shape("2M in 300 x 500 x 700", (300, 500, 700), 2_000_000, parts=100),
]


def cases(shape):
    rng = np.random.default_rng(0)
    columns = [inputs.ids(rng, shape.entries, size, shape.zipf) for size in shape.dense_shape]
    indices = np.stack(columns, 1)[np.lexsort(columns[::-1])]
    x = tf.SparseTensor(indices, inputs.floats(rng, shape.entries), shape.dense_shape)
    floor = inputs.size_of(x.indices, x.values)

    def both(call):
        return {
            "ours": in_graph(lambda: call(so.sparse)),
            "stock": in_graph(lambda: call(tf.sparse)),
        }

    for label, axis, ratio in (("last", -1, 12), ("first", 0, 50)):
        name = f"sparse.reduce_sum, {label} axis, {shape.name}"
        yield Case(
            name,
            both(lambda module, axis=axis: module.reduce_sum(x, axis)),
            floor,
            {"stock": ratio},
        )
        if len(shape.dense_shape) == 2:
            matrix = scipy.sparse.coo_array(
                (x.values.numpy(), tuple(indices.T.copy())), shape.dense_shape
            )
            contenders = {
                "ours": functools.partial(so.sparse.reduce_sum, x, axis),
                "SciPy": functools.partial(matrix.sum, axis),
            }
            yield Case(f"eager {name}", contenders, floor, {"SciPy": 2})
    yield Case(
        f"sparse.reduce_sum, first axis to sparse, {shape.name}",
        both(lambda module: module.reduce_sum(x, 0, output_is_sparse=True)),
        floor,
        {"stock": 8},
    )
    for label, axis in (("first", 0), ("last", -1)):
        yield Case(
            f"sparse.split, {label} axis in {shape.parts}, {shape.name}",
            both(lambda module, axis=axis: module.split(x, shape.parts, axis)),
            2 * floor,
            {"stock": 3},
        )
