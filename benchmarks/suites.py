"""Runs one suite, and prints its rows."""

import gc
import re

from benchmarks import (
    accelerated,
    bags,
    clients,
    compiled,
    features,
    gather,
    graphs,
    join,
    messages,
    models,
    networks,
    recommenders,
    rules,
    segments,
    small_calls,
    sparse,
    tables,
    training,
)
from benchmarks.timing import check_agreement, median_seconds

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
        messages,
        networks,
        clients,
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


def run(name, more, only, rate):
    """The seconds of each contender, by case."""
    if name == "models":
        return models.report(spec for spec in recommenders.MODELS if re.search(only, spec.name))
    suite, results = SUITES[name], {}
    for shape in suite.MORE if more else suite.MAIN:
        for case in suite.cases(shape):
            if re.search(only, case.name):
                check_agreement(case)
                results[case.name] = median_seconds(case.contenders)
                print(format_row(case, results[case.name], rate), flush=True)
            gc.collect()
    return results
