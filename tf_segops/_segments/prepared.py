"""Entries that are grouped once, for any number of reductions."""

# ExtensionType cannot read `X | None`.
# ruff: noqa: UP045

from typing import Any, Optional

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import TensorLike, as_ids, as_tensor, cast, optional
from tf_segops._runtime.halves import as_weights
from tf_segops._runtime.shapes import as_int64, as_shape, shape_of
from tf_segops._segments.entries import Entries, Plans, spread


class Plan(tf.experimental.ExtensionType):  # type: ignore[misc]
    """Segment s owns the entries order[offsets[s] : offsets[s + 1]]. The rest are in that order."""

    __name__ = "tf_segops.Plan"

    offsets: tf.Tensor
    order: tf.Tensor
    rows: Optional[tf.Tensor]
    weights: Optional[tf.Tensor]

    @staticmethod
    def group(name: str, ids: tf.Tensor, count: TensorLike, rows: Any, weights: Any) -> "Plan":
        offsets, order = ops.plan(ids_name=name)(ids, as_int64(count))
        in_order = Entries(order, None)
        return Plan(
            offsets,
            order,
            None if rows is None else cast(spread(rows, in_order), tf.int64),
            None if weights is None else spread(tf.stop_gradient(weights), in_order),
        )

    def as_inputs(self, dtype: tf.DType | None) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        """Its weights are left out unless it is told the dtype of the data."""
        weights = [] if dtype is None else [as_weights(w, dtype) for w in optional(self.weights)]
        return [self.offsets, self.order, self.order if self.rows is None else self.rows], weights


class Segments(tf.experimental.ExtensionType):  # type: ignore[misc]
    """A graph's edges, or any other entries, sorted once for every layer and step that uses them.

    It stands for `segment_ids`, `num_segments` and `indices` in `segment_reduce`, `segment_softmax`
    and `gather_dot`. Weights and results for each entry stay in the order given here. It passes
    through `tf.function`, `tf.data`, XLA and SavedModels.

    >>> edges = so.Segments([1, 1, 0], 3, indices=[0, 2, 1], num_rows=3)
    >>> so.segment_reduce([[1.0], [2.0], [4.0]], edges).numpy().tolist()
    [[2.0], [5.0], [0.0]]

    Args:
      segment_ids: A vector of ids below `num_segments`. A negative id drops its entry.
      num_segments: The number of segments.
      indices: The row of the data that each entry reads. Without them, entry `i` reads row `i`.
      num_rows: The number of rows of the data. With it, gradients need no sort either.
      weights: A factor for each entry, or for each entry and head. Any that a call gives multiply
        these. `segment_reduce` alone uses them.
    """

    __name__ = "tf_segops.Segments"

    segment_ids: Optional[tf.Tensor]
    row_splits: Optional[tf.Tensor]  # In place of the ids.
    indices: Optional[tf.Tensor]
    weights: Optional[tf.Tensor]
    by_segment: Optional[Plan]
    by_row: Optional[Plan]

    def __init__(
        self,
        segment_ids: TensorLike,
        num_segments: TensorLike,
        indices: TensorLike | None = None,
        num_rows: TensorLike | None = None,
        weights: TensorLike | None = None,
    ) -> None:
        if isinstance(getattr(weights, "value", None), tf.Variable) or isinstance(
            weights, tf.Variable
        ):
            raise TypeError(
                "Segments keep fixed weights. Pass a variable to segment_reduce instead"
            )
        indices = None if indices is None else as_ids(indices)
        weights = None if weights is None else as_tensor(weights)
        if indices is None and num_rows is not None:
            raise ValueError("num_rows needs indices")
        ids = splits = by_segment = by_row = None
        if isinstance(segment_ids, _RowSplits):
            splits = segment_ids.splits
        else:
            ids = as_ids(segment_ids)
            with tf.control_dependencies(_require_one_each(ids, indices=indices, weights=weights)):
                ids = tf.identity(ids)
            by_segment = Plan.group("segment_ids", ids, num_segments, indices, weights)
            if indices is not None and num_rows is not None:
                # So that the transpose drops the same entries.
                indices = tf.where(ids < 0, -tf.ones([], indices.dtype), indices)
                by_row = Plan.group("indices", indices, num_rows, ids, weights)
        # TensorFlow takes fields apart in the order assigned, and rebuilds in the order declared.
        self.segment_ids, self.row_splits = ids, splits
        self.indices, self.weights = indices, weights
        self.by_segment, self.by_row = by_segment, by_row

    @staticmethod
    def from_row_splits(
        row_splits: TensorLike, indices: TensorLike | None = None, weights: TensorLike | None = None
    ) -> "Segments":
        """For entries that are in order already, such as a ragged tensor's. It does no work.

        >>> rows = so.Segments.from_row_splits([0, 2, 3])
        >>> so.segment_reduce([1.0, 2.0, 4.0], rows).numpy().tolist()
        [3.0, 4.0]
        """
        return Segments(_RowSplits(as_ids(row_splits)), None, indices, None, weights)

    @property
    def num_segments(self) -> Any:
        """An int, or a tensor where that is not known while tracing."""
        bounds = self.row_splits if self.by_segment is None else self.by_segment.offsets
        return shape_of(bounds)[0] - 1


