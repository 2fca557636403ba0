"""Times tf_segops beside its peers and prints a Markdown table."""

import argparse
import os
import re

import tensorflow as tf
import torch

import tf_segops as so
from benchmarks import (
    accelerated,
    bags,
    chart,
    compiled,
    features,
    gather,
    graphs,
    join,
    models,
    recommenders,
    rules,
    segments,
    small_calls,
    sparse,
    tables,
    training,
)
from benchmarks.timing import check_agreement, copy_rate, median_seconds

SUITES = {
    suite.__name__.rpartition(".")[2]: suite
    for suite in (
        bags,
        segments,
        sparse,
        join,
        gather,
        small_calls,
        compiled,
        accelerated,
        training,
        rules,
        tables,
        features,
        graphs,
    )
}


def format_row(case, seconds, rate):
    ours = seconds["ours"]
    peers = [
        f"{peer} {time * 1e3:.3g} ({time / ours:.2f}x)"
        for peer, time in seconds.items()
        if peer != "ours"
    ]
    floor = f"{case.floor_bytes / ours / rate:.0%}" if case.floor_bytes else ""
    cells = [case.name, f"{ours * 1e3:.3g}", ", ".join(peers), floor]
    missed = [
        f"{ratio:.2g}x {peer}" for peer, ratio in case.musts.items() if seconds[peer] / ours < ratio
    ]
    return f"| {' | '.join(cells)} | {', '.join(missed)} |"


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
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    results = {}
    for suite in (SUITES[name] for name in options.suites or SUITES if name != "models"):
        for shape in suite.MORE if options.more else suite.MAIN:
            for case in suite.cases(shape):
                if re.search(options.only, case.name):
                    check_agreement(case)
                    results[case.name] = median_seconds(case.contenders)
                    print(format_row(case, results[case.name], rate), flush=True)
    if "models" in (options.suites or ["models"]):
        results |= models.report(x for x in recommenders.MODELS if re.search(options.only, x.name))
    if options.chart:
        chart.draw(results, options.chart)


if __name__ == "__main__":
    main()
