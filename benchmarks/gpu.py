"""Times tf_segops on a GPU beside its peers and prints a Markdown table."""

import argparse
import dataclasses
import functools
import re
import sys

import tensorflow as tf
import torch

import tf_segops as so
from benchmarks import bags, gather, segments, sparse
from benchmarks.timing import check_agreement, median_seconds

PROFILED_CALLS = 5
# Targets are milliseconds of device time on a card that copies at this rate, as an H200 does.
TARGET_RATE = 4.2e12


def bag_job(name, width, count, length, forward, weighted, **skew):
    targets = {
        "eager embedding_bag": forward,
        "eager weighted bag": weighted,
        "table gradient": 0.7,
    }
    return bags, bags.Shape(name, 4_000_000, width, count, length, **skew), targets


# A suite, a shape, and the targets of the cases whose names begin so.
JOBS = [
    bag_job("U", 128, 65_536, 40, 0.38, 0.39, zipf=False),
    bag_job("Z", 128, 65_536, 40, 0.18, 0.2, zipf=True),
    bag_job("S", 128, 65_536, 37, 0.3, 0.3, zipf=True, heavy_tailed=True),
    bag_job("N", 16, 262_144, 20, 0.11, 0.12, zipf=True),
    (
        segments,
        segments.Shape("8M x 64 into 500k", 8_000_000, 64, 500_000),
        {"unsorted sum": 0.85, "sorted sum": 0.62},
    ),
    (
        sparse,
        sparse.Shape("10M in 500k x 500k", (500_000, 500_000), 10_000_000),
        {"sparse.reduce_sum, last axis,": 0.3, "sparse.split": 0.6},
    ),
    (gather, gather.Shape("16M scalars", (8000, 8000), (16_000_000, 2), {}), {"gather_nd": 0.45}),
    (
        gather,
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
    if torch.cuda.is_available():
        torch.cuda.synchronize()


def device_seconds(run):
    """The time in kernels and copies. PyTorch's profiler sees those of the whole process."""
    if not torch.cuda.is_available():
        return float("nan")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(PROFILED_CALLS):
            finished(run)
    on_device = (e for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA)
    return sum(e.time_range.elapsed_us() for e in on_device) / 1e6 / PROFILED_CALLS or float("nan")


def format_row(case, target):
    wall = median_seconds({k: functools.partial(finished, f) for k, f in case.contenders.items()})
    device = {name: device_seconds(run) for name, run in case.contenders.items()}
    times = {name: f"{device[name] * 1e3:.3g} / {wall[name] * 1e3:.3g}" for name in wall}
    cells = [case.name, times.pop("ours"), ", ".join(f"{k} {v}" for k, v in times.items())]
    missed = target and device["ours"] * 1e3 > target
    return f"| {' | '.join(cells)} | {f'{target:.2g}' if target else ''}{' missed' * missed} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="cases whose name matches")
    parser.add_argument("--tiny", action="store_true", help="tries the benchmark, on any device")
    options = parser.parse_args()

    gpus = tf.config.list_physical_devices("GPU")
    for gpu in gpus:
        tf.config.experimental.set_memory_growth(gpu, True)  # PyTorch needs room too.
    if gpus and torch.cuda.is_available() and so.build_info()["cuda_targets"]:
        torch.set_default_device("cuda")
        card = torch.cuda.get_device_name()
    elif options.tiny:
        card = "No GPU"
    else:
        sys.exit("TensorFlow, PyTorch and tf_segops must each be built for CUDA and see a GPU")

    source = torch.ones(1 << (20 if options.tiny else 28))
    rate = 2 * source.nbytes / device_seconds(functools.partial(source.clone().copy_, source))
    print(
        f"{card}, copying at {rate / 1e12:.2f} TB/s. TensorFlow {tf.__version__}, PyTorch "
        f"{torch.__version__}.\nMilliseconds on the device / for the whole call.\n\n"
        "| Case | Ours | Peers | Target |\n|---|---|---|---|"
    )
    for suite, shape, targets in JOBS:
        for case in suite.cases(shrink(shape) if options.tiny else shape):
            if re.search(options.only, case.name) and "SciPy" not in case.contenders:
                check_agreement(case)
                target = next((ms for k, ms in targets.items() if case.name.startswith(k)), 0)
                print(format_row(case, target and target * TARGET_RATE / rate), flush=True)


if __name__ == "__main__":
    main()