class _RowSplits:
    def __init__(self, splits: tf.Tensor) -> None:
        self.splits = splits


def _require_one_each(ids: tf.Tensor, **others: tf.Tensor | None) -> list[Any]:
    checks = []
    for name, other in others.items():
        if other is None:
            continue
        message = f"{name} must have an item for each of the segment_ids"
        if not (other.shape if name == "indices" else other.shape[:1]).is_compatible_with(
            ids.shape
        ):
            raise ValueError(f"{message}, but has shape {other.shape} beside {ids.shape}")
        if not (other.shape.is_fully_defined() and ids.shape.is_fully_defined()):
            checks.append(tf.debugging.assert_equal(tf.shape(other)[0], tf.size(ids), message))
    return checks


def entries_of(
    segments: Segments, per_entry: Any, dtype: tf.DType | None = None, weights: Any = None
) -> Entries:
    """`per_entry` has a row for each entry, unless there are indices. With the dtype of the data,
    the entries have weights: the fixed ones times `weights`."""
    ids = segments.segment_ids
    if ids is None:
        places = segments.indices
        if places is None:
            is_ragged = isinstance(per_entry, tf.RaggedTensor)
            count = per_entry.nrows() if is_ragged else shape_of(as_tensor(per_entry))[0]
            places = tf.zeros(as_shape(as_int64(count)[None]), tf.int32)
        ids = ops.bag_of_each_id(layout="ragged")(
            as_int64(0), places, [segments.row_splits], [], []
        )
    factors = [as_weights(w, dtype) for w in (segments.weights, weights) if dtype and w is not None]
    if len(factors) == 2:
        factors = [_product(*factors)]
    plans = None
    if segments.by_segment is not None:
        fixed = dtype if weights is None else None
        transposed = ([], []) if segments.by_row is None else segments.by_row.as_inputs(fixed)
        plans = Plans(*segments.by_segment.as_inputs(fixed), *transposed)
    return Entries(ids, segments.num_segments, segments.indices, next(iter(factors), None), plans)


def _product(one: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """Either may lack the axis of heads."""
    if one.shape.rank is None or other.shape.rank is None:
        return tf.transpose(tf.transpose(one) * tf.transpose(other))
    fewer, more = sorted((one, other), key=lambda own: own.shape.rank)
    return more * (fewer if fewer.shape.rank == more.shape.rank else fewer[:, None])


def refuse_beside_segments(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise ValueError(f"{name} must be left out, since the Segments have their own")
