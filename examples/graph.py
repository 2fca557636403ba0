"""Trains a GCN or a GAT to classify the nodes of a graph.

The graph is an .npz file with `features` (nodes x features), `labels`, `edges` (source and target,
in both directions) and the node numbers `train`, `validation` and `test`.
"""

import argparse
import statistics
import time

import keras
import numpy as np
import tensorflow as tf

import tf_segops as so
from examples import stock_layers


class Convolution(keras.layers.Layer):
    def __init__(self, ops, width):
        super().__init__()
        self.ops, self.dense = ops, keras.layers.Dense(width, use_bias=False)
        self.bias = self.add_weight((width,), "zeros")

    def call(self, nodes, edges):
        return self.ops.segment_reduce(self.dense(nodes), edges) + self.bias


class Attention(keras.layers.Layer):
    def __init__(self, ops, width, heads=1):
        super().__init__()
        self.ops, self.dropout = ops, keras.layers.Dropout(0.6)
        self.dense = keras.layers.EinsumDense("nf,fhw->nhw", (heads, width))
        self.scorers = self.add_weight((2, heads, width), "glorot_uniform")
        self.bias = self.add_weight((heads * width,), "zeros")

    def call(self, nodes, edges, training=False):
        nodes = self.dense(nodes)
        # As one product with a block-diagonal matrix, since an einsum would transpose the nodes.
        heads, flat = nodes.shape[1], tf.reshape(nodes, [nodes.shape[0], -1])
        blocks = self.scorers[..., None] * tf.eye(heads)[:, None]
        sending, receiving = tf.unstack(flat @ tf.reshape(blocks, [2, -1, heads]))
        logits = self.ops.gather_nd(sending, edges.indices[:, None])
        logits += self.ops.gather_nd(receiving, edges.segment_ids[:, None])
        weights = self.ops.segment_softmax(tf.nn.leaky_relu(logits), edges)
        sums = self.ops.segment_reduce(
            nodes, edges, weights=self.dropout(weights, training=training)
        )
        return tf.reshape(sums, [nodes.shape[0], -1]) + self.bias


def prepare(kind, ops, pairs, count):
    """Adds a loop to each node, and sorts the edges once for every layer and step."""
    sources, targets = (np.concatenate([ends, np.arange(count)]) for ends in pairs.T)
    scales = np.float32(np.bincount(targets) ** -0.5)
    weights = tf.constant(scales[sources] * scales[targets]) if kind == "gcn" else None
    return ops.Segments(tf.constant(targets), count, tf.constant(sources), count, weights)


def train(kind, ops, graph, epochs, seed):
    """Returns the time of a step, and the test accuracy where the validation loss was least."""
    keras.utils.set_random_seed(seed)
    labels, classes = graph["labels"].astype(np.int64), int(graph["labels"].max()) + 1
    features = np.float32(graph["features"])
    words = tf.sparse.from_dense(features / np.maximum(features.sum(1, keepdims=True), 1))
    edges = prepare(kind, ops, graph["edges"], len(labels))
    if kind == "gcn":
        first, second = Convolution(ops, 16), Convolution(ops, classes)
        activation, rate, optimizer = tf.nn.relu, 0.5, keras.optimizers.Adam(0.01)
    else:
        first, second = Attention(ops, 8, heads=8), Attention(ops, classes)
        activation, rate, optimizer = tf.nn.elu, 0.6, keras.optimizers.Adam(0.005)

    def score(part, training=False):
        kept = words.with_values(tf.nn.dropout(words.values, rate * training))
        hidden = activation(first(tf.sparse.to_dense(kept), edges=edges, training=training))
        logits = second(tf.nn.dropout(hidden, rate * training), edges=edges, training=training)
        logits, wanted = tf.gather(logits, graph[part]), labels[graph[part]]
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(wanted, logits))
        return loss, tf.reduce_mean(tf.cast(tf.argmax(logits, 1) == wanted, tf.float32))

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = score("train", training=True)[0]
            variables = first.trainable_weights + second.trainable_weights
            loss += 5e-4 * sum(map(tf.nn.l2_loss, variables))
        optimizer.apply(tape.gradient(loss, variables), variables)

    evaluate = tf.function(lambda: (score("validation")[0], score("test")[1]))
    seconds, scores = [], []
    for _ in range(epochs):
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
        scores.append(tuple(map(float, evaluate())))
    return statistics.median(seconds), min(scores)[1]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["gcn", "gat"])
    parser.add_argument("path", help="the graph file")
    parser.add_argument("--epochs", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    graph = dict(np.load(options.path))
    for name, ops in ("tf_segops", so), ("stock", stock_layers):
        seconds, accuracy = train(options.kind, ops, graph, options.epochs, options.seed)
        print(f"{name:>9}: {1e3 * seconds:.1f} ms a step, test accuracy {accuracy:.1%}")


if __name__ == "__main__":
    main()
