"""Checks sizes past 2^31 elements, memory over many calls, and growth at ten times the size.

Needs 16 GB of memory. Usage: python -m benchmarks.limits
"""

import ctypes
import re
import sys
import timeit
from pathlib import Path

import numpy as np
import tensorflow as tf

import tf_segops as so
from benchmarks import inputs
from tests.cases import CASES, IDS, X, with_gradient

PAST = 2**31 + 1024


def marked(shape, dtype):
    """Zeros, with a last row of ones."""
    return tf.pad(tf.ones([1, *shape[1:]], dtype), [[shape[0] - 1, 0]] + [[0, 0]] * len(shape[1:]))


def many_entries():
    data, ids = marked([PAST], tf.int8), marked([PAST], tf.int16)
    unordered = so.math.unsorted_segment_sum(data, 1 - ids, 2)
    return [*so.math.segment_sum(data, ids).numpy(), *unordered.numpy()] == [0, 1, 1, 0]


def large_table():
    rows = PAST // 64
    table, optimizer = tf.Variable(marked([rows, 64], tf.bfloat16)), so.optimizers.SGD(1.0)
    with tf.GradientTape() as tape:
        before = so.embedding_bag(table, [[0, rows - 1]], combiner="sum")
    optimizer.apply([tape.gradient(before, table)], [table])
    after = so.gather_nd(table, [[rows - 1, 63], [0, 63]])
    return [before[0, 63].numpy(), *after.numpy()] == [1, 0, -1]


def large_outputs():
    cells = tf.SparseTensor([[PAST - 1, 0], [PAST - 1, 1]], np.int8([3, 4]), [PAST, 2])
    rows = np.arange(PAST // 1024) // (PAST // 1024 - 1)
    return [
        so.sparse.reduce_sum(cells, 1).numpy()[-1],
        so.math.unsorted_segment_sum(np.int8([5]), [PAST - 1], PAST).numpy()[-1],
        so.gather_nd(marked([2, 1024], tf.int8), rows[:, None]).numpy()[-1, -1],
        so.sparse.split(cells, 2, 0)[1].indices.numpy()[0, 0],
    ] == [7, 5, 1, PAST // 2 - 1]


def long_join():
    words = tf.constant([b"a" * 2**20] * 2049 + [b"z"])
    joined = so.strings.unsorted_segment_join(words, [0] * 2050, 1).numpy()[0]
    return len(joined) == 2049 * 2**20 + 1 and joined.endswith(b"az")


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def memory_over_calls():
    functions = [with_gradient(case) for case in CASES.values()]
    functions += [tf.function(f, jit_compile=xla) for f in functions for xla in (False, True)]
    for calls in (10_000, 100_000):
        for call in range(calls):
            functions[call % len(functions)](X, IDS)
        print(f"{megabytes('VmRSS'):.0f} MB resident after {calls:,} more calls with gradients")


def jobs(count):
    rng = np.random.default_rng(0)
    ids, segments = (
        tf.constant(inputs.ids(rng, count, count // 10, zipf)) for zipf in (True, False)
    )
    table, data = inputs.floats(rng, (count // 10, 32)), inputs.floats(rng, (count, 8))
    cells = tf.SparseTensor(tf.stack([ids, segments], 1), data[:, 0], [count // 10] * 2)
    words = tf.strings.as_string(ids)

    def lookup_and_gradient():
        with tf.GradientTape() as tape:
            tape.watch(table)
            bags = so.embedding_bag(table, tf.reshape(ids, [-1, 20]))
        return tape.gradient(bags, table)

    return {
        "lookup and gradient": lookup_and_gradient,
        "unsorted sum": lambda: so.math.unsorted_segment_sum(data, segments, count // 10),
        "softmax": lambda: so.segment_softmax(data, segments, count // 10),
        "sparse reduce": lambda: so.sparse.reduce_sum(cells, 0, output_is_sparse=True),
        "split": lambda: so.sparse.split(cells, 8, 1),
        "join": lambda: so.strings.unsorted_segment_join(words, segments, count // 10),
        "gather_nd": lambda: so.gather_nd(table, ids[:, None]),
    }


def growth():
    for count in (2_000_000, 20_000_000):
        for name, job in jobs(count).items():
            job()
            ctypes.CDLL(None).malloc_trim(0)
            Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
            before, seconds = megabytes("VmRSS"), min(timeit.repeat(job, number=1, repeat=3))
            peak = megabytes("VmHWM") - before
            print(f"{name}, {count:,} ids: {seconds * 1e3:.0f} ms, {peak:.0f} MB more at the peak")


def main():
    for check in many_entries, large_table, large_outputs, long_join:
        if not check():
            sys.exit(f"{check.__name__}: wrong")
        print(f"{check.__name__}: right", flush=True)
    memory_over_calls()
    growth()


if __name__ == "__main__":
    main()
