"""Recommender models, each written around any of several ways to embed its features."""

from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

import tf_segops as so
from benchmarks import inputs

START = 0.05


class Feature(NamedTuple):
    table: str
    length: int = 0  # Of a history, padded with zeros. 0 for one id.
    combiner: str | None = "mean"


class Recommender(NamedTuple):
    name: str
    batch: int
    width: int
    tables: dict[str, int]
    features: dict[str, Feature]
    head: Callable  # Of the embedder, the ids and 13 numbers. Gives logits.
    loss: object = keras.losses.BinaryCrossentropy(from_logits=True)


class Gathered(keras.layers.Embedding):
    """Gathers straight from the variable, which Keras's own layer reads whole."""

    def call(self, ids):
        return tf.gather(self.embeddings.value, ids)


class SparseAdagrad(keras.optimizers.Adagrad):
    """Merges repeated rows, and updates only those with TensorFlow's fused kernel."""

    def update_step(self, gradient, variable, learning_rate):
        if not isinstance(gradient, tf.IndexedSlices):
            return super().update_step(gradient, variable, learning_rate)
        rows, positions = tf.unique(gradient.indices)
        tf.raw_ops.ResourceSparseApplyAdagradV2(
            var=variable.handle,
            accum=self._accumulators[self._get_variable_index(variable)].value.handle,
            lr=tf.convert_to_tensor(learning_rate),
            epsilon=self.epsilon,
            grad=tf.math.unsorted_segment_sum(gradient.values, positions, tf.size(rows)),
            indices=rows,
        )


def _starts(spec):
    rng = np.random.default_rng(0)
    return {
        name: START * rng.standard_normal((rows, spec.width), np.float32)
        for name, rows in spec.tables.items()
    }


def stock_embedder(spec, kind):
    """An embedder gives features by name, or with `joined`, side by side."""
    layers = {name: kind(*start.shape, weights=[start]) for name, start in _starts(spec).items()}

    def one(feature, ids):
        rows = layers[feature.table](ids)
        if not feature.length:
            return rows
        kept = keras.ops.cast(keras.ops.not_equal(ids, 0), "float32")[..., None]
        if feature.combiner is None:
            return rows  # The attention's mask takes care of padding.
        return keras.ops.sum(rows * kept, 1) / keras.ops.maximum(keras.ops.sum(kept, 1), 1)

    def embed(ids, joined):
        rows = {name: one(feature, ids[name]) for name, feature in spec.features.items()}
        return keras.ops.concatenate(list(rows.values()), -1) if joined else rows

    return embed


def our_embedder(spec):
    def embed(ids, joined):
        return so.layers.EmbeddingBagCollection(
            {n: so.layers.TableConfig(*x.shape, initializer=x) for n, x in _starts(spec).items()},
            {name: feature.table for name, feature in spec.features.items()},
            {name: feature.combiner for name, feature in spec.features.items()},
            concatenate=joined,
            padding_id=0 if any(feature.length for feature in spec.features.values()) else None,
        )(ids)

    return embed


def constant_embedder(spec):
    """No tables, for the cost of the rest of a model with joined features."""
    count = len(spec.features) * spec.width
    return lambda ids, joined: keras.layers.Lambda(
        lambda x: tf.fill([tf.shape(x)[0], count], START), (count,)
    )(next(iter(ids.values())))


def _mlp(x, *widths):
    for width in widths[:-1]:
        x = keras.layers.Dense(width, "relu")(x)
    return keras.layers.Dense(widths[-1])(x)


def _dlrm(embed, ids, numbers):
    bottom = _mlp(numbers, 128, 64, 32)
    rows = keras.layers.Reshape((27, 32))(keras.ops.concatenate([bottom, embed(ids, True)], -1))
    pairs = keras.layers.Flatten()(keras.ops.einsum("bik,bjk->bij", rows, rows))
    return _mlp(keras.ops.concatenate([bottom, pairs], -1), 128, 64, 1)


