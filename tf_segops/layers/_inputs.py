"""What Keras hands a layer, as what the ops take."""

from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from tf_segops._arguments import TensorLike, as_ids
from tf_segops._bags import ids_from_lists
from tf_segops._gather_nd import gather_nd
from tf_segops._library import build_info


def from_lists(value: Any) -> Any:
    """Keras would take lists of numbers for a structure of many inputs."""
    if isinstance(value, Mapping):
        return {name: from_lists(item) for name, item in value.items()}
    return ids_from_lists(value, ragged=False) if isinstance(value, list) else value


def integer_ids(ids: TensorLike) -> Any:
    """A `keras.Input` casts ids to float32 unless it is told their type."""
    if not isinstance(ids, (tf.RaggedTensor, tf.SparseTensor)):
        ids = as_ids(ids)
    if ids.dtype is tf.string:
        raise TypeError("ids must be integers, got strings: look them up or hash them first")
    return ids if ids.dtype in (tf.int16, tf.int32, tf.int64) else tf.cast(ids, tf.int64)


def apply_mask(ids: Any, mask: Any, padding_id: int) -> Any:
    """Replaces the ids where `mask` is false. It has an element for each id, or for each bag."""
    if mask is None:
        return ids
    if isinstance(ids, tf.SparseTensor):
        if isinstance(mask, tf.SparseTensor):
            return ids.with_values(apply_mask(ids.values, mask.values, padding_id))
        kept = gather_nd(mask, ids.indices[:, : len(mask.shape)])
        return ids.with_values(apply_mask(ids.values, kept, padding_id))
    mask, padding = tf.cast(mask, tf.bool), tf.constant(padding_id, tf.int64)
    if masks_bags(ids, mask):
        mask = tf.expand_dims(mask, -1)
    if isinstance(ids, tf.RaggedTensor):
        mask = mask & (ids == ids)  # tf.where does not broadcast to ragged rows.
        return ids.with_flat_values(apply_mask(ids.flat_values, mask.flat_values, padding_id))
    return tf.where(mask, tf.cast(ids, tf.int64), padding)


def masks_bags(ids: Any, mask: Any) -> bool:
    return len(mask.shape) < len(ids.shape)


def should_compile(ids: Iterable[Any] = ()) -> bool:
    """Whether Keras may use XLA, as it does unasked where it sees a GPU.

    Not there without GPU kernels, nor for ragged or sparse ids, whose every batch has another size.
    """
    if not tf.config.get_visible_devices("GPU"):
        return True
    return bool(build_info()["cuda_targets"]) and not any(x.ragged or x.sparse for x in ids)
