"""Ragged arguments, expressed through the dense ops."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import TensorLike, as_ids

DenseReduction = Callable[[tf.Tensor, tf.Tensor, Any], tf.Tensor]


def values_if_splits_match(ragged: tf.RaggedTensor, splits: tf.Tensor, message: str) -> Any:
    """`ragged.values`, behind a check that its rows are those of `splits`."""
    if ragged.row_splits is splits:
        return ragged.values
    check = tf.debugging.assert_equal(tf.cast(ragged.row_splits, splits.dtype), splits, message)
    with tf.control_dependencies([check]):
        return tf.identity(ragged.values)


def reduce_ragged(
    reduce: DenseReduction, data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike
) -> tf.Tensor | tf.RaggedTensor:
    """Each output row is as long as the longest row of its segment."""
    message = "segment_ids.shape must be a prefix of data.shape"
    if isinstance(segment_ids, tf.RaggedTensor):
        if not isinstance(data, tf.RaggedTensor):
            raise ValueError(f"{message}, but segment_ids is ragged and data is not")
        values = values_if_splits_match(data, segment_ids.row_splits, message)
        return reduce_ragged(reduce, values, segment_ids.values, num_segments)
    if not isinstance(data, tf.RaggedTensor):
        return reduce(data, segment_ids, num_segments)
    segment_ids = as_ids(segment_ids)
    if (segment_ids.shape.rank or 1) > 1:
        return reduce_ragged(reduce, data, tf.RaggedTensor.from_tensor(segment_ids), num_segments)

    lengths = data.row_lengths()
    longest = ops.segment_reduce.on_tensors(combiner="max")(
        [lengths], segment_ids, as_ids(num_segments), [], [], []
    )
    splits = tf.concat([tf.zeros([1], longest.dtype), tf.cumsum(longest)], 0)
    # Dropped rows get targets that end just below zero.
    starts = tf.where(segment_ids < 0, -lengths, tf.gather(splits, tf.maximum(segment_ids, 0)))
    targets = tf.ragged.range(starts, starts + lengths).values
    values = reduce_ragged(reduce, data.values, targets, splits[-1])
    return tf.RaggedTensor.from_row_splits(values, splits, validate=False)
