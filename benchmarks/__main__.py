"""Times tf_segops beside its peers and prints a Markdown table."""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import tensorflow as tf
import torch

import tf_segops as so
from benchmarks import chart, suites
from benchmarks.suites import SUITES
from benchmarks.timing import copy_rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"of {', '.join(SUITES)}, models; all by default"
    )
    parser.add_argument("--more", action="store_true", help="other widths, types and skews")
    parser.add_argument("--only", default="", metavar="REGEX", help="cases whose name matches")
    parser.add_argument("--chart", metavar="FILE", help="also draw those of models and tables")
    options = parser.parse_args()

    rate = copy_rate()
    print(
        f"{len(os.sched_getaffinity(0))} cores, {so.build_info()['instruction_set']}, copying at "
        f"{rate / 1e9:.0f} GB/s. TensorFlow {tf.__version__}, PyTorch {torch.__version__}.\n"
        "Median milliseconds, and in brackets how many times faster ours is.\n"
    )
    columns = ["Case", "Ours", "Peers", "Floor", "Missed"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)
    results = {}
    # A process for each suite, since TensorFlow's allocator keeps the most that it ever needed.
    for name in options.suites or [*SUITES, "models"]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results |= process.submit(suites.run, name, options.more, options.only, rate).result()
    if options.chart:
        chart.draw(results, options.chart)


if __name__ == "__main__":
    main()
