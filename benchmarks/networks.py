"""The layers of examples/graph.py beside PyTorch Geometric's, with the same weights."""

import warnings
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import torch

import tf_segops as so
from benchmarks import inputs
from benchmarks.timing import Case, in_graph
from examples import graph, stock_layers

warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")

CLASSES = 16


class Shape(NamedTuple):
    nodes: int
    edges: int
    width: int


MAIN = [Shape(100_000, 1_000_000, 64)]
MORE = [Shape(20_000, 400_000, 128), Shape(3000, 11_000, 32)]


def in_tensorflow(kind, ops, shape, pairs, x):
    edges = graph.prepare(kind, ops, pairs, shape.nodes)
    if kind == "gcn":
        layers = [graph.Convolution(ops, shape.width), graph.Convolution(ops, CLASSES)]
    else:
        layers = [graph.Attention(ops, shape.width // 4, 4), graph.Attention(ops, CLASSES)]

    def run():
        with tf.GradientTape() as tape:
            hidden = tf.nn.relu(layers[0](x, edges=edges))
            loss = tf.reduce_mean(tf.square(layers[1](hidden, edges=edges)))
        grads = tape.gradient(loss, [layer.trainable_weights for layer in layers])
        return loss, tf.linalg.global_norm(tf.nest.flatten(grads))

    run()
    rng = np.random.default_rng(1)
    for weight in layers[0].trainable_weights + layers[1].trainable_weights:
        weight.assign(rng.normal(size=weight.shape) / 8)
    return in_graph(run), layers


def in_pytorch(kind, edges, x, originals):
    from torch_geometric import nn

    layers = torch.nn.ModuleList()
    for original in originals:
        kernel = torch.tensor(original.dense.kernel.numpy())
        if kind == "gcn":
            layer = nn.GCNConv(*kernel.shape, normalize=False)
        else:
            layer = nn.GATConv(len(kernel), kernel.shape[2], kernel.shape[1], add_self_loops=False)
            layer.att_src.data, layer.att_dst.data = torch.tensor(original.scorers.numpy())[:, None]
        layer.lin.weight.data = kernel.flatten(1).T.contiguous()
        layer.bias.data = torch.tensor(original.bias.numpy())
        layers.append(layer)

    def run():
        loss = layers[1](layers[0](x, *edges).relu(), *edges).square().mean()
        grads = torch.autograd.grad(loss, list(layers.parameters()))
        return loss, torch.cat([grad.flatten() for grad in grads]).norm()

    return run


def cases(shape):
    rng = np.random.default_rng(0)
    pairs = np.unique(rng.integers(shape.nodes, size=(shape.edges, 2)), axis=0)
    pairs = rng.permutation(pairs[pairs[:, 0] != pairs[:, 1]])
    x = inputs.floats(rng, (shape.nodes, shape.width))
    for kind in "gcn", "gat":
        ours, layers = in_tensorflow(kind, so, shape, pairs, x)
        edges, features = (
            graph.prepare(kind, stock_layers, pairs, shape.nodes),
            torch.tensor(x.numpy()),
        )
        ends = torch.tensor(np.stack([edges.indices, edges.segment_ids]))
        forms = {"PyG": [ends]}
        if kind == "gcn":
            weights = torch.tensor(edges.weights.numpy())
            matrix = torch.sparse_coo_tensor(ends.flip(0), weights).to_sparse_csr()
            forms = {"PyG": [ends, weights], "PyG on CSR": [matrix]}
        contenders = {"ours": ours, "stock": in_tensorflow(kind, stock_layers, shape, pairs, x)[0]}
        for name, form in forms.items():
            contenders[name] = in_pytorch(kind, form, features, layers)
        label = f"{shape.nodes:,} nodes, {len(pairs):,} edges x {shape.width}"
        yield Case(f"two-layer {kind.upper()} and gradients, {label}", contenders)
