"""Times random cells beside their peers, and lists them worst first.

Set TF_SEGOPS_ISA to sweep another instruction set.
"""

import argparse
import contextlib
import re
import statistics
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

import tf_segops as so
from benchmarks import timing
from benchmarks.cells import Cell, job_of

REFUSALS = (tf.errors.OpError, TypeError, ValueError, LookupError)
# A cell this close to stock is timed again, for longer, and that result stands.
CLOSE = 1.15


class Result(NamedTuple):
    over_peer: float
    over_stock: float
    peer: str
    seconds: float
    name: str


class JobModel(keras.Model):
    """The job's data is the model's one weight."""

    def __init__(self, job, module):
        super().__init__(dtype=job.data.dtype.name)
        self.data = self.add_weight(job.data.shape, lambda shape, dtype: tf.identity(job.data))
        self.run = lambda: job.call(module, self.data.value)

    def call(self, _):
        return self.run()

    def compute_loss(self, x, y, y_pred, sample_weight, training=True):
        return tf.add_n([tf.reduce_sum(part) for part in _values(y_pred)])


def _values(result):
    return [x.values if isinstance(x, tf.SparseTensor) else x for x in tf.nest.flatten(result)]


def _keras_step(cell, job, module, xla):
    """The function that `predict` or `fit` calls for a batch."""
    model, batch = JobModel(job, module), tf.zeros([1])
    model(batch)
    if not cell.backward:
        return timing.in_graph(lambda: model.predict_step(batch), xla)
    model.compile((so if module is so else keras).optimizers.SGD(1e-9))
    return timing.in_graph(lambda: model.train_step(batch), xla)


def _with_gradient(cell, job, module):
    upstream = list(map(tf.ones_like, _values(job.call(so, job.data))))

    def run():
        with tf.GradientTape() as tape:
            tape.watch(job.data)
            result = job.call(module, job.data)
        grad = tape.gradient(_values(result), job.data, upstream)
        if grad is None:
            raise LookupError("no gradient")
        # Stock leaves a gather's repeated rows to be summed later, so both are made dense.
        gathers = cell.function in ("gather_nd", "segment_reduce")
        return result, tf.convert_to_tensor(grad) if gathers else grad

    return run


def _runner(cell, job, module, xla):
    """None if the module cannot run the cell."""
    with contextlib.suppress(*REFUSALS):
        if cell.interface == "Keras":
            run = _keras_step(cell, job, module, xla)
        else:
            run = (
                _with_gradient(cell, job, module)
                if cell.backward
                else lambda: job.call(module, job.data)
            )
            run = run if cell.interface == "eager" else timing.in_graph(run, xla)
        run()
        return run


def contenders_of(cell, job):
    """Empty if stock or we cannot run the cell. Stock under XLA is a peer of any graph cell."""
    is_eager, is_compiled = cell.interface == "eager", cell.interface == "XLA"
    ours = _runner(cell, job, so, is_compiled)
    stock = ours and _runner(cell, job, tf, False)
    if not stock:
        return {}
    contenders = {"ours": ours, "stock": stock}
    if is_eager and not cell.backward and cell.dtype.is_floating and job.torch_call:
        contenders["PyTorch"] = job.torch_call
    if compiled := not is_eager and _runner(cell, job, tf, True):
        contenders |= {"stock": compiled, "uncompiled": stock} if is_compiled else {"XLA": compiled}
    return contenders


def check_values(cell, job):
    """Against stock in float64, since its narrower sums are too inexact to compare with."""
    wide = tf.cast(job.data, tf.float64) if cell.dtype.is_floating else job.data

    def result_of(module, data):
        parts = _values(job.call(module, data))
        if not cell.dtype.is_floating:
            return parts
        # Gaps hold the extremes of a type, and long sums may overflow float16.
        wide_parts = (tf.cast(part, tf.float64) for part in parts)
        return [tf.math.asinh(tf.clip_by_value(part, -6e4, 6e4)) for part in wide_parts]

    contenders = {"ours": lambda: result_of(so, job.data), "exact": lambda: result_of(tf, wide)}
    tolerance = 1e-2 if cell.dtype.size == 2 else 1e-4
    timing.check_agreement(timing.Case(str(cell), contenders, tolerance=tolerance))


def measure(cell, contenders):
    seconds = timing.median_seconds(contenders, timing.Pace(3, 0.015, 0.005))
    if seconds["stock"] < CLOSE * seconds["ours"]:
        seconds = timing.median_seconds(contenders, timing.Pace(30, 0.004, 0.001))
    ours = seconds.pop("ours")
    peer = min(seconds, key=seconds.get)
    return Result(seconds[peer] / ours, seconds["stock"] / ours, peer, ours, str(cell))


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

    results = []
    for number in range(options.cells):
        rng = np.random.default_rng([options.seed, number])
        cell = Cell.draw(rng, options.elements)
        if not re.search(options.only, str(cell)):
            continue
        job = job_of(cell, rng)
        if contenders := contenders_of(cell, job):
            check_values(cell, job)
            results.append(measure(cell, contenders))

    print("| Cell | Ours, ms | Stock | Fastest peer |\n|---|---|---|---|")
    for best, stock, peer, ours, name in sorted(results):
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


if __name__ == "__main__":
    main()
