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
