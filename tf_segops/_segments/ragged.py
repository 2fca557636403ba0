"""Ragged arguments, expressed through the dense ops."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import TensorLike, as_ids
from tf_segops._runtime.halves import as_weights

DenseReduction = Callable[[tf.Tensor, tf.Tensor, Any], tf.Tensor]


def values_if_splits_match(ragged: tf.RaggedTensor, splits: tf.Tensor, message: str) -> Any:
    """`ragged.values`, behind a check that its rows are those of `splits`."""
    if ragged.row_splits is splits:
        return ragged.values
    check = tf.debugging.assert_equal(tf.cast(ragged.row_splits, splits.dtype), splits, message)
    with tf.control_dependencies([check]):
        return tf.identity(ragged.values)


class Flattened(NamedTuple):
    """A reduction of ragged data as one of its flat values. Each row of the result is as long as
    the longest row of its segment."""

    values: tf.Tensor
    segment_ids: Any
    num_segments: Any
    weights: Any = None
    splits: tuple[tf.Tensor, ...] = ()  # Of the result.
    rows: Any = None  # The ragged row of each value, where such a row is an entry.

    def as_entries(self, positions: tf.Tensor) -> tf.Tensor:
        """Turns positions among the values into the numbers of their entries, and keeps -1."""
        if self.rows is None:
            return positions
        return tf.gather(
            tf.pad(tf.cast(self.rows, tf.int64), [[1, 0]], constant_values=-1), positions + 1
        )

    def shaped(self, result: tf.Tensor) -> tf.Tensor | tf.RaggedTensor:
        return tf.RaggedTensor.from_nested_row_splits(result, self.splits, validate=False)


def beside_ragged_ids(name: str, value: Any, segment_ids: tf.RaggedTensor) -> Any:
    """The values of an argument that must have the rows of the ids."""
    message = f"segment_ids.shape must be a prefix of {name}.shape"
    if value is not None and not isinstance(value, tf.RaggedTensor):
        raise ValueError(f"{message}, but segment_ids is ragged and {name} is not")
    return None if value is None else values_if_splits_match(value, segment_ids.row_splits, message)


def flatten_ragged(
    data: Any, segment_ids: Any, num_segments: Any, weights: Any = None
) -> Flattened:
    if isinstance(segment_ids, tf.RaggedTensor):
        values = beside_ragged_ids("data", data, segment_ids)
        weights = beside_ragged_ids("weights", weights, segment_ids)
        return flatten_ragged(values, segment_ids.values, num_segments, weights)
    if not isinstance(data, tf.RaggedTensor):
        return Flattened(data, segment_ids, num_segments, weights)
    segment_ids = as_ids(segment_ids)
    if (segment_ids.shape.rank or 1) > 1:
        weights = None if weights is None else tf.RaggedTensor.from_tensor(weights)
        return flatten_ragged(data, tf.RaggedTensor.from_tensor(segment_ids), num_segments, weights)

    lengths = data.row_lengths()
    longest = ops.segment_reduce.on_tensors(combiner="max")(
        [lengths], segment_ids, as_ids(num_segments), [], [], []
    )
    splits = tf.concat([tf.zeros([1], longest.dtype), tf.cumsum(longest)], 0)
    # Dropped rows get targets that end just below zero.
    starts = tf.where(segment_ids < 0, -lengths, tf.gather(splits, tf.maximum(segment_ids, 0)))
    targets = tf.ragged.range(starts, starts + lengths).values
    rows = data.value_rowids()
    if weights is not None:
        weights = as_weights(weights, data.dtype)
        same_rows = tf.debugging.assert_equal(
            tf.shape(weights), tf.shape(segment_ids), "ragged data takes one weight for each row"
        )
        with tf.control_dependencies([same_rows]):
            weights = tf.gather(weights, rows)
    inner = flatten_ragged(data.values, targets, splits[-1], weights)
    rows = rows if inner.rows is None else tf.gather(rows, inner.rows)
    return inner._replace(splits=(splits, *inner.splits), rows=rows)


def reduce_ragged(
    reduce: DenseReduction, data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike
) -> tf.Tensor | tf.RaggedTensor:
    flat = flatten_ragged(data, segment_ids, num_segments)
    return flat.shaped(reduce(flat.values, flat.segment_ids, flat.num_segments))
