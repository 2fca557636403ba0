"""Times random cells of function x pass x interface x dtype x width x size x skew, worst first.

Set TF_SEGOPS_ISA to sweep another instruction set.
"""

import argparse
import contextlib
import dataclasses
import functools
import math
import re
import statistics

import numpy as np
import tensorflow as tf
import torch

import tf_segops as so
from benchmarks import inputs, timing
from examples import stock_layers

FOLDS = ("sum", "mean", "max", "min", "prod")
FUNCTIONS = [
    *(f"math.segment_{fold}" for fold in FOLDS),
    *(f"math.unsorted_segment_{fold}" for fold in (*FOLDS, "sqrt_n")),
    *(f"sparse.segment_{fold}" for fold in ("sum", "mean", "sqrt_n")),
    *("nn.embedding_lookup_sparse", "nn.safe_embedding_lookup_sparse", "embedding_bag"),
    *("segment_reduce", "segment_softmax", "gather_nd", "strings.unsorted_segment_join"),
    *("sparse.reduce_sum", "sparse.reduce_max", "sparse.split"),
]
DTYPES = [tf.float32] * 3 + [tf.float64, tf.float16, tf.bfloat16, tf.int32]
MOST_ELEMENTS = 20_000_000


@dataclasses.dataclass
class Cell:
    function: str
    backward: bool
    interface: str
    dtype: tf.DType
    width: int
    count: int
    length: int
    skewed: bool

    def __str__(self):
        return (
            f"{self.function}{' with gradient' * self.backward}, {self.interface}, "
            f"{self.dtype.name}, {self.count:,} x {self.width} in segments of {self.length}"
            f"{', skewed' * self.skewed}"
        )


