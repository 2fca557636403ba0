"""Keras masks: applying them to ids, and passing them on."""

from typing import Any

import tensorflow as tf

from tf_segops._gather.gather_nd import gather_nd
from tf_segops._keras import keras
from tf_segops._runtime.arguments import as_ids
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


def is_not_padding(ids: Any, padding_id: int) -> Any:
    """Among strings, padding is the empty one."""
    if isinstance(ids, keras.KerasTensor):
        return _KeptIds(padding_id)(ids)
    if isinstance(ids, tf.SparseTensor):
        return ids.with_values(is_not_padding(ids.values, padding_id))
    ids = ids if isinstance(ids, tf.RaggedTensor) else as_ids(ids)
    if ids.dtype is tf.string:
        return tf.not_equal(ids, "")
    return tf.not_equal(tf.cast(ids, tf.int64), padding_id)


def _kept_ids(ids: Any, mask: Any, padding_id: int | None) -> Any:
    """A mask with an element for each id."""
    if isinstance(ids, keras.KerasTensor):
        return _KeptIds(padding_id)(ids, mask)
    flags = tf.cast(is_not_padding(ids, padding_id or 0), tf.int64)
    if padding_id is None and isinstance(flags, tf.SparseTensor):
        flags = flags.with_values(tf.ones_like(flags.values))
    elif padding_id is None:
        flags = tf.ones_like(flags)
    return tf.cast(apply_mask(flags, mask, 0), tf.bool)


@keras.saving.register_keras_serializable("tf_segops", "KeptIds")
class _KeptIds(keras.Operation):  # type: ignore[misc]
    """`_kept_ids` as a node of a functional model, for a user who passes the mask on by hand."""

    def __init__(self, padding_id: int | None, name: str | None = None) -> None:
        super().__init__(name=name)
        self.padding_id = padding_id

    def call(self, ids: Any, kept: Any = None) -> Any:
        return _kept_ids(ids, kept, self.padding_id)

    def compute_output_spec(self, ids: Any, kept: Any = None) -> Any:
        return keras.KerasTensor(ids.shape, "bool", sparse=ids.sparse, ragged=ids.ragged)


def mask_of_rows(ids: Any, mask: Any, padding_id: int | None, combiner: str | None) -> Any:
    """A sequence of results has a mask, which is false where every id is masked or padding."""
    sequence_rank = 2 if combiner is None else 3
    if (mask is None and padding_id is None) or (_rank(ids) or 0) < sequence_rank:
        return None
    if combiner is None:
        kept = _kept_ids(ids, mask, padding_id)
        return tf.RaggedTensor.from_sparse(kept) if isinstance(kept, tf.SparseTensor) else kept
    if padding_id is not None:
        mask = _kept_ids(ids, mask, padding_id)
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
