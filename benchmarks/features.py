"""A Keras training step over many features with small batches."""

import dataclasses

import keras
import numpy as np
import tensorflow as tf

import tf_segops as so
from benchmarks import bags
from benchmarks.timing import Case
from benchmarks.training import keras_step
from examples.stock_layers import StockEmbeddingBag


@dataclasses.dataclass
class Shape:
    features: int
    tables: int
    bags: bags.Shape


MAIN = [Shape(26, 26, bags.Shape("128 bags of 3, width 16", 100_000, 16, 128, 3, zipf=True))]
MORE = [
    Shape(26, 26, bags.Shape("32 bags of 1, width 8", 20_000, 8, 32, 1, zipf=False)),
    Shape(40, 5, bags.Shape("512 bags of 6, width 24", 50_000, 24, 512, 6, zipf=True)),
]


def step(shape, optimizer_name, ours):
    rng, size = np.random.default_rng(0), (shape.bags.rows, shape.bags.width)
    tables = {f"feature_{i:02}": f"table_{i % shape.tables}" for i in range(shape.features)}
    batch = {name: shape.bags.ragged_ids(rng) for name in tables}
    ids = {name: keras.Input([None], dtype="int64", ragged=True, name=name) for name in tables}
    options = {"embeddings_initializer": keras.initializers.Constant(0.01)}
    if ours:
        sizes = dict.fromkeys(tables.values(), size)
        rows = so.layers.EmbeddingBagCollection(sizes, tables, **options)(ids)
    else:
        layers = {table: StockEmbeddingBag(*size, **options) for table in set(tables.values())}
        rows = {name: layers[table](ids[name]) for name, table in tables.items()}
    head = keras.layers.Dense(1, kernel_initializer=keras.initializers.GlorotUniform(0))
    model = keras.Model(ids, head(keras.ops.concatenate([rows[name] for name in tables], -1)))
    optimizer = getattr(so.optimizers if ours else keras.optimizers, optimizer_name)(0.01)
    return keras_step(model, optimizer, (batch, tf.ones([shape.bags.bags, 1])))


def cases(shape):
    for name in ("Adagrad", "SGD"):
        yield Case(
            f"Keras {name} step, {shape.features} features in {shape.tables} tables, "
            f"{shape.bags.name}",
            {"ours": step(shape, name, True), "stock": step(shape, name, False)},
            musts={"stock": 5},
        )
