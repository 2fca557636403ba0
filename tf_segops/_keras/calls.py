"""What is known of the layer call under way."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from keras.src.backend.common import get_keras_mask, global_state, set_keras_mask

from tf_segops._keras import keras

__all__ = ["get_keras_mask", "making_real_variables", "refuse_keras_2", "set_keras_mask"]


@contextlib.contextmanager
def making_real_variables() -> Iterator[None]:
    """Leaves the dry run in which Keras builds a subclassed model, where assignments are lost."""
    scope = global_state.get_global_attribute("stateless_scope")
    global_state.set_global_attribute("stateless_scope", None)
    try:
        with tf.init_scope():
            yield
    finally:
        global_state.set_global_attribute("stateless_scope", scope)


def refuse_keras_2(layer: Any, arguments: Any) -> None:
    """A Keras 2 model would run the layer, but not find its variables to train or save."""
    if "tf_keras" not in sys.modules:
        return
    engine = sys.modules["tf_keras"].src.engine
    is_symbolic = any(
        isinstance(x, engine.keras_tensor.KerasTensor) for x in keras.tree.flatten(arguments)
    )
    if is_symbolic or engine.base_layer_utils.call_context().in_call:
        raise TypeError(
            f"{layer.name} is a Keras 3 layer, and cannot be part of a tf_keras (Keras 2) model. "
            "Build the model with `keras`, or call the tf_segops functions in a tf_keras layer"
        )
