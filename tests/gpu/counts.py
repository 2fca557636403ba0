"""Counts what jobs cost a GPU, on the emulated one: `make gpu-counts`. Fails if over budget."""

import ctypes
import dataclasses
import gc
import re
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tests.gpu import emulate, programs

MANY_REGISTERS, SHARE_WITH_MANY = 96, 0.05
FORWARD_KERNEL = "FinishRuns<ByBounds, FloatRows<NativeFloat<float>, 4>, StoreFloats<.*Fold.0>"
FORWARD_REGISTERS, FORWARD_INSTRUCTIONS = 64, 14


class Counts(NamedTuple):
    """As in ptx/runtime.h."""

    launches: int
    memsets: int
    uploads: int
    downloads: int
    device_copies: int
    waits: int
    instructions: int


def counted(function):
    """Of its second call, since the first also traces and places constants."""
    library = ctypes.CDLL(str(programs.build("emulated_ops", "libemulated_ops.so")))
    totals = (ctypes.c_int64 * len(Counts._fields)).in_dll(library, "segops_ptx_counts")
    for _ in range(2):
        before = list(totals)
        function()
        tf.test.experimental.sync_devices()
    return Counts(*np.subtract(totals, before).tolist())


@dataclasses.dataclass
class Job:
    name: str
    budget: int  # Of launches and memsets.
    waits: int
    tables: int = 26
    rows: int = 100_000
    width: int = 16
    batch: int = 256
    length: int = 4
    layout: str = "padded"
    rule: str | None = None
    compiled: bool = False

    def ids(self, rng):
        if self.layout == "padded":
            return tf.constant(rng.integers(self.rows, size=(self.batch, self.length)))
        lengths = rng.integers(1, 2 * self.length, self.batch)
        with tf.device("CPU:0"):
            ids = tf.RaggedTensor.from_row_lengths(
                rng.integers(self.rows, size=lengths.sum()), lengths
            )
            ids = ids.to_sparse() if self.layout == "sparse" else ids
        if self.layout == "sparse":
            return tf.SparseTensor(*map(tf.identity, (ids.indices, ids.values)), ids.dense_shape)
        return tf.nest.map_structure(tf.identity, ids, expand_composites=True)

    def count(self):
        import tf_segops as so
        from tf_segops._lookup.collection import Feature, look_up_features
        from tf_segops.optimizers._updates import Rule, Update, run_updates

        # XLA compiles only for the CPU here, where the CUDA handler has the CPU's place.
        with tf.device("CPU:0" if self.compiled else "GPU:0"):
            rng = np.random.default_rng(0)
            ids = [self.ids(rng) for _ in range(self.tables)]
            tables = [tf.Variable(np.ones((self.rows, self.width), "f")) for _ in ids]
            shape = (self.rows,) if self.rule == "row_wise_adagrad" else tables[0].shape
            slots = [[tf.Variable(np.ones(shape, "f"))] if self.rule else [] for _ in ids]
            upstream = tf.constant(np.ones((self.batch, self.tables * self.width), "f"))
            rate = tf.identity(0.1)

            @tf.function(jit_compile=self.compiled, autograph=False)
            def step():
                with tf.GradientTape() as tape:
                    if self.tables == 1:
                        result = so.embedding_bag(tables[0], ids[0])
                    else:
                        features = [Feature(f"f{i}", i, "mean", x, None) for i, x in enumerate(ids)]
                        (result,) = look_up_features(tables, features, concatenate=True)
                if self.rule:
                    # Keras's own arithmetic on the rate needs kernels that this device lacks.
                    grads = tape.gradient(result, tables, upstream)
                    updates = map(Update, grads, tables, slots, range(self.tables))
                    run_updates(Rule(self.rule, ("sum",), (1e-7,)), [rate], list(updates), None)
                return result

            return counted(step)


ONE_TABLE = {"tables": 1, "rows": 4_000_000, "batch": 1024, "length": 40, "layout": "ragged"}
JOBS = [
    Job("forward bag", 3, 1, **ONE_TABLE),
    Job("forward and update", 16, 2, **ONE_TABLE, rule="adagrad"),
    Job("forward and update, XLA", 16, 2, **ONE_TABLE, rule="adagrad", compiled=True),
    Job("26 tables, forward", 4, 1),
    Job("26 tables, forward, ragged", 4, 1, layout="ragged"),
    Job("26 tables, forward, sparse", 4, 1, layout="sparse"),
    Job("26 tables, step", 24, 2, rule="adagrad"),
    Job("26 tables, step, row-wise", 24, 2, rule="row_wise_adagrad", layout="ragged"),
    Job("26 tables, step, sparse", 24, 2, rule="adagrad", layout="sparse"),
    Job("26 tables, step, XLA", 24, 2, rule="adagrad", compiled=True),
    Job("200 tables, step", 24, 2, tables=200, rows=10_000, length=2, rule="adagrad"),
]
ROWS_OF_128 = Job("", 0, 0, **ONE_TABLE | {"rows": 10_000, "width": 128, "batch": 65_536})


def resources():
    """Each kernel's most registers and bytes of stack, over the cards compiled for."""
    text = programs.build("ptx_runtime", "resources.txt").read_text()
    text = subprocess.run("c++filt", input=text, capture_output=True, text=True, check=True).stdout
    most = {}
    for name, *used in re.findall(r"Function (.*):\n\s*REG:(\d+) STACK:(\d+)", text):
        name = re.sub(r"segops::|gpu::|\(anonymous namespace\)::", "", name)
        most[name] = np.maximum(most.get(name, 0), list(map(int, used)))
    return most


def main():
    emulate.load()
    tf.get_logger().setLevel("ERROR")  # Of retracing.
    failures = []

    def within(budget, value, what):
        failures.extend([what] * bool(value > budget))
        return f"{value:.3g} (at most {budget:g})"

    print("| Job | Launches | Memsets | Both | Copies up, down | Waits |\n" + "|---" * 6 + "|")
    for job in JOBS:
        n = job.count()
        gc.collect()  # Frees its tables.
        print(
            f"| {job.name} | {n.launches} | {n.memsets} "
            f"| {within(job.budget, n.launches + n.memsets, job.name)} "
            f"| {n.uploads}, {n.downloads} | {within(job.waits, n.waits, job.name)} |"
        )

    used = resources()
    ((registers, stack),) = (own for name, own in used.items() if re.search(FORWARD_KERNEL, name))
    entries = ROWS_OF_128.ids(np.random.default_rng(0)).row_splits.numpy()[-1]
    instructions = ROWS_OF_128.count().instructions / entries
    many = sum(own[0] > MANY_REGISTERS for own in used.values())
    print(
        f"\nThe float32 forward kernel\n"
        f"  registers: {within(FORWARD_REGISTERS, registers, 'registers')}\n"
        f"  bytes spilled: {stack}\n"
        f"  instructions a row of 128, both launches: "
        f"{within(FORWARD_INSTRUCTIONS, instructions, 'instructions')}"
        f"\nOf {len(used)} kernels\n"
        f"  over {MANY_REGISTERS} registers: "
        f"{within(int(SHARE_WITH_MANY * len(used)), many, 'kernels with many registers')}\n"
        f"  with a stack: {sum(own[1] > 0 for own in used.values())}, "
        f"of at most {max(own[1] for own in used.values())} bytes"
    )
    sys.exit(f"Over budget: {', '.join(failures)}" if failures else 0)


if __name__ == "__main__":
    main()
