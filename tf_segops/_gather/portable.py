"""gather_nd in stock ops."""

from typing import Any

import tensorflow as tf

from tf_segops._export.portable import stock_form_of
from tf_segops._segments.portable import along_leading_axes


@stock_form_of("GatherNd")
def _gather_nd(params: Any, indices: Any, batch_dims: int = 0, **attrs: Any) -> tf.Tensor:
    if attrs.get("bad_indices_policy") != "IGNORE":
        return tf.gather_nd(params, indices, batch_dims)
    limits = tf.shape(params, tf.int64)[batch_dims:][: tf.shape(indices)[-1]]
    indices = tf.cast(indices, tf.int64)
    is_valid = tf.reduce_all((indices >= 0) & (indices < limits), -1)
    slices = tf.gather_nd(params, indices * tf.cast(is_valid, tf.int64)[..., None], batch_dims)
    return tf.where(along_leading_axes(is_valid, slices), slices, tf.zeros([], slices.dtype))


def require_inside(indices: tf.Tensor, limits: tf.Tensor) -> Any:
    is_inside = tf.reduce_all((indices >= 0) & (indices < limits))
    return tf.debugging.Assert(is_inside, ["an index is outside the shape", limits])


@stock_form_of("SliceNumbers")
def _slice_numbers(shape: Any, indices: Any, bad_indices_policy: str, **_: Any) -> tf.Tensor:
    limits, indices = shape[: tf.shape(indices)[-1]], tf.cast(indices, tf.int64)
    numbers = tf.reduce_sum(indices * tf.math.cumprod(limits, exclusive=True, reverse=True), -1)
    if bad_indices_policy == "IGNORE":
        return tf.where(tf.reduce_all((indices >= 0) & (indices < limits), -1), numbers, -1)
    with tf.control_dependencies([require_inside(indices, limits)]):
        return tf.identity(numbers)
