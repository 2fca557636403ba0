"""What is known of the layer call under way."""

import sys
import weakref
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.common import get_keras_mask, global_state, set_keras_mask

__all__ = [
    "get_keras_mask",
    "note_model",
    "optimizer_of",
    "refuse_keras_2",
    "set_keras_mask",
]


def note_model(handle: tf.Tensor) -> None:
    """Remembers the outermost model that is being called, if any, as the variable's."""
    call = global_state.get_global_attribute("current_call_ctx")
    if call is not None and isinstance(call.entry_layer, keras.Model):
        handle._segops_model = weakref.ref(call.entry_layer)


def optimizer_of(handle: tf.Tensor) -> Any:
    """The optimizer that the variable's model was compiled with, or None."""
    model = handle._segops_model() if hasattr(handle, "_segops_model") else None
    optimizer = getattr(model, "optimizer", None)
    return getattr(optimizer, "inner_optimizer", optimizer)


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
