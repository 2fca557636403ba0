"""Timing contenders side by side, and checking that they agree."""

import dataclasses
import random
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import torch


class Pace(NamedTuple):
    rounds: int = 5
    burst_seconds: float = 0.04
    # Thread pools spin for a while after a call, which would slow the next contender.
    settle_seconds: float = 0.02


THOROUGH = Pace()


@dataclasses.dataclass
class Case:
    """The contender named "ours" is compared with the rest.

    `musts` maps a peer to the least speed-up that the project aims for. `floor_bytes` counts
    each input and output byte once. Where the peers are too inexact to compare with, `exact` gives
    the values that ours must have.
    """

    name: str
    contenders: dict[str, Callable[[], object]]
    floor_bytes: int = 0
    musts: dict[str, float] = dataclasses.field(default_factory=dict)
    tolerance: float = 1e-3
    exact: Callable[[], object] | None = None


def in_graph(function, xla=False):
    """Runs `function` as a tf.function. Large captured tensors become inputs, not constants."""
    return tf.function(function, autograph=False, jit_compile=xla)


def median_seconds(contenders, pace=THOROUGH):
    """Takes turns in short bursts, so that a noisy machine slows all alike.

    The order changes, since a contender is slowed by the threads and caches that another leaves.
    """
    samples, shuffler = {name: [] for name in contenders}, random.Random(0)
    for _ in range(pace.rounds):
        for name, run in shuffler.sample(list(contenders.items()), len(contenders)):
            time.sleep(pace.settle_seconds)
            start = time.perf_counter()
            run()
            first = time.perf_counter() - start
            if first > pace.burst_seconds:
                samples[name].append(first)
                continue
            deadline = time.perf_counter() + pace.burst_seconds
            while (start := time.perf_counter()) < deadline:
                run()
                samples[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in samples.items()}


def copy_rate():
    """Bytes read plus written per second, copying an array far larger than the caches."""
    source = torch.ones(1 << 27)
    target = source.clone()
    return 2 * source.nbytes / median_seconds({"copy": lambda: target.copy_(source)})["copy"]


def _arrays(result):
    if isinstance(result, (list, tuple)):
        return [array for item in result for array in _arrays(item)]
    if isinstance(result, tf.SparseTensor):
        return _arrays([result.indices, result.values])
    if isinstance(result, tf.IndexedSlices):
        rows, positions = np.unique(result.indices, return_inverse=True)
        values = tf.math.unsorted_segment_sum(
            tf.cast(result.values, tf.float32), positions, len(rows)
        )
        return _arrays([rows, values])
    if isinstance(result, torch.Tensor):
        if result.is_sparse:
            return _arrays([result.indices()[0], result.values()])
        return [result.detach().double().cpu().numpy()]
    return [np.asarray(result)]


def check_agreement(case):
    compared = (
        case.contenders
        if case.exact is None
        else {"ours": case.contenders["ours"], "exact": case.exact}
    )
    (first, expected), *others = ((name, _arrays(run())) for name, run in compared.items())
    for name, arrays in others:
        for got, want in zip(arrays, expected, strict=True):
            if want.dtype == object or want.dtype.kind in "iu":
                agree = np.array_equal(got, want)
            else:
                got, want = got.astype(np.float32), want.astype(np.float32)
                agree = np.abs(got - want).max() <= case.tolerance * np.abs(want).max()
            if not agree:
                raise AssertionError(f"{case.name}: {name} disagrees with {first}")
