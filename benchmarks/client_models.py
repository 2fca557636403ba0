"""Training steps written with other people's libraries, which know nothing of ours.

Most need Keras 2, so TF_USE_LEGACY_KERAS=1 must be set before TensorFlow is imported.
"""

import numpy as np
import spektral
import tensorflow as tf
import tensorflow_gnn as tfgnn
import tensorflow_recommenders as tfrs
from tensorflow_gnn.models import gcn, graph_sage

CLASSES = 16


def random_edges(rng, shape):
    """Sorted by target and without repeats, as Spektral needs. Sources follow a power law."""
    sources = rng.permutation(shape.nodes)[np.int64(shape.nodes * rng.random(shape.edges) ** 2)]
    cells = np.unique(rng.integers(shape.nodes, size=shape.edges) * shape.nodes + sources)
    return np.stack(np.divmod(cells, shape.nodes), 1)


def floats(rng, *shape):
    return tf.constant(rng.random(shape, np.float32) - 0.5)


def with_spektral(make_layer):
    def build(rng, shape):
        edges = random_edges(rng, shape)
        weights = floats(rng, len(edges)) / 10 + 0.1
        adjacency = tf.SparseTensor(edges, weights, [shape.nodes] * 2)
        first, second = make_layer(shape.width, "relu"), make_layer(CLASSES, None)
        inputs = floats(rng, shape.nodes, shape.width), adjacency
        return lambda x, a: second([first([x, a]), a]), inputs, [first, second]

    return build


def with_tfgnn(make_update):
    def build(rng, shape):
        targets, sources = np.int32(rng.permutation(random_edges(rng, shape))).T
        features = {tfgnn.HIDDEN_STATE: floats(rng, shape.nodes, shape.width)}
        adjacency = tfgnn.Adjacency.from_indices(("nodes", sources), ("nodes", targets))
        graph = tfgnn.GraphTensor.from_pieces(
            node_sets={"nodes": tfgnn.NodeSet.from_fields(features=features, sizes=[shape.nodes])},
            edge_sets={
                "edges": tfgnn.EdgeSet.from_fields(adjacency=adjacency, sizes=[len(sources)])
            },
        )
        first, second = make_update(shape.width), make_update(CLASSES)
        model = lambda graph: second(first(graph)).node_sets["nodes"][tfgnn.HIDDEN_STATE]  # noqa: E731
        return model, (graph,), [first, second]

    return build


def random_bags(rng, shape):
    lengths = 1 + rng.poisson(shape.bag_length - 1, shape.batch)
    ids = np.int64(shape.rows * rng.random(lengths.sum()) ** 4)
    ids = tf.RaggedTensor.from_row_lengths(ids, lengths).to_sparse()
    return ids, ids.with_values(floats(rng, lengths.sum()) + 1)


def feature_columns(rng, shape):
    columns, features = [], {}
    for i in range(shape.features):
        features[f"ids{i}"], weights = random_bags(rng, shape)
        column = tf.feature_column.categorical_column_with_identity(f"ids{i}", shape.rows)
        if i % 2:
            features[f"weights{i}"] = weights
            column = tf.feature_column.weighted_categorical_column(column, f"weights{i}")
        columns.append(tf.feature_column.embedding_column(column, shape.width))
    layers = [tf.keras.layers.DenseFeatures(columns), tf.keras.layers.Dense(CLASSES)]
    return lambda features: layers[1](layers[0](features)), (features,), layers


def recommenders(rng, shape):
    config = tf.tpu.experimental.embedding
    names = [f"feature{i}" for i in range(shape.features)]
    features = {
        name: config.FeatureConfig(
            config.TableConfig(shape.rows, shape.width, name=name), name=name
        )
        for name in names
    }
    ids, weights = (
        dict(zip(names, own, strict=True))
        for own in zip(*(random_bags(rng, shape) for _ in names), strict=True)
    )
    bags = tfrs.layers.embedding.TPUEmbedding(features, tf.keras.optimizers.legacy.SGD())
    dense = tf.keras.layers.Dense(CLASSES)

    def model(ids, weights):
        return dense(tf.concat(tf.nest.flatten(bags(ids, weights)), 1))

    return model, (ids, weights), [bags, dense]


MODELS = {
    "TF-GNN GCN": with_tfgnn(lambda units: gcn.GCNHomGraphUpdate(units=units, add_self_loops=True)),
    "TF-GNN GraphSAGE": with_tfgnn(
        lambda units: graph_sage.GraphSAGEGraphUpdate(
            node_set_names={"nodes"}, receiver_tag=tfgnn.TARGET, units=units, use_pooling=False
        )
    ),
    "Spektral GCN": with_spektral(lambda n, f: spektral.layers.GCNConv(n, activation=f)),
    "Spektral Cheb": with_spektral(lambda n, f: spektral.layers.ChebConv(n, K=2, activation=f)),
    "Spektral GAT": with_spektral(
        lambda n, f: spektral.layers.GATConv(n // 4, attn_heads=4, dropout_rate=0, activation=f)
    ),
    "Spektral GraphSAGE": with_spektral(
        lambda n, f: spektral.layers.GraphSageConv(n, activation=f)
    ),
    "tf.feature_column": feature_columns,
    "Recommenders' weighted bags": recommenders,
}


def build(name, shape):
    """Two functions without arguments: one gives the loss and gradients, and one trains."""
    rng = np.random.default_rng(0)
    model, inputs, layers = MODELS[name](rng, shape)
    labels = tf.constant(rng.integers(CLASSES, size=len(model(*inputs))))
    variables = [variable for layer in layers for variable in layer.trainable_variables]
    for variable in variables:
        variable.assign(floats(rng, *variable.shape) / 4)
    optimizer = tf.keras.optimizers.legacy.Adagrad(0.01)

    def differentiate(*inputs):
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(*inputs))
            loss = tf.reduce_mean(losses)
        return loss, tape.gradient(loss, variables)

    @tf.function
    def gradients(*inputs):
        loss, grads = differentiate(*inputs)
        return [loss, *map(tf.convert_to_tensor, grads)]

    @tf.function
    def step(*inputs):
        loss, grads = differentiate(*inputs)
        optimizer.apply_gradients(zip(grads, variables, strict=True))
        return loss

    return lambda: [x.numpy() for x in gradients(*inputs)], lambda: step(*inputs).numpy()
