"""The parts of message passing, and the sparse and scatter drop-ins, one at a time."""

import warnings
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import torch
from torch.nn.functional import embedding_bag

import tf_segops as so
from benchmarks import inputs
from benchmarks.timing import Case, in_graph

warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")


class Shape(NamedTuple):
    nodes: int
    edges: int
    widths: tuple[int, int]
    zipf: bool


MAIN = [Shape(100_000, 1_000_000, (16, 64), zipf=False)]
MORE = [Shape(30_000, 900_000, (24, 100), zipf=True), Shape(3000, 14_000, (7, 32), zipf=False)]


def with_gradients(function, watched, upstream):
    def run():
        with tf.GradientTape() as tape:
            tape.watch(watched)
            result = function()
        return result, [tf.convert_to_tensor(x) for x in tape.gradient(result, watched, upstream)]

    return run


def as_csr(ids, others, count):
    order = np.argsort(ids, kind="stable")
    offsets = np.searchsorted(ids[order], np.arange(count + 1))
    return order, torch.from_numpy(others[order]), torch.from_numpy(offsets)


def graph_cases(rng, shape, width, pairs):
    count, label = shape.nodes, f"{len(pairs):,} edges x {width}"
    targets, sources = map(tf.constant, pairs.T)
    x, upstream = (inputs.floats(rng, (count, width)) for _ in range(2))
    weights = inputs.floats(rng, len(pairs))
    edges = so.Segments(targets, count, sources, count, weights)

    def bags(data, ids, others):
        order, rows, offsets = as_csr(ids, others, count)
        data, factors = torch.from_numpy(data.numpy()), torch.from_numpy(weights.numpy()[order])
        return lambda: embedding_bag(
            rows, data, offsets, mode="sum", per_sample_weights=factors, include_last_offset=True
        )

    forward, backward = bags(x, *pairs.T), bags(upstream, *pairs.T[::-1])
    contenders = {
        "ours": in_graph(with_gradients(lambda: so.segment_reduce(x, edges), [x], upstream)),
        "PyTorch": lambda: (forward(), backward()),
    }
    yield Case(f"prepared sum and gradient, {label}", contenders, musts={"PyTorch": 1})

    matrix = tf.SparseTensor(pairs, weights, [count, count])
    contenders = {
        name: in_graph(
            with_gradients(lambda ops=ops: ops.sparse.sparse_dense_matmul(matrix, x), [x], upstream)
        )
        for name, ops in (("ours", so), ("stock", tf))
    }
    musts = {"stock": 10} if width >= 32 else {}
    yield Case(f"sparse_dense_matmul and gradient, {label}", contenders, musts=musts)

    stock = in_graph(lambda a, i, b, j: tf.reduce_sum(tf.gather(a, i) * tf.gather(b, j), 1), True)
    contenders = {
        "ours": in_graph(lambda: so.gather_dot(x, sources, upstream, targets)),
        "XLA": lambda: stock(x, sources, upstream, targets),
    }
    yield Case(f"gather_dot, {label}", contenders, musts={"XLA": 3})

    # PyTorch's results are in the order of its matrix.
    order, columns, offsets = as_csr(*pairs.T, count)
    in_order = so.Segments(pairs[order, 0], count, pairs[order, 1], count)
    pattern = torch.sparse_csr_tensor(offsets, columns, torch.zeros(len(order)), (count, count))
    left, right = torch.from_numpy(upstream.numpy()), torch.from_numpy(x.numpy()).T
    contenders = {
        "ours": in_graph(lambda: so.gather_dot(x, in_order, upstream)),
        "PyTorch": lambda: torch.sparse.sampled_addmm(pattern, left, right, beta=0).values(),
    }
    yield Case(f"prepared gather_dot, {label}", contenders, musts={"PyTorch": 1})


def channel_cases(rng, shape, pairs):
    """The unfused peer gathers, multiplies and reduces one by one, with our fastest kernels."""
    count, width = shape.nodes, shape.widths[1]
    label = f"{len(pairs):,} edges x {width}"
    targets, sources = map(tf.constant, pairs.T)
    x, upstream = (inputs.floats(rng, (count, width)) for _ in range(2))
    weights = inputs.floats(rng, (len(pairs), width))
    jobs = {
        "a weight for each channel": (
            lambda: so.segment_reduce(x, targets, count, indices=sources, weights=weights),
            lambda rows, ops: ops.math.unsorted_segment_sum(rows * weights, targets, count),
            [x, weights],
            2,
        ),
        "gathered max": (
            lambda: so.segment_reduce(
                x, targets, count, "max", indices=sources, empty_value=x.dtype.min
            ),
            lambda rows, ops: ops.math.unsorted_segment_max(rows, targets, count),
            [x],
            3,
        ),
    }
    for name, (fused, reduce, watched, must) in jobs.items():
        contenders = {
            "ours": fused,
            "unfused": lambda f=reduce: f(so.gather_nd(x, sources[:, None]), so),
            "stock": lambda f=reduce: f(tf.gather(x, sources), tf),
        }
        contenders = {
            own: in_graph(with_gradients(run, watched, upstream)) for own, run in contenders.items()
        }
        yield Case(f"{name} and gradient, {label}", contenders, musts={"unfused": must})


def drop_in_cases(rng, shape, pairs):
    count, half = shape.nodes, len(pairs) // 2
    updates, cells = inputs.floats(rng, (half, 32)), tf.constant(pairs[:half, :1])
    shuffled = tf.SparseTensor(pairs, inputs.floats(rng, len(pairs)), [count, count])
    ordered = so.sparse.reorder(shuffled)
    jobs = {
        f"scatter_nd, {half:,} x 32": (
            lambda ops, _: ops.scatter_nd(cells, updates, [count, 32]),
            6,
        ),
        f"sparse.reorder, {len(pairs):,}": (lambda ops, _: ops.sparse.reorder(shuffled), 10),
        f"sparse.softmax, {len(pairs):,}": (lambda ops, x: ops.sparse.softmax(x), 6),
        f"sparse.concat, 2 x {len(pairs):,}": (lambda ops, x: ops.sparse.concat(1, [x, x]), 20),
    }
    for name, (job, must) in jobs.items():
        contenders = {
            own: in_graph(lambda job=job, ops=ops: job(ops, ordered))
            for own, ops in (("ours", so), ("stock", tf))
        }
        yield Case(name, contenders, musts={"stock": must})


def cases(shape):
    rng = np.random.default_rng(0)
    ends = [inputs.ids(rng, shape.edges, shape.nodes, zipf) for zipf in (False, shape.zipf)]
    pairs = rng.permutation(np.unique(np.stack(ends, 1), axis=0))
    for width in shape.widths:
        yield from graph_cases(rng, shape, width, pairs)
    yield from channel_cases(rng, shape, pairs[: len(pairs) // 2])
    yield from drop_in_cases(rng, shape, pairs)
