"""A small recommender and its data, for the tests of training and export."""

import keras
import numpy as np
import tensorflow as tf

import tf_segops as so

ROWS = 30


def features(count=32):
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 4, count)
    bags = tf.RaggedTensor.from_row_lengths(rng.integers(ROWS, size=lengths.sum()), lengths)
    return {
        "ragged": bags,
        "sparse": ((bags * 7) % ROWS).to_sparse(),
        "padded": tf.constant(rng.integers(ROWS, size=(count, 3)), tf.int32),
        "weights": bags.with_values(tf.constant(rng.uniform(0.5, 2, lengths.sum()), tf.float32)),
    }


def labels(count=32):
    return tf.cast(features(count)["padded"][:, :1] % 2, tf.float32)


def batches(size=16):
    return tf.data.Dataset.from_tensor_slices((features(), labels())).batch(size)


@keras.saving.register_keras_serializable("tests")
class Recommender(keras.Model):
    def __init__(self, num_shards=1, **kwargs):
        super().__init__(**kwargs)
        options = {
            "embeddings_initializer": keras.initializers.RandomNormal(seed=1),
            "num_shards": num_shards,
        }
        self.bag = so.layers.EmbeddingBag(ROWS, 4, **options)
        self.collection = so.layers.EmbeddingBagCollection(
            {"shared": (ROWS, 3), "own": (ROWS, 5)},
            {"ragged": "shared", "sparse": "shared", "padded": "own"},
            **options,
        )
        self.head = keras.layers.Dense(1, kernel_initializer="ones")

    def call(self, inputs):
        bags = self.collection(inputs, weights={"ragged": inputs["weights"]})
        own = self.bag(inputs["ragged"], inputs["weights"])
        return self.head(keras.ops.concatenate([own, *bags.values()], -1))


def functional(**options):
    inputs = {
        "ragged": keras.Input([None], dtype="int64", ragged=True, name="ragged"),
        "sparse": keras.Input([None], dtype="int64", sparse=True, name="sparse"),
        "padded": keras.Input([3], dtype="int32", name="padded"),
        "weights": keras.Input([None], ragged=True, name="weights"),
    }
    return keras.Model(inputs, Recommender(**options).call(inputs))


def assert_same_weights(got, want):
    for own, expected in zip(got, want, strict=True):
        np.testing.assert_allclose(own, expected, rtol=1e-4, atol=1e-6)
