"""The models in tests/stored. To store those of a release: python -m tests.stored_models FOLDER"""

import json
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import tf_segops as so

ROWS = 7
INPUTS = {
    "ids": np.int64([[1, 6, 0], [3, 3, 2], [5, 0, 0], [4, 1, 2]]),
    "weights": np.float32([[1, 2, 1], [0.5, 1, 2], [2, 1, 1], [1, 1, 0.5]]),
}
LABELS = np.float32([[1], [-1], [2], [0]])
VARIANTS = {
    "shards": {"num_shards": 2, "optimizer": lambda: so.optimizers.LazyAdam(0.1, amsgrad=True)},
    "bfloat16": {"dtype": "bfloat16", "optimizer": lambda: so.optimizers.Adagrad(0.1)},
    "float16": {
        "dtype": "float16",
        "num_shards": 3,
        "optimizer": lambda: so.optimizers.LazyAdam(0.1, epsilon=1e-3),
    },
    "frozen": {"frozen": "a", "optimizer": lambda: so.optimizers.Adagrad(0.1)},
}


def build(optimizer, dtype="float32", num_shards=1, frozen=None):
    """Has the lookups whose gradients need the table's values: a maximum and trained weights."""
    options = {"dtype": dtype, "num_shards": num_shards, "padding_id": 0}
    ids, weights = keras.Input([3], dtype="int64", name="ids"), keras.Input([3], name="weights")
    trained = keras.layers.Dense(3, name="scale", kernel_initializer="identity")(weights)
    bag = so.layers.EmbeddingBag(ROWS, 2, "sum", name="bag", **options)
    collection = so.layers.EmbeddingBagCollection(
        {"a": (ROWS, 2), "b": (ROWS, 2)},
        {"x": "a", "y": "b", "z": "b"},
        {"x": "mean", "y": "max", "z": "sqrtn"},
        name="collection",
        **options,
    )
    bags = [bag(ids, trained), *collection(dict.fromkeys("xyz", ids)).values()]
    output = keras.layers.Dense(1, name="head")(keras.layers.Concatenate()(bags))
    model = keras.Model({"ids": ids, "weights": weights}, output)
    if frozen:
        collection.embeddings[frozen].trainable = False
    model.compile(optimizer(), keras.losses.MeanSquaredError())
    model.optimizer.build(model.trainable_variables)
    return model


def as_lists(arrays):
    return [np.asarray(tf.convert_to_tensor(x)).astype(float).tolist() for x in arrays]


def save_for_training(model, path):
    def train(inputs, labels):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(inputs) - labels))
        model.optimizer.apply(tape.gradient(loss, model.trainable_variables))
        return loss

    specs = {name: tf.TensorSpec([None, 3], x.dtype) for name, x in INPUTS.items()}
    module = tf.Module()
    module.weights = [variable.value for variable in model.weights]
    module.state = [variable.value for variable in model.optimizer.variables]
    module.serve = tf.function(lambda inputs: model(inputs), [specs], autograph=False)
    module.train = tf.function(train, [specs, tf.TensorSpec([None, 1])], autograph=False)
    tf.saved_model.save(module, str(path))


def store(folder, variant):
    keras.utils.set_random_seed(1)
    model = build(**VARIANTS[variant])
    for _ in range(3):
        model.train_on_batch(INPUTS, LABELS)
    folder.mkdir(parents=True)
    model.save(folder / "model.keras")
    model.save_weights(folder / "model.weights.h5")
    if "float16" not in variant:  # Keras writes no bfloat16 in this format.
        model.save(folder / "model.h5")
    tf.train.Checkpoint(model=model).write(folder / "checkpoint")
    save_for_training(model, folder / "saved_model")

    with tf.GradientTape() as tape:
        output = model(INPUTS)
    expected = {
        "weights": as_lists(model.weights),
        "optimizer": as_lists(model.optimizer.variables),
        "output": as_lists(output),
        "scale_gradient": as_lists(tape.gradient(output, model.get_layer("scale").kernel)),
    }
    model.train_on_batch(INPUTS, LABELS)
    expected["output_after_a_step"] = as_lists(model(INPUTS))
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    for name in VARIANTS:
        store(Path(sys.argv[1]) / name, name)
