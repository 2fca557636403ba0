"""What Keras hands a layer, as what the ops take."""

from typing import Any

import tensorflow as tf

from tf_segops._arguments import TensorLike, as_ids


def integer_ids(ids: TensorLike) -> Any:
    """A `keras.Input` casts ids to float32 unless it is told their type."""
    if not isinstance(ids, (tf.RaggedTensor, tf.SparseTensor)):
        ids = as_ids(ids)
    return ids if ids.dtype in (tf.int16, tf.int32, tf.int64) else tf.cast(ids, tf.int64)


def apply_mask(ids: Any, mask: Any, padding_id: int) -> Any:
    """Replaces the ids where `mask` is false."""
    if mask is None:
        return ids
    if isinstance(ids, tf.SparseTensor):
        kept = mask.values if isinstance(mask, tf.SparseTensor) else tf.gather_nd(mask, ids.indices)
        return ids.with_values(apply_mask(ids.values, kept, padding_id))
    return tf.where(
        tf.cast(mask, tf.bool), tf.cast(ids, tf.int64), tf.constant(padding_id, tf.int64)
    )
