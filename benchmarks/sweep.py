"""Times random cells beside their peers, and lists them worst first.

It fails if one of our calls raises or is wrong, or if a long one is slower than its fastest peer.
Set TF_SEGOPS_ISA to sweep another instruction set.
"""

import argparse
import contextlib
import re
import statistics
import sys
from typing import NamedTuple

import numpy as np
import tensorflow as tf

import tf_segops as so
from benchmarks import timing
from benchmarks.cells import Arrays, Cell
from benchmarks.function_jobs import function_job, values_of
from benchmarks.keras_jobs import BagLayerJob, OptimizerJob, segment_layer_job

REFUSALS = (tf.errors.OpError, TypeError, ValueError, LookupError)
# The exit condition: no cell that takes this long is over 5% slower than its fastest peer.
LONG_SECONDS, SLOWEST = 0.5e-3, 1 / 1.05
CHECKS_SECONDS = 25e-6  # What a compiled call may spend on its checks.
PACE = timing.Pace(12, 0.006, 0.003)


class Result(NamedTuple):
    over_peer: float
    over_stock: float
    peer: str
    seconds: float
    name: str
    is_missed: bool


def job_of(cell, rng):
    arrays = Arrays(cell, rng)
    if cell.function == "layers.SegmentReduce":
        return segment_layer_job(cell, arrays)
    kinds = {"layers": BagLayerJob, "optimizers": OptimizerJob}
    return kinds.get(cell.function.split(".")[0], function_job)(cell, arrays)


def _runner(cell, job, module, xla):
    run = job.step(cell, module)
    run = run if cell.interface == "eager" else timing.in_graph(run, xla)
    run()
    return run


def _stock_runner(cell, job, xla):
    """None if stock cannot run the cell."""
    with contextlib.suppress(*REFUSALS):
        return _runner(cell, job, tf, xla)


def contenders_of(cell, job):
    """Empty if stock cannot run the cell. Stock under XLA is a peer of any graph cell."""
    is_eager, is_compiled = cell.interface == "eager", cell.interface == "XLA"
    stock = _stock_runner(cell, job, False)
    compiled = stock and not is_eager and _stock_runner(cell, job, True)
    if not stock:
        return {}
    try:
        ours = _runner(cell, job, so, is_compiled)
    except REFUSALS:
        if is_compiled and not compiled:
            return {}
        raise
    contenders = {"ours": ours, "stock": stock}
    if is_eager and not cell.backward and cell.dtype.is_floating and job.torch_call:
        contenders["PyTorch"] = job.torch_call
    if compiled:
        contenders |= {"stock": compiled, "uncompiled": stock} if is_compiled else {"XLA": compiled}
    return contenders


def check_values(cell, job):
    """Against stock in float64, since its narrower sums are too inexact to compare with."""
    wide = tf.cast(job.data, tf.float64) if cell.dtype.is_floating else job.data

    def result_of(module, data):
        parts = values_of(job.result(module, data))
        if not cell.dtype.is_floating:
            return parts
        # Gaps hold the extremes of a type, and long sums may overflow float16.
        wide_parts = (tf.cast(part, tf.float64) for part in parts)
        return [tf.math.asinh(tf.clip_by_value(part, -6e4, 6e4)) for part in wide_parts]

    contenders = {"ours": lambda: result_of(so, job.data), "exact": lambda: result_of(tf, wide)}
    tolerance = 1e-2 if cell.dtype.size == 2 else 1e-4
    timing.check_agreement(timing.Case(str(cell), contenders, tolerance=tolerance))


def measure(cell, contenders):
    seconds = timing.median_seconds(contenders, PACE)
    ours = seconds.pop("ours")
    peer = min(seconds, key=seconds.get)
    allowed = seconds[peer] / SLOWEST + CHECKS_SECONDS * (cell.interface == "XLA")
    is_missed = ours > max(allowed, LONG_SECONDS)
    return Result(seconds[peer] / ours, seconds["stock"] / ours, peer, ours, str(cell), is_missed)


def summarise(label, results):
    if results:
        stock = [result.over_stock for result in results]
        print(
            f"| {label} | {len(results)} | {sum(ratio < 1 for ratio in stock)} "
            f"| {sum(ratio < 0.95 for ratio in stock)} | {statistics.geometric_mean(stock):.2f}x "
            f"| {statistics.geometric_mean(result.over_peer for result in results):.2f}x |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--elements", type=int, default=0, help="the fewest in a cell's data")
    parser.add_argument("--only", default="", metavar="REGEX", help="cells whose name matches")
    options = parser.parse_args()
    tf.get_logger().setLevel("ERROR")

    results, errors = [], []
    for number in range(options.cells):
        rng = np.random.default_rng([options.seed, number])
        cell = Cell.draw(rng, options.elements)
        if not re.search(options.only, str(cell)):
            continue
        job = job_of(cell, rng)
        try:
            if contenders := contenders_of(cell, job):
                check_values(cell, job)
                results.append(measure(cell, contenders))
        except (*REFUSALS, AssertionError) as error:
            errors.append(f"{cell}: {type(error).__name__}: {' '.join(str(error).split())[-300:]}")

    print("| Cell | Ours, ms | Stock | Fastest peer |\n|---|---|---|---|")
    for best, stock, peer, ours, name, _ in sorted(results):
        print(f"| {name} | {ours * 1e3:.3g} | {stock:.2f}x | {peer} {best:.2f}x |")
    print(
        "\n| Cells | Count | Slower than stock | By over 5% | Over stock | Over the fastest peer |"
    )
    print("|---|---|---|---|---|---|")
    summarise("All", results)
    summarise(
        "Over 1 ms for the fastest peer", [r for r in results if r.over_peer * r.seconds > 1e-3]
    )
    for interface in "eager", "tf.function", "XLA", "Keras":
        summarise(interface, [result for result in results if f", {interface}, " in result.name])
    misses = [f"{r.name}: {r.over_peer:.2f}x {r.peer}" for r in sorted(results) if r.is_missed]
    for label, cells in ("failed", errors), ("missed the target", misses):
        print(f"\n{len(cells)} cells {label}", *cells, sep="\n- ")
    sys.exit(bool(errors or misses))


if __name__ == "__main__":
    main()
