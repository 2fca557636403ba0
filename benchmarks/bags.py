"""Embedding lookups and their gradients."""

import dataclasses

import numpy as np
import tensorflow as tf
import torch

import tf_segops as so
from benchmarks import inputs
from benchmarks.timing import Case, in_graph


@dataclasses.dataclass
class Shape:
    name: str
    rows: int
    width: int
    bags: int
    length: int
    zipf: bool
    heavy_tailed: bool = False
    dtype: tf.DType = tf.float32
    id_type: tf.DType = tf.int64

    def ragged_ids(self, rng):
        lengths = inputs.lengths(rng, self.bags, self.length, self.heavy_tailed)
        ids = tf.constant(inputs.ids(rng, lengths.sum(), self.rows, self.zipf), self.id_type)
        return tf.RaggedTensor.from_row_lengths(ids, lengths)


MAIN = [
    Shape("A", 200_000, 64, 4096, 30, zipf=True),
    Shape("B", 2_000_000, 128, 8192, 40, zipf=False),
    Shape("C", 1_000_000, 16, 16384, 10, zipf=True),
]
MORE = [
    Shape("width 1", 1_000_000, 1, 32768, 12, zipf=True),
    Shape("width 7, int32", 500_000, 7, 20000, 15, zipf=False, id_type=tf.int32),
    Shape("width 24, heavy tail", 300_000, 24, 10000, 25, zipf=True, heavy_tailed=True),
    Shape("width 100", 400_000, 100, 6000, 20, zipf=False),
    Shape("width 300, heavy tail", 100_000, 300, 2000, 50, zipf=True, heavy_tailed=True),
    Shape("width 96, bfloat16", 500_000, 96, 8000, 20, zipf=True, dtype=tf.bfloat16),
    Shape("width 48, float16", 800_000, 48, 8000, 30, zipf=False, dtype=tf.float16),
]


def cases(shape):
    rng = np.random.default_rng(0)
    ragged = shape.ragged_ids(rng)
    ids = ragged.values
    table = inputs.floats(rng, (shape.rows, shape.width), shape.dtype)
    variable = tf.Variable(table)
    weights = tf.cast(inputs.floats(rng, ids.shape) + 1, shape.dtype)
    upstream = inputs.floats(rng, (shape.bags, shape.width), shape.dtype)
    ragged_weights = ragged.with_values(weights)
    sparse = ragged.to_sparse()
    sparse_weights = sparse.with_values(weights)
    segment_ids = tf.cast(ragged.value_rowids(), shape.id_type)

    torch_table, torch_ids, torch_weights, torch_upstream = map(
        inputs.to_torch, (variable.value(), ids, weights, upstream)
    )
    torch_offsets = inputs.to_torch(tf.cast(ragged.row_starts(), shape.id_type))

    def torch_bag(mode="sum", table=torch_table, **options):
        return torch.nn.functional.embedding_bag(
            torch_ids, table, torch_offsets, mode=mode, **options
        )

    def xla_bag(scale=None):
        rows = tf.gather(table, ids)
        rows = rows if scale is None else rows * scale[:, None]
        return tf.math.unsorted_segment_sum(rows, segment_ids, shape.bags)

    def lookup_and_gradient(module, params=variable):
        with tf.GradientTape() as tape:
            tape.watch(params)
            output = module.nn.embedding_lookup_sparse(params, sparse, None, "mean")
        return output, tape.gradient(output, params, tf.cast(upstream, params.dtype))

    def sum_and_gradient(module, params=table):
        with tf.GradientTape() as tape:
            tape.watch(params)
            output = module.sparse.segment_sum(params, ids, segment_ids, sparse_gradient=True)
        return output, tape.gradient(output, params, tf.cast(upstream, params.dtype))

    trainable = torch_table.detach().requires_grad_()

    def torch_gradient():
        output = torch_bag("mean", trainable, sparse=True)
        return output, torch.autograd.grad(output, trainable, torch_upstream)[0].coalesce()

    rows_bytes = len(np.unique(ids)) * shape.width * shape.dtype.size
    floor = rows_bytes + inputs.size_of(ids, upstream)
    half = shape.dtype.size == 2

    def case(name, contenders, musts, floor_bytes=floor, exact=None):
        tolerance = 0.05 if half else 1e-3  # The peers accumulate in the half type itself.
        return Case(
            f"{name}, {shape.name}",
            contenders,
            floor_bytes,
            musts,
            tolerance,
            exact if half else None,
        )

    def in_float32(job):
        return job(tf, tf.cast(table, tf.float32))

    yield case(
        "sparse.segment_sum",
        {
            "ours": in_graph(lambda: so.sparse.segment_sum(table, ids, segment_ids)),
            "stock": in_graph(lambda: tf.sparse.segment_sum(table, ids, segment_ids)),
            "XLA": in_graph(xla_bag, xla=True),
        },
        {"stock": 5},
    )
    yield case(
        "eager embedding_bag",
        {"ours": lambda: so.embedding_bag(variable, ragged, combiner="sum"), "PyTorch": torch_bag},
        {"PyTorch": 1},
    )
    yield case(
        "weighted lookup",
        {
            "ours": in_graph(
                lambda: so.nn.embedding_lookup_sparse(variable, sparse, sparse_weights, "sum")
            ),
            "stock": in_graph(
                lambda: tf.nn.embedding_lookup_sparse(variable, sparse, sparse_weights, "sum")
            ),
            "XLA": in_graph(lambda: xla_bag(weights), xla=True),
        },
        {"stock": 10},
    )
    yield case(
        "eager weighted bag",
        {
            "ours": lambda: so.embedding_bag(variable, ragged, ragged_weights, combiner="sum"),
            "PyTorch": lambda: torch_bag(per_sample_weights=torch_weights),
        },
        {},
    )
    yield case(
        "eager max bag",
        {
            "ours": lambda: so.embedding_bag(variable, ragged, combiner="max"),
            "PyTorch": lambda: torch_bag("max"),
        },
        {"PyTorch": 10},
    )
    yield case(
        "table gradient",
        {
            "ours": in_graph(lambda: sum_and_gradient(so)[1]),
            "stock": in_graph(lambda: sum_and_gradient(tf)[1]),
        },
        {"stock": 8},
        exact=lambda: in_float32(sum_and_gradient)[1],
    )
    yield case(
        "sparse.segment_sum and gradient",
        {
            "ours": in_graph(lambda: sum_and_gradient(so)),
            "stock": in_graph(lambda: sum_and_gradient(tf)),
        },
        {"stock": 8},
        floor_bytes=2 * floor,
        exact=lambda: in_float32(sum_and_gradient),
    )
    yield case(
        "mean lookup and gradient",
        {
            "ours": in_graph(lambda: lookup_and_gradient(so)),
            "stock": in_graph(lambda: lookup_and_gradient(tf)),
            **({} if half else {"PyTorch": torch_gradient}),
        },
        {"stock": 8},
        floor_bytes=2 * floor,
        exact=lambda: in_float32(lookup_and_gradient),
    )
