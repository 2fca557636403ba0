"""Trains a ranking model on `tf.Example` records, exports it, and serves a prediction.

The records are generated: each user likes one genre, and has seen a few items of it.
"""

import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tf_segops as so

USERS, ITEMS, GENRES = 2000, 500, 5
FEATURES = {
    "user": tf.io.FixedLenFeature([], tf.string),
    "item": tf.io.FixedLenFeature([], tf.int64),
    "seen": tf.io.RaggedFeature(tf.int64, row_splits_dtype=tf.int64),
}


def record(user, item, seen, clicked=0):
    example = tf.train.Example()
    features = example.features.feature
    features["user"].bytes_list.value.append(f"user {user}".encode())
    features["item"].int64_list.value.append(item)
    features["seen"].int64_list.value.extend(seen)
    features["clicked"].int64_list.value.append(clicked)
    return example.SerializeToString()


def write_records(path, count, rng):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for user, item in rng.integers([USERS, ITEMS], size=(count, 2)):
            seen = rng.integers(ITEMS // GENRES, size=rng.integers(1, 9)) * GENRES + user % GENRES
            odds = 0.9 if item % GENRES == user % GENRES else 0.05
            writer.write(record(user, item, seen, int(rng.random() < odds)))


def read_records(path):
    def parse(records):
        label = {"clicked": tf.io.FixedLenFeature([1], tf.int64)}
        features = tf.io.parse_example(records, FEATURES | label)
        return features, features.pop("clicked")

    return tf.data.TFRecordDataset(str(path)).batch(256).map(parse)


def build_model():
    inputs = {
        "user": keras.Input([], dtype="string", name="user"),
        "item": keras.Input([], dtype="int64", name="item"),
        "seen": keras.Input([None], dtype="int64", ragged=True, name="seen"),
    }
    embedded = so.layers.EmbeddingBagCollection(
        tables={
            "users": so.layers.TableConfig(10_000, 8, keys="hashed", batch_l2=1e-4),
            "items": (ITEMS, 16),
        },
        features={"user": "users", "item": "items", "seen": "items"},
    )(inputs)
    features = keras.ops.concatenate([embedded["user"], embedded["item"] * embedded["seen"]], -1)
    hidden = keras.layers.Dense(32, "relu")(features)
    return keras.Model(inputs, keras.layers.Dense(1, "sigmoid")(hidden))


def main(count=40_000, epochs=4):
    keras.utils.set_random_seed(0)
    rng, model = np.random.default_rng(0), build_model()
    optimizer = so.optimizers.RowWiseAdagrad(0.05, initial_accumulator_value=1e-6)
    model.compile(optimizer, "binary_crossentropy", metrics=["AUC"], jit_compile=False)
    with tempfile.TemporaryDirectory() as name:
        training, held_out, served = (Path(name, x) for x in ("training", "held_out", "served"))
        write_records(training, count, rng)
        write_records(held_out, count // 10, rng)
        model.fit(read_records(training).cache(), epochs=epochs, shuffle=False, verbose=0)
        print(f"held-out AUC {model.evaluate(read_records(held_out), verbose=0)[1]:.3f}")
        so.export(model, served)
        server = tf.saved_model.load(served)

    request = [record("new", item, seen=[0, 5, 10]) for item in (15, 16)]
    liked, other = server.serve(tf.io.parse_example(request, FEATURES))[:, 0]
    print(f"a new user's odds of a click: {liked:.2f} in their genre, {other:.2f} in another")


if __name__ == "__main__":
    main()
