"""Sorted and unsorted segment sums."""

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
    segments: int
    zipf: bool = False
    id_type: tf.DType = tf.int64


MAIN = [
    Shape("1M x 32 into 100k", 1_000_000, 32, 100_000),
    Shape("4M x 1 into 10k", 4_000_000, 1, 10_000),
    Shape("700k x 24 into 60k", 700_000, 24, 60_000),
]
MORE = [
    Shape("2M x 1 into 500k, Zipf", 2_000_000, 1, 500_000, zipf=True),
    Shape("2M x 3 into 30k, int32", 2_000_000, 3, 30_000, id_type=tf.int32),
    Shape("1M x 7 into 200k", 1_000_000, 7, 200_000),
    Shape("800k x 24 into 300, Zipf", 800_000, 24, 300, zipf=True),
    Shape("300k x 100 into 50k, Zipf", 300_000, 100, 50_000, zipf=True),
    Shape("100k x 300 into 20k", 100_000, 300, 20_000),
]


def cases(shape):
    rng = np.random.default_rng(0)
    row = () if shape.width == 1 else (shape.width,)
    data = inputs.floats(rng, (shape.rows, *row))
    ids = tf.constant(inputs.ids(rng, shape.rows, shape.segments, shape.zipf), shape.id_type)
    sorted_ids = tf.sort(ids)
    floor = inputs.size_of(data, ids) + shape.segments * shape.width * data.dtype.size
    torch_data, torch_ids = inputs.to_torch(data), inputs.to_torch(ids)
    torch_lengths = torch.bincount(inputs.to_torch(sorted_ids))

    def stock_unsorted():
        return tf.math.unsorted_segment_sum(data, ids, shape.segments)

    yield Case(
        f"unsorted sum, {shape.name}",
        {
            "ours": in_graph(lambda: so.math.unsorted_segment_sum(data, ids, shape.segments)),
            "stock": in_graph(stock_unsorted),
            "XLA": in_graph(stock_unsorted, xla=True),
            "PyTorch": lambda: torch.zeros(shape.segments, *row).index_add_(
                0, torch_ids, torch_data
            ),
        },
        floor,
        {"stock": 10, "XLA": 1.2},
    )
    yield Case(
        f"sorted sum, {shape.name}",
        {
            "ours": in_graph(lambda: so.math.segment_sum(data, sorted_ids)),
            "stock": in_graph(lambda: tf.math.segment_sum(data, sorted_ids)),
            "PyTorch": lambda: torch.segment_reduce(torch_data, "sum", lengths=torch_lengths),
        },
        floor,
        {"stock": 2},
    )
