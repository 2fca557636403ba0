"""Conversion of the forms that users pass into the tensors that the ops take."""

import reprlib
from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tf_segops._keras import keras

# Anything that converts to a tensor: lists, NumPy arrays and variables too.
TensorLike: TypeAlias = Any

LINEAR_COMBINERS = ("sum", "mean", "sqrtn")
COMBINERS = (*LINEAR_COMBINERS, "max", "min", "prod")
COMPOSITE_COMBINERS = ("std", "logsumexp", "argmax", "argmin")
SEGMENT_COMBINERS = (*COMBINERS, *COMPOSITE_COMBINERS)
_OTHER_ID_TYPES = (np.int8, np.uint8, np.uint16, np.uint32)
_SPARSE_VALUE, _RAGGED_VALUE = tf.compat.v1.SparseTensorValue, tf.compat.v1.ragged.RaggedTensorValue
_HALF_TYPES = (tf.float16, tf.bfloat16)


def optional(value: Any) -> list[Any]:
    return [] if value is None else [value]


def compute_type(dtype: tf.DType) -> tf.DType:
    """The type of weights and running sums."""
    return tf.float32 if dtype in _HALF_TYPES else dtype


def cast(tensor: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """As `tf.cast`, which takes microseconds even to do nothing."""
    return tensor if tensor.dtype is dtype else tf.cast(tensor, dtype)


def as_tensor(value: TensorLike, dtype_hint: tf.DType | None = None) -> tf.Tensor:
    if isinstance(value, tf.Tensor):
        # Assigning to a reference variable gives a tensor of another dtype.
        is_reference = tf.is_symbolic_tensor(value) and value.dtype is not value.dtype.base_dtype
        return tf.identity(value) if is_reference else value
    tensor = tf.convert_to_tensor(value, dtype_hint=dtype_hint)
    # TensorFlow takes the shape from the first list, and if that is empty, looks no further.
    is_empty_list = isinstance(value, (list, tuple)) and tensor.shape.num_elements() == 0
    if is_empty_list and not _has_shape(value, tensor.shape.as_list()):
        raise ValueError(f"the lists in {reprlib.repr(value)} must have one length")
    return tensor


def _has_shape(value: Any, shape: list[int]) -> bool:
    if not isinstance(value, (list, tuple)):
        return list(getattr(value, "shape", ())) == shape
    return [len(value)] == shape[:1] and all(_has_shape(item, shape[1:]) for item in value)


def as_ids(ids: TensorLike) -> tf.Tensor:
    if isinstance(ids, tf.Tensor):
        return ids
    if isinstance(ids, (tf.Variable, keras.Variable)):
        return tf.convert_to_tensor(ids)
    if isinstance(ids, np.ndarray) and ids.dtype in _OTHER_ID_TYPES:
        ids = ids.astype(np.int64)
    tensor = as_tensor(ids)
    # An empty list has no type of its own.
    return tf.cast(tensor, tf.int32) if tensor.shape.num_elements() == 0 else tensor


def from_value(value: Any) -> Any:
    """Turns what a version 1 session returns for a ragged or sparse tensor back into one."""
    if type(value) is _SPARSE_VALUE:
        return tf.SparseTensor.from_value(value)
    if type(value) is _RAGGED_VALUE:
        return tf.RaggedTensor.from_nested_row_splits(
            value.flat_values, value.nested_row_splits, validate=False
        )
    return value


def as_size(size: TensorLike) -> Any:
    """An op input for a number of segments. Ops convert a small int fastest themselves."""
    return size if type(size) is int and abs(size) < 2**31 else as_ids(size)


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")


def as_sparse(name: str, value: object) -> tf.SparseTensor:
    value = from_value(value)
    if isinstance(value, tf.SparseTensor):
        return value
    raise TypeError(f"{name} must be a SparseTensor, got {type(value).__name__}")


def without_int16(rows: tf.Tensor) -> tf.Tensor:
    """Row numbers in a type that `IndexedSlices` takes."""
    return tf.cast(rows, tf.int32) if rows.dtype is tf.int16 else rows
