"""Times tf_segops on a GPU beside its peers and prints a Markdown table."""

import argparse
import dataclasses
import functools
import re
import statistics
import sys

import tensorflow as tf
import torch

from benchmarks import bags, gather, gpu_steps, segments, sparse
from benchmarks.timing import check_agreement
from tf_segops._runtime.devices import may_use_a_gpu

# Targets are milliseconds of device time on a card that copies at this rate, as an H200 does.
TARGET_RATE = 4.2e12


def bag_job(name, width, count, length, forward, weighted, **skew):
    targets = {
        "eager embedding_bag": forward,
        "eager weighted bag": weighted,
        "table gradient": 0.7,
    }
    return bags.cases, bags.Shape(name, 4_000_000, width, count, length, **skew), targets


# A source of cases, a shape, and the targets of the cases whose names begin so. 0 is none.
JOBS = [
    bag_job("U", 128, 65_536, 40, 0.38, 0.39, zipf=False),
    bag_job("Z", 128, 65_536, 40, 0.18, 0.2, zipf=True),
    bag_job("S", 128, 65_536, 37, 0.3, 0.3, zipf=True, heavy_tailed=True),
    bag_job("N", 16, 262_144, 20, 0.11, 0.12, zipf=True),
    (
        segments.cases,
        segments.Shape("8M x 64 into 500k", 8_000_000, 64, 500_000),
        {"unsorted sum": 0.85, "sorted sum": 0.62},
    ),
    (gpu_steps.maxima, segments.Shape("8M x 64 into 500k", 8_000_000, 64, 500_000), {"": 0.85}),
    (gpu_steps.steps, gpu_steps.Shape(1, 4_000_000, 128, 65_536, 40), {"": 0}),
    (gpu_steps.steps, gpu_steps.Shape(26, 100_000, 64, 2048, 8), {"": 0}),
    (
        sparse.cases,
        sparse.Shape("10M in 500k x 500k", (500_000, 500_000), 10_000_000),
        {"sparse.reduce_sum, last axis,": 0.3, "sparse.split": 0.6},
    ),
    (
        gather.cases,
        gather.Shape("16M scalars", (8000, 8000), (16_000_000, 2), {}),
        {"gather_nd": 0.45},
    ),
    (
        gather.cases,
        gather.Shape("2M rows of 128", (4_000_000, 128), (2_000_000, 1), {}),
        {"gather_nd": 0.65},
    ),
]


def shrink(shape):
    """The same kind of input, with every large size cut to a thousandth."""

    def smaller(value):
        if isinstance(value, tuple):
            return tuple(map(smaller, value))
        return value // 1000 if type(value) is int and value > 1000 else value

    return dataclasses.replace(shape, **{k: smaller(v) for k, v in vars(shape).items()})


def finished(run):
    run()
    tf.test.experimental.sync_devices()
    torch.cuda.synchronize()


def call_seconds(run):
    """Between an event on the idle device, and one after the call's work."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    finished(run)
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1e3


def span_seconds(run):
    """From the start of a call's first kernel or copy to the end of its last, gaps included.

    PyTorch's profiler sees those of the whole process.
    """
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        finished(run)
    events = (e for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA)
    times = [event.time_range for event in events]
    if not times:
        sys.exit("The profiler saw nothing run on the GPU")
    return (max(time.end for time in times) - min(time.start for time in times)) / 1e6


def medians(measure, contenders, rounds):
    samples = [{name: measure(run) for name, run in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(own[name] for own in samples) for name in contenders}


def format_row(case, target):
    calls = medians(call_seconds, case.contenders, 11)
    spans = medians(span_seconds, case.contenders, 3)
    times = {name: f"{spans[name] * 1e3:.3g} / {calls[name] * 1e3:.3g}" for name in calls}
    cells = [case.name, times.pop("ours"), ", ".join(f"{k} {v}" for k, v in times.items())]
    verdict = f"{target:.2g}{' missed' * (spans['ours'] * 1e3 > target)}" if target else ""
    return f"| {' | '.join(cells)} | {verdict} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="cases whose name matches")
    parser.add_argument(
        "--tiny", action="store_true", help="small inputs; without a GPU, only checks"
    )
    options = parser.parse_args()

    gpus = tf.config.list_physical_devices("GPU")
    for gpu in gpus:
        tf.config.experimental.set_memory_growth(gpu, True)  # PyTorch needs room too.
    has_gpu = may_use_a_gpu() and torch.cuda.is_available()
    if has_gpu:
        torch.set_default_device("cuda")
        source = torch.ones(1 << 28)
        copy = {"copy": functools.partial(source.clone().copy_, source)}
        rate = 2 * source.nbytes / medians(span_seconds, copy, 5)["copy"]
        print(
            f"{torch.cuda.get_device_name()}, copying at {rate / 1e12:.2f} TB/s. TensorFlow "
            f"{tf.__version__}, PyTorch {torch.__version__}.\nMilliseconds on the device, gaps "
            "included / for the whole call.\n\n| Case | Ours | Peers | Target |\n|---|---|---|---|"
        )
    elif not options.tiny:
        sys.exit("TensorFlow, PyTorch and tf_segops must each be built for CUDA and see a GPU")

    for suite, shape, targets in JOBS:
        for case in suite(shrink(shape) if options.tiny else shape):
            target = next((ms for k, ms in targets.items() if case.name.startswith(k)), None)
            if target is not None and re.search(options.only, case.name):
                case.contenders.pop("SciPy", None)
                check_agreement(case)
                row = format_row(case, target * TARGET_RATE / rate) if has_gpu else case.name
                print(row, flush=True)


if __name__ == "__main__":
    main()
