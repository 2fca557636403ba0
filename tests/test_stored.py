"""Files that a release wrote must open in every later one. Add files, and never rewrite one."""

from pathlib import Path

import keras
import pytest
import tensorflow as tf

from tests import models

STORED = Path(__file__).with_name("stored")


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
