import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_segops._gather.gather_nd import gather_nd
from tf_segops._keras import keras
from tf_segops._keras.calls import set_keras_mask
from tf_segops._runtime.arguments import (
    SEGMENT_COMBINERS,
    TensorLike,
    as_tensor,
    cast,
    check_choice,
)
from tf_segops._runtime.shapes import merge_leading_axes
from tf_segops._segments.prepared import Segments, entries_of, refuse_beside_segments
from tf_segops._segments.reduce import segment_reduce
from tf_segops.layers._base import FusedLayer
from tf_segops.layers._inputs import from_lists, given, integer_ids
from tf_segops.layers._masks import drop_masked


@keras.saving.register_keras_serializable("tf_segops")
class SegmentReduce(FusedLayer):
    """`segment_reduce` as a layer, for message passing and pooling.

    >>> nodes = tf.constant([[1.0], [2.0], [4.0]])
    >>> layer = so.layers.SegmentReduce("sum")
    >>> layer(nodes, tf.constant([1, 1]), indices=tf.constant([0, 2])).numpy().tolist()
    [[0.0], [5.0], [0.0]]

    Args:
      combiner: One of `segment_reduce`'s.
      num_segments: The number of output rows, unless a call gives it. Without either, it is the
        number of rows of `data` if there are `indices`, and otherwise the largest id plus one.
      empty_value: The scalar that fills a segment without entries.

    Call arguments:
      data, segment_ids, num_segments, indices, weights: As in `segment_reduce`.
      mask: False for each row of `data`, or step of one, to leave out. By default, the mask that
        `data` has. A mask on `segment_ids`, `indices` or `weights` drops those entries. With
        `indices` and no `num_segments`, or `Segments` with a segment for each row, the result has
        the mask of `data` too.
    """

    def __init__(
        self,
        combiner: str = "sum",
        num_segments: int | None = None,
        empty_value: float = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_choice("combiner", combiner, SEGMENT_COMBINERS)
        self.combiner = combiner
        self.num_segments = num_segments
        self.empty_value = empty_value
        self.supports_masking = True

    def __call__(
        self,
        data: Any,
        segment_ids: Any,
        num_segments: Any = None,
        indices: Any = None,
        weights: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Keras takes a number, or `Segments`, only by keyword."""
        mask = from_lists(kwargs.pop("mask", None))
        kwargs |= given(indices=from_lists(indices), weights=from_lists(weights), mask=mask)
        return super().__call__(
            from_lists(data),
            segment_ids=from_lists(segment_ids),
            num_segments=num_segments,
            **kwargs,
        )

    def call(
        self,
        data: TensorLike,
        segment_ids: TensorLike,
        num_segments: TensorLike | None = None,
        indices: TensorLike | None = None,
        weights: TensorLike | None = None,
        mask: Any = None,
        data_mask: Any = None,
        segment_ids_mask: Any = None,
        indices_mask: Any = None,
        weights_mask: Any = None,
    ) -> tf.Tensor:
        """Keras passes the mask of each argument under its name."""
        is_ragged = isinstance(data, tf.RaggedTensor)
        data = data if is_ragged else tf.convert_to_tensor(data)
        data = cast(data, tf.as_dtype(self.compute_dtype)) if data.dtype.is_floating else data
        mask = data_mask if mask is None else mask
        masks = {"segment_ids": segment_ids_mask, "indices": indices_mask, "weights": weights_mask}
        is_masked = any(own is not None for own in (mask, *masks.values()))
        reduce = functools.partial(
            segment_reduce, combiner=self.combiner, empty_value=self.empty_value
        )
        if is_masked and (is_ragged or isinstance(segment_ids, tf.RaggedTensor)):
            raise ValueError("ragged data and ids take no mask: leave those items out of them")
        are_nodes = False
        if isinstance(segment_ids, Segments):
            refuse_beside_segments(num_segments=num_segments, indices=indices)
            if not is_masked:
                return reduce(data, segment_ids, weights=weights)
            entries = entries_of(segment_ids, data, data.dtype, weights)
            segment_ids, num_segments, indices, weights, _ = vars(entries).values()
            are_nodes = indices is not None

        segment_ids = integer_ids(segment_ids)
        indices = None if indices is None else integer_ids(indices)
        if num_segments is None:
            num_segments = self.num_segments
        keeps_rows = num_segments is None and indices is not None
        if keeps_rows:
            num_segments = data.nrows() if is_ragged else tf.shape(data, tf.int64)[0]
        if num_segments is None:
            num_segments = tf.maximum(tf.reduce_max(tf.cast(segment_ids, tf.int64)), -1) + 1

        for name, own in masks.items():
            segment_ids = drop_masked(segment_ids, f"the mask of {name}", own)
        if mask is None:
            result = reduce(data, segment_ids, num_segments, indices=indices, weights=weights)
        else:
            result = _reduce_unmasked(
                reduce, data, mask, segment_ids, num_segments, indices, weights
            )
            if self.combiner.startswith("arg"):  # Each step counted as an entry.
                result //= tf.reduce_prod(
                    tf.shape(mask, tf.int64)[_entry_rank(segment_ids, indices) :]
                )
        if keeps_rows and not is_ragged:
            set_keras_mask(result, mask)
        elif are_nodes:
            set_keras_mask(result, _if_as_many_rows(mask, result))
        return result

    def compute_mask(self, data: Any, previous_mask: Any = None) -> None:
        """Only `call` knows whether the result has the rows of `data`."""

    def get_config(self) -> dict[str, Any]:
        names = ("combiner", "num_segments", "empty_value")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


def _entry_rank(ids: tf.Tensor, indices: tf.Tensor | None) -> Any:
    """The number of leading axes of the data that pick an entry's row."""
    return ids.shape.rank if indices is None else 1


def _if_as_many_rows(mask: Any, result: tf.Tensor) -> Any:
    """Otherwise a mask that leaves out nothing."""
    if mask is None or None not in (mask.shape[0], result.shape[0]):
        return mask if mask is not None and mask.shape[0] == result.shape[0] else None
    count = tf.shape(result)[0]
    rows = tf.where(tf.equal(count, tf.shape(mask)[0]), tf.range(count), -1)
    return ~gather_nd(~tf.cast(mask, tf.bool), rows[:, None], bad_indices_policy="IGNORE")


def _reduce_unmasked(
    reduce: Callable[..., tf.Tensor],
    data: tf.Tensor,
    mask: tf.Tensor,
    ids: tf.Tensor,
    num_segments: TensorLike,
    indices: tf.Tensor | None,
    weights: TensorLike | None,
) -> tf.Tensor:
    mask, entry_rank = tf.cast(mask, tf.bool), _entry_rank(ids, indices)
    steps = None
    if mask.shape.rank > entry_rank:
        # A row is a sequence with a mask of its own. Each step becomes an entry, and a segment.
        steps = tf.shape(mask, tf.int64)[entry_rank:]
        steps.set_shape([mask.shape.rank - entry_rank])
        ids, size = _for_each_step(ids, steps), tf.reduce_prod(steps)
        count, num_segments = (
            tf.cast(num_segments, tf.int64),
            tf.cast(num_segments, tf.int64) * size,
        )
        if weights is not None:
            weights = as_tensor(weights)
            missing = [None] * (ids.shape.rank - weights.shape.rank)
            weights = tf.broadcast_to(weights[(..., *missing)], tf.shape(ids))
        if indices is not None:
            data = merge_leading_axes(data, mask.shape.rank, tf.size(mask, tf.int64))
            indices, mask = _for_each_step(indices, steps), tf.reshape(mask, [-1])
    if indices is not None:
        # Looks up what is dropped, so that an entry with a bad index stays to be reported.
        mask = ~gather_nd(~mask, indices[..., None], bad_indices_policy="IGNORE")
    ids = drop_masked(ids, "the mask of data", mask)
    result = reduce(data, ids, num_segments, indices=indices, weights=weights)
    if steps is None:
        return result
    return tf.reshape(result, tf.concat([[count], steps, tf.shape(result, tf.int64)[1:]], 0))


def _for_each_step(numbers: tf.Tensor, steps: tf.Tensor) -> tf.Tensor:
    """Adds axes of sizes `steps`, and counts in those. What is negative stays so."""
    size = tf.reduce_prod(steps)
    starts = tf.cast(numbers, tf.int64)[(..., *[None] * steps.shape[0])] * size
    return starts + tf.reshape(tf.range(size), steps)
