"""What Keras hands a layer, as what the ops take."""

from collections.abc import Iterable, Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_segops._arguments import TensorLike, as_ids
from tf_segops._bags import ids_from_lists
from tf_segops._gather_nd import gather_nd
from tf_segops._library import build_info
from tf_segops._sparse_reduce import reduce_max


def from_lists(value: Any, ids: Any = None) -> Any:
    """Keras would take lists of numbers for a structure of many inputs.

    Lists that go with ragged `ids` become ragged, even if they are of one length.
    """
    if isinstance(value, Mapping):
        by_name = ids if isinstance(ids, Mapping) else {}
        return {name: from_lists(item, by_name.get(name)) for name, item in value.items()}
    if not isinstance(value, list):
        return value
    return ids_from_lists(value, ragged=isinstance(ids, tf.RaggedTensor))


def given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def integer_ids(ids: TensorLike) -> Any:
    """A `keras.Input` casts ids to float32 unless it is told their type."""
    if not isinstance(ids, (tf.RaggedTensor, tf.SparseTensor)):
        ids = as_ids(ids)
    if ids.dtype is tf.string:
        raise TypeError("ids must be integers, got strings: look them up or hash them first")
    if ids.dtype is tf.float16 or ids.dtype is tf.bfloat16:
        raise TypeError(
            f"ids must be integers, got {ids.dtype.name}, which has rounded any large ones: start "
            "the model with a keras.Input of an integer dtype"
        )
    return ids if ids.dtype in (tf.int16, tf.int32, tf.int64) else tf.cast(ids, tf.int64)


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
    if masks_bags(ids, mask):
        mask = tf.expand_dims(mask, -1)
    if isinstance(ids, tf.RaggedTensor):
        mask = mask & (ids == ids)  # tf.where does not broadcast to ragged rows.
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


def mask_of_bags(ids: Any, mask: Any) -> Any:
    """A sequence of bags keeps a mask, which is false for a bag that was all masked."""
    if mask is None or len(ids.shape) < 3:
        return None
    if isinstance(mask, tf.SparseTensor):
        return reduce_max(tf.cast(mask, tf.int32), -1) > 0
    return mask if masks_bags(ids, mask) else keras.ops.any(mask, -1)


def masks_bags(ids: Any, mask: Any) -> bool:
    return len(mask.shape) < len(ids.shape)


def should_compile(ids: Iterable[Any] = ()) -> bool:
    """Whether Keras may use XLA, as it does unasked where it sees a GPU.

    Not there without GPU kernels, nor for ragged or sparse ids, whose every batch has another size.
    """
    if not tf.config.get_visible_devices("GPU"):
        return True
    return bool(build_info()["cuda_targets"]) and not any(x.ragged or x.sparse for x in ids)
