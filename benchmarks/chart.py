"""The README's chart."""

import re
import statistics

import matplotlib.pyplot as plt


def draw(results, path):
    """`results` maps each case's name to the seconds of its contenders."""
    ratios = {}
    for name, seconds in results.items():
        if "best stock" in seconds:
            ratios[f"{name}, over the best stock code"] = [seconds["best stock"] / seconds["ours"]]
        elif match := re.match(r"(\w+) step, \d+ tables", name):
            label = f"{match[1]} on many tables, over FBGEMM"
            ratios.setdefault(label, []).append(seconds["FBGEMM"] / seconds["ours"])
    plt.rcParams.update({"svg.fonttype": "none", "font.family": "sans-serif", "font.size": 9})
    figure, axes = plt.subplots(figsize=(8, 0.3 * len(ratios) + 0.9), layout="constrained")
    for row, values in enumerate(ratios.values()):
        axes.barh(row, statistics.geometric_mean(values) - 1, 0.6, left=1, color="#9cc3e6")
        axes.plot(values, [row] * len(values), ".", color="#1f4e79")
    ticks = [1, 2, 3, 4, 5]
    axes.set(
        xlabel="Times faster: each case, and their geometric mean",
    )
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.invert_yaxis()
    axes.set_xlim(left=1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)
