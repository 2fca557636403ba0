"""Trains a Keras classifier that tells which package of the standard library some code is from."""

import collections
import itertools
import re
import sysconfig
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tf_segops as so
from examples.stock_layers import StockEmbeddingBag
from examples.timing import StepTimer

PACKAGES = ["asyncio", "email", "http", "json", "logging", "multiprocessing", "unittest", "xml"]
WIDTH = 64


def read_bags():
    """The words and word pairs of each paragraph as ids, its package, and the number of ids."""
    vocabulary = collections.defaultdict(lambda: len(vocabulary))
    bags, labels = [], []
    for label, package in enumerate(PACKAGES):
        for path in sorted(Path(sysconfig.get_path("stdlib"), package).rglob("*.py")):
            text = "" if "test" in path.parts[-3:-1] else path.read_text(errors="replace")
            for words in (re.findall(r"\w+", paragraph) for paragraph in text.split("\n\n")):
                if len(words) >= 10:
                    bags.append([vocabulary[t] for t in words + list(itertools.pairwise(words))])
                    labels.append(label)
    ids = tf.RaggedTensor.from_row_lengths(np.concatenate(bags), [len(bag) for bag in bags])
    return ids, np.array(labels), len(vocabulary)


def train(bag, optimizer, training, held_out, epochs):
    ids = keras.Input([None], dtype="int64", ragged=True)
    head = keras.layers.Dense(len(PACKAGES), kernel_initializer=keras.initializers.GlorotUniform(0))
    model = keras.Model(ids, head(bag(ids)))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer, loss, metrics=["accuracy"], jit_compile=False)
    timer = StepTimer()
    model.fit(training, epochs=epochs, callbacks=[timer], shuffle=False, verbose=0)
    return f"{timer}, held-out accuracy {model.evaluate(held_out, verbose=0)[1]:.1%}"


def main(epochs=8):
    ids, labels, vocabulary_size = read_bags()
    order = np.random.default_rng(0).permutation(len(labels))
    held_out, training = (
        tf.data.Dataset.from_tensor_slices((tf.gather(ids, part), labels[part])).batch(512).cache()
        for part in np.split(order, [len(order) // 5])
    )
    print(
        f"{len(labels):,} paragraphs of {len(PACKAGES)} packages, a fifth held out; "
        f"a {vocabulary_size:,} x {WIDTH} table."
    )
    for name, layer, optimizers in [
        ("tf_segops", so.layers.EmbeddingBag, so.optimizers),
        ("stock", StockEmbeddingBag, keras.optimizers),
    ]:
        bag = layer(vocabulary_size, WIDTH, embeddings_initializer="zeros")
        optimizer = optimizers.Adagrad(0.2, initial_accumulator_value=1e-6)
        print(f"{name:>9}: {train(bag, optimizer, training, held_out, epochs)}")


if __name__ == "__main__":
    main()
