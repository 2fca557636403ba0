"""Keras masks: applying them to ids, and passing them on."""

from typing import Any

import tensorflow as tf

from tf_segops._gather.gather_nd import gather_nd
from tf_segops._keras import keras
from tf_segops._sparse.reduce import reduce_max


def apply_mask(ids: Any, mask: Any, padding_id: int) -> Any:
    """Replaces the ids where `mask` is false. It has an element for each id, or for each bag."""
    if mask is None:
        return ids
    rank = ids.shape.rank
    if None not in (rank, mask.shape.rank) and mask.shape.rank not in (rank, rank - 1):
        raise ValueError(
            f"mask must have the rank of ids or one less, got shapes {mask.shape} and {ids.shape}"
        )
    if isinstance(ids, tf.SparseTensor):
        if isinstance(mask, tf.SparseTensor):
            kept = _values_at(mask, ids.indices)
        else:
            kept = gather_nd(mask, ids.indices[:, : len(mask.shape)])
        return ids.with_values(apply_mask(ids.values, kept, padding_id))
    mask, padding = tf.cast(mask, tf.bool), tf.constant(padding_id, tf.int64)
    if _masks_bags(ids, mask):
        mask = tf.expand_dims(mask, -1)
    if isinstance(ids, tf.RaggedTensor):
        mask = mask & tf.equal(ids, ids)  # tf.where does not broadcast to ragged rows.
        return ids.with_flat_values(apply_mask(ids.flat_values, mask.flat_values, padding_id))
    return tf.where(mask, tf.cast(ids, tf.int64), padding)


def _values_at(mask: tf.SparseTensor, indices: tf.Tensor) -> tf.Tensor:
    """A sparse mask has an entry for each id."""
    if mask.indices is indices:
        return mask.values
    message = "a sparse mask must have the indices of ids"
    same_size = tf.debugging.assert_equal(tf.shape(mask.indices), tf.shape(indices), message)
    with tf.control_dependencies([same_size]):
        check = tf.debugging.assert_equal(mask.indices, indices, message)
    with tf.control_dependencies([check]):
        return tf.identity(mask.values)


def mask_of_bags(ids: Any, mask: Any, padding_id: int | None) -> Any:
    """A sequence of bags has a mask, which is false for a bag of only masked ids and padding."""
    if (mask is None and padding_id is None) or (_rank(ids) or 0) < 3:
        return None
    if padding_id is not None:
        if isinstance(ids, keras.KerasTensor):
            return keras.ops.any(keras.ops.not_equal(keras.ops.cast(ids, "int64"), padding_id), -1)
        ids = apply_mask(tf.cast(ids, tf.int64), mask, padding_id)
        if isinstance(ids, tf.SparseTensor):
            mask = ids.with_values(tf.not_equal(ids.values, padding_id))
        else:
            mask = tf.not_equal(ids, padding_id)
    if isinstance(mask, tf.SparseTensor):
        return reduce_max(tf.cast(mask, tf.int32), -1) > 0
    if _masks_bags(ids, mask):
        return mask
    return tf.reduce_any(mask, -1) if isinstance(mask, tf.RaggedTensor) else keras.ops.any(mask, -1)


def drop_masked(segment_ids: tf.Tensor, name: str, mask: Any) -> tf.Tensor:
    """Makes an id negative where `mask`, whose shape starts that of the ids, is false."""
    if mask is None:
        return segment_ids
    mask = tf.cast(mask, tf.bool)
    if None not in (mask.shape.rank, segment_ids.shape.rank):
        if not mask.shape.is_compatible_with(segment_ids.shape[: mask.shape.rank]):
            raise ValueError(
                f"{name} must have an element for each entry, got shape {mask.shape} for "
                f"segment_ids of shape {segment_ids.shape}"
            )
        mask = mask[(..., *[None] * (segment_ids.shape.rank - mask.shape.rank))]
    return tf.where(mask, segment_ids, -tf.ones([], segment_ids.dtype))


def _rank(tensor: Any) -> int | None:
    rank: int | None = tf.TensorShape(tensor.shape).rank
    return rank


def _masks_bags(ids: Any, mask: Any) -> bool:
    return len(mask.shape) < len(ids.shape)
