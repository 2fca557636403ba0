"""Files that a release wrote must open in every later one. Add files, and never rewrite one."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests import models
from tests.stored_models import INPUTS, LABELS, VARIANTS, as_lists, build

STORED = Path(__file__).parents[1] / "stored"


def test_a_keras_file_of_0_2_0_resumes_training():
    model = keras.saving.load_model(STORED / "recommender-0.2.0.keras")
    losses = [model.train_on_batch(models.features(), models.labels()) for _ in range(2)]
    assert losses == pytest.approx([0.551576, 0.446549], abs=1e-5)


def test_a_checkpoint_of_0_2_0_resumes_training():
    model = keras.saving.load_model(STORED / "recommender-0.2.0.keras")
    status = tf.train.Checkpoint(model=model).read(STORED / "recommender-0.2.0")
    status.assert_consumed()
    loss = model.train_on_batch(models.features(), models.labels())
    assert loss == pytest.approx(0.365586, abs=1e-5)


each_variant = pytest.mark.parametrize("variant", VARIANTS)


def expected_of(variant):
    return json.loads((STORED / "0.3.1" / variant / "expected.json").read_text())


def assert_near(got, want, variant):
    """Half types are now rounded at random, with wider slots."""
    tolerance = {"bfloat16": 3e-2, "float16": 4e-3}.get(variant, 1e-5)
    np.testing.assert_allclose(got, want, atol=tolerance)


def assert_resumes(model, variant):
    expected = expected_of(variant)
    assert as_lists(model.weights) == expected["weights"]
    assert as_lists(model.optimizer.variables) == expected["optimizer"]
    model.train_on_batch(INPUTS, LABELS)
    assert_near(model(INPUTS), expected["output_after_a_step"], variant)


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "frozen"])
def test_a_keras_file_of_0_3_1(variant):
    assert_resumes(keras.saving.load_model(STORED / "0.3.1" / variant / "model.keras"), variant)


@each_variant
@pytest.mark.parametrize("name", ["model.keras", "model.weights.h5"])
def test_the_weights_of_0_3_1(variant, name):
    model = build(**VARIANTS[variant])
    model.load_weights(STORED / "0.3.1" / variant / name)
    assert_resumes(model, variant)


@pytest.mark.parametrize("variant", ["shards", "frozen"])
def test_an_h5_file_of_0_3_1(variant):
    model = build(**VARIANTS[variant])
    model.load_weights(STORED / "0.3.1" / variant / "model.h5")
    assert as_lists(model.weights) == expected_of(variant)["weights"]


@each_variant
@pytest.mark.parametrize("builds_first", [True, False])
def test_a_checkpoint_of_0_3_1(variant, builds_first):
    model = build(**VARIANTS[variant])
    if not builds_first:
        model.compile(VARIANTS[variant]["optimizer"](), "mse")
    status = tf.train.Checkpoint(model=model).read(STORED / "0.3.1" / variant / "checkpoint")
    model.optimizer.build(model.trainable_variables)
    status.assert_consumed()
    assert_resumes(model, variant)


@each_variant
def test_a_saved_model_of_0_3_1_serves_and_trains(variant):
    loaded = tf.saved_model.load(STORED / "0.3.1" / variant / "saved_model")
    expected = expected_of(variant)
    with tf.GradientTape() as tape:
        output = loaded.serve(INPUTS)
    assert_near(output, expected["output"], variant)
    assert_near(tape.gradient(output, loaded.weights[0]), expected["scale_gradient"], variant)
    loaded.train(INPUTS, LABELS)
    assert_near(loaded.serve(INPUTS), expected["output_after_a_step"], variant)
