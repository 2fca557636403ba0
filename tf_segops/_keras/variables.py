"""Keras's variables, and TensorFlow's inside them."""

from typing import Any

import tensorflow as tf
from keras.src.backend.common import AutocastScope, global_state

from tf_segops._keras import keras


def unwrap_keras(variable: Any) -> tuple[Any, tf.DType | None]:
    """A Keras variable's storage, and the dtype that mixed precision would cast all of it to."""
    scope = global_state.get_global_attribute("autocast_scope")
    if scope is None:
        return variable.value, None
    with AutocastScope(None):
        value = variable.value
    casts = variable._autocast and scope.dtype is not None and value.dtype.is_floating
    return value, tf.as_dtype(scope.dtype) if casts else None


def storage_of(variable: Any) -> Any:
    return unwrap_keras(variable)[0] if isinstance(variable, keras.Variable) else variable


def change_shape(variable: Any, shape: tuple[int, ...], initializer: Any) -> None:
    """Gives it new storage. A list that has had an item replaced can no longer be saved."""
    with tf.init_scope():
        other = keras.Variable(initializer, shape, variable.dtype, False, name=variable.name)
    variable._shape, variable._ndim, variable._value = other._shape, other._ndim, other._value
    if tuple(variable.shape) != shape or variable.value is not other.value:
        raise RuntimeError(f"tf_segops does not know the variables of Keras {keras.__version__}")