def random_cell(rng):
    function, dtype = str(rng.choice(FUNCTIONS)), DTYPES[rng.integers(len(DTYPES))]
    is_scalar = re.search("sparse.reduce|split|join", function)
    width = 1 if is_scalar else round(1024 ** rng.random())
    most = min(10_000_000, MOST_ELEMENTS // width) // (10 if "join" in function else 1)
    return Cell(
        function,
        bool(rng.integers(2)) and dtype.is_floating and "join" not in function,
        str(rng.choice(["eager", "tf.function", "XLA"])),
        dtype,
        width,
        round(10 * (most / 10) ** rng.random()),
        round(2 * 50 ** rng.random()),
        bool(rng.integers(2)),
    )


def calls_of(cell, rng):
    """The tensor to differentiate by, a call of a module like `tf`, and maybe one of PyTorch."""
    name, size = cell.function, max(cell.count // cell.length, 2)
    ids = tf.constant(inputs.ids(rng, cell.count, size, cell.skewed))
    ordered, picks = tf.sort(ids), tf.constant(inputs.ids(rng, cell.count, cell.count, cell.skewed))
    data = tf.cast(inputs.floats(rng, (cell.count, cell.width)) / 10 + 1.1, cell.dtype)
    weights = tf.cast(inputs.floats(rng, cell.count) + 1, cell.dtype)
    bags = tf.RaggedTensor.from_value_rowids(picks, ordered)

    def calling(*arguments, **options):
        return lambda module: functools.reduce(getattr, name.split("."), module)(
            *arguments, **options
        )

    def own(module):
        return module if module is so else stock_layers

    if "sparse.reduce" in name or name == "sparse.split":
        values = data[:, 0]
        matrix = tf.SparseTensor(tf.stack([ordered, picks], 1), values, [size, cell.count])
        axis = int(rng.integers(2))
        return values, calling(matrix, *([2] if name == "sparse.split" else []), axis), None
    if "join" in name:
        return None, calling(tf.strings.as_string(picks), ids, size, " "), None
    if name == "gather_nd":
        return data, calling(data, picks[:, None]), None
    if name == "segment_softmax":
        return data, lambda module: own(module).segment_softmax(data, ids, size), None
    if name == "segment_reduce":
        options = {"indices": picks, "weights": weights}
        return data, lambda module: own(module).segment_reduce(data, ids, size, **options), None
    if name.startswith("nn"):
        return data, calling(data, bags.to_sparse(), None), None
    if name.startswith("sparse"):
        return data, calling(data, picks, ordered, size), None

    if name == "embedding_bag":
        arguments = list(map(inputs.to_torch, (picks, data, bags.row_starts())))
        return (
            data,
            lambda m: (
                so.embedding_bag(data, bags)
                if m is so
                else tf.nn.embedding_lookup_sparse(data, bags, None)
            ),
            lambda: torch.nn.functional.embedding_bag(*arguments),
        )
    arguments = list(map(inputs.to_torch, (ids if "unsorted" in name else ordered, data)))
    zeros = functools.partial(torch.zeros, size, cell.width, dtype=arguments[1].dtype)
    return (
        data,
        calling(data, ids, size) if "unsorted" in name else calling(data, ordered),
        (lambda: zeros().index_add_(0, *arguments)) if name.endswith("sum") else None,
    )


def contenders_of(cell, rng):
    """Empty if stock or we cannot run the cell. A peer under XLA counts for any graph cell."""
    source, call, torch_call = calls_of(cell, rng)

    def job(module):
        if not cell.backward:
            return call(module)
        with tf.GradientTape() as tape:
            tape.watch(source)
            result = call(module)
        grad = tape.gradient(result, source, upstream)
        # Stock leaves a gather's repeated rows to be summed later, so both are made dense.
        return result, tf.convert_to_tensor(grad) if cell.function == "gather_nd" else grad

    def runner(module, interface):
        run = functools.partial(job, module)
        run = run if interface == "eager" else timing.in_graph(run, interface == "XLA")
        with contextlib.suppress(tf.errors.OpError, TypeError, ValueError, LookupError):
            run()
            return run

    try:
        upstream = tf.ones_like(call(so)) if cell.backward else None
    except (tf.errors.OpError, TypeError, ValueError):
        return {}
    is_eager = cell.interface == "eager"
    contenders = {
        "ours": runner(so, cell.interface),
        "stock": runner(tf, "eager" if is_eager else "tf.function"),
        "XLA": None if is_eager else runner(tf, "XLA"),
        "PyTorch": torch_call
        if is_eager and not cell.backward and cell.dtype.is_floating
        else None,
    }
    if None in (contenders["ours"], contenders["stock"]):
        return {}
    if cell.interface == "XLA" and contenders["XLA"] is not None:
        contenders["uncompiled stock"] = contenders["stock"]
        contenders["stock"] = contenders.pop("XLA")
    return {name: run for name, run in contenders.items() if run is not None}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", metavar="REGEX", help="cells whose name matches")
    options = parser.parse_args()
    tf.get_logger().setLevel("ERROR")
    timing.ROUNDS, timing.BURST_SECONDS, timing.SETTLE_SECONDS = 3, 0.015, 0.005

    results = []
    for number in range(options.cells):
        rng = np.random.default_rng([options.seed, number])
        cell = random_cell(rng)
        if re.search(options.only, str(cell)) and (contenders := contenders_of(cell, rng)):
            seconds = timing.median_seconds(contenders)
            ours = seconds.pop("ours")
            peer = min(seconds, key=seconds.get)
            results.append((seconds[peer] / ours, seconds["stock"] / ours, peer, ours, str(cell)))

    print("| Cell | Ours, ms | Stock | Fastest peer |\n|---|---|---|---|")
    for best, stock, peer, ours, name in sorted(results):
        print(f"| {name} | {ours * 1e3:.3g} | {stock:.2f}x | {peer} {best:.2f}x |")
    for label, least in ("All", 0), ("Over 1 ms for the fastest peer", 1e-3):
        chosen = [result for result in results if result[0] * result[3] > least] or [
            (math.nan,) * 2
        ]
        best, stock = (statistics.geometric_mean(r[column] for r in chosen) for column in (0, 1))
        print(
            f"\n{label}: {len(chosen)} cells, {sum(r[1] < 1 for r in chosen)} slower than stock. "
            f"Geometric mean {stock:.2f}x stock, {best:.2f}x the fastest peer."
        )


if __name__ == "__main__":
    main()
