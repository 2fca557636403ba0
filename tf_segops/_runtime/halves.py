"""Casts of whole arrays to the type that sums are taken in, and back."""

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import TensorLike, as_tensor, cast, compute_type
from tf_segops._runtime.tracing import is_tracing_for_xla


def widen(tensor: tf.Tensor) -> tf.Tensor:
    return narrow(tensor, compute_type(tensor.dtype))


def narrow(tensor: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Undoes `widen`, for a tensor that was of `dtype`."""
    if tensor.dtype is dtype:
        return tensor
    if is_tracing_for_xla():
        return tf.cast(tensor, dtype)  # Which XLA can fuse with its neighbours.
    return ops.convert(Tout=dtype)(tensor)


def as_weights(weights: TensorLike, data_type: tf.DType) -> tf.Tensor:
    dtype = compute_type(data_type)
    return cast(widen(as_tensor(weights, dtype)), dtype)
