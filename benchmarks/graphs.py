"""Message passing with its gradient."""

import dataclasses

import numpy as np
import tensorflow as tf

import tf_segops as so
from benchmarks import inputs
from benchmarks.timing import Case, in_graph
from examples import stock_layers


@dataclasses.dataclass
class Shape:
    name: str
    nodes: int
    edges: int
    heads: int
    head_width: int
    zipf: bool


MAIN = [Shape("100k nodes, 1M edges, 8 x 8", 100_000, 1_000_000, 8, 8, zipf=True)]
MORE = [
    Shape("20k nodes, 400k edges, 4 x 32", 20_000, 400_000, 4, 32, zipf=False),
    Shape("300k nodes, 1.5M edges, 2 x 12", 300_000, 1_500_000, 2, 12, zipf=False),
    Shape("3k nodes, 13k edges, 3 x 6", 3000, 13_000, 3, 6, zipf=True),
]


def cases(shape):
    rng = np.random.default_rng(0)
    sources, targets = (
        tf.constant(inputs.ids(rng, shape.edges, shape.nodes, shape.zipf)) for _ in range(2)
    )
    nodes, upstream = (
        inputs.floats(rng, (shape.nodes, shape.heads, shape.head_width)) for _ in range(2)
    )
    weights, logits = (
        inputs.floats(rng, shape.edges),
        inputs.floats(rng, (shape.edges, shape.heads)),
    )

    def aggregate(ops, combiner="sum", weights=None):
        return ops.segment_reduce(
            nodes, targets, shape.nodes, combiner, indices=sources, weights=weights
        )

    layers = {
        "GCN": (lambda ops: aggregate(ops, weights=weights), [nodes]),
        "GraphSAGE mean": (lambda ops: aggregate(ops, "mean"), [nodes]),
        "GAT": (
            lambda ops: aggregate(ops, weights=ops.segment_softmax(logits, targets, shape.nodes)),
            [nodes, logits],
        ),
    }
    for name, (layer, trained) in layers.items():

        def with_gradient(ops, layer=layer, trained=trained):
            with tf.GradientTape() as tape:
                tape.watch(trained)
                output = layer(ops)
            return output, list(map(tf.convert_to_tensor, tape.gradient(output, trained, upstream)))

        contenders = {
            "ours": in_graph(lambda: with_gradient(so), xla=True),
            "uncompiled": in_graph(lambda: with_gradient(so)),
            "stock": in_graph(lambda: with_gradient(stock_layers)),
            "XLA": in_graph(lambda: with_gradient(stock_layers), xla=True),
        }
        yield Case(
            f"compiled {name} and gradient, {shape.name}",
            contenders,
            musts={"XLA": 2, "uncompiled": 0.8},
        )