def _dcn(embed, ids, numbers):
    rows = embed(ids, False)
    history, kept = rows.pop("history"), keras.ops.not_equal(ids["history"], 0)
    scores = keras.ops.einsum("blk,bk->bl", history, rows["item"])
    attention = keras.ops.softmax(keras.ops.where(kept, scores, -1e9))
    interest = keras.ops.einsum("bl,blk->bk", attention, history)
    first = crossed = keras.ops.concatenate([interest, numbers, *map(rows.get, sorted(rows))], -1)
    for _ in range(2):
        crossed = first * keras.layers.Dense(first.shape[-1])(crossed) + crossed
    return _mlp(crossed, 256, 128, 1)


def _two_towers(embed, ids, numbers):
    rows = embed(ids, False)
    user = keras.ops.concatenate([numbers, *map(rows.get, ("user", "job", "history"))], -1)
    item = keras.ops.concatenate([rows["item"], rows["genres"]], -1)
    return keras.ops.einsum("ik,jk->ij", _mlp(user, 256, 128, 64), _mlp(item, 256, 128, 64))


def _in_batch_softmax(labels, logits):
    return keras.ops.sparse_categorical_crossentropy(tf.range(tf.shape(logits)[0]), logits, True)


def _one_id_each(count, rows):
    tables = {f"feature_{i:02}": rows for i in range(count)}
    return tables, {name: Feature(name) for name in tables}


_SHOP = {"users": 100_000, "items": 50_000, "jobs": 30, "genres": 20}
_VISIT = {
    "user": Feature("users"),
    "job": Feature("jobs"),
    "item": Feature("items"),
    "genres": Feature("genres", 4),
}
MODELS = [
    Recommender("DLRM, 26 tables", 2048, 32, *_one_id_each(26, 100_000), _dlrm),
    Recommender(
        "DCN with attention",
        2048,
        32,
        _SHOP,
        {**_VISIT, "history": Feature("items", 50, None)},
        _dcn,
    ),
    Recommender(
        "Two towers",
        1024,
        64,
        _SHOP,
        {**_VISIT, "history": Feature("items", 50)},
        _two_towers,
        _in_batch_softmax,
    ),
    Recommender(
        "30 features into a small MLP",
        1024,
        16,
        *_one_id_each(30, 100_000),
        lambda embed, ids, numbers: _mlp(
            keras.ops.concatenate([embed(ids, True), numbers], -1), 64, 1
        ),
    ),
]


def build(spec, embed, optimizer):
    ids = {
        name: keras.Input([f.length] if f.length else [], dtype="int64", name=name)
        for name, f in spec.features.items()
    }
    numbers = keras.Input([13], name="numbers")
    model = keras.Model({**ids, "numbers": numbers}, spec.head(embed, ids, numbers))
    rng = np.random.default_rng(0)
    dense = [layer for layer in model.layers if isinstance(layer, keras.layers.Dense)]
    for layer in sorted(dense, key=lambda layer: int(layer.name.partition("_")[2] or 0)):
        layer.kernel.assign(rng.normal(size=layer.kernel.shape) / layer.kernel.shape[0] ** 0.5)
    model.compile(optimizer, spec.loss, jit_compile=False)
    return model


def batches(spec, count):
    """Zipf ids from 1 on, and histories of every length."""
    rng, size = np.random.default_rng(0), count * spec.batch
    data = {"numbers": rng.standard_normal((size, 13), np.float32)}
    for name, (table, length, _) in spec.features.items():
        ids = 1 + inputs.ids(rng, size * max(length, 1), spec.tables[table] - 1, skewed=True)
        if length:
            ids = ids.reshape(size, length) * (
                np.arange(length) < rng.integers(1, length + 1, (size, 1))
            )
        data[name] = ids
    labels = np.float32(data["numbers"][:, :1] > 0)
    return tf.data.Dataset.from_tensor_slices((data, labels)).batch(spec.batch, True).cache()
