"""The README's chart."""

import re
import statistics

import matplotlib.pyplot as plt

# A label, and the cases that it stands for.
BARS = {
    "sparse.segment_sum": "sparse.segment_sum,",
    "Weighted lookup": "weighted lookup,",
    "Table gradient": "table gradient,",
    "Unsorted segment sum": "unsorted sum,",
    "Sorted segment sum": "sorted sum,",
    "sparse.reduce_sum": "sparse.reduce_sum,",
    "sparse.split": "sparse.split,",
    "String join": "join,",
    "gather_nd": "gather_nd,",
    "Keras Adagrad step": "Keras Adagrad step,",
    "Message passing and gradient": "compiled (GCN|GraphSAGE|GAT)",
    "Stock code after accelerate()": "accelerated step,",
}


def draw(results, path):
    """`results` maps each case's name to the seconds of its contenders."""
    ratios = {
        label: [s["stock"] / s["ours"] for name, s in results.items() if re.match(pattern, name)]
        for label, pattern in BARS.items()
    }
    ratios = {label: values for label, values in ratios.items() if values}
    plt.rcParams.update({"svg.fonttype": "none", "font.family": "sans-serif", "font.size": 9})
    figure, axes = plt.subplots(figsize=(7, 0.3 * len(ratios) + 0.9), layout="constrained")
    for row, values in enumerate(ratios.values()):
        axes.barh(row, statistics.geometric_mean(values) - 1, 0.6, left=1, color="#9cc3e6")
        axes.plot(values, [row] * len(values), ".", color="#1f4e79")
    ticks = [1, 2, 5, 10, 20, 50, 100, 200]
    axes.set(
        xscale="log",
        xlabel="Times faster than stock TensorFlow: each case, and their geometric mean",
    )
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.invert_yaxis()
    axes.set_xlim(left=1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)
