"""The general segment reduction."""

from typing import Any

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import (
    COMPOSITE_COMBINERS,
    SEGMENT_COMBINERS,
    TensorLike,
    as_ids,
    as_size,
    as_tensor,
    check_choice,
)
from tf_segops._runtime.halves import as_weights
from tf_segops._runtime.shapes import flatten, merge_leading_axes, rank_of
from tf_segops._segments.composite import combine
from tf_segops._segments.entries import NO_PLANS, Entries, Plans
from tf_segops._segments.prepared import Segments, entries_of, refuse_beside_segments
from tf_segops._segments.ragged import beside_ragged_ids, flatten_ragged
from tf_segops._tables import rows_in_use
from tf_segops._tables.table import Table


@tf.autograph.experimental.do_not_convert
def segment_reduce(
    data: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike | None = None,
    combiner: str = "sum",
    *,
    indices: TensorLike | None = None,
    weights: TensorLike | None = None,
    empty_value: TensorLike = 0,
    name: str | None = None,
) -> Any:
    """Gathers, weights and reduces rows in one pass.

    Entry `i` contributes `weights[i] * data[indices[i]]` to segment `segment_ids[i]`.

    >>> nodes = tf.constant([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    >>> sources, targets = [0, 2, 1], [1, 1, 0]
    >>> so.segment_reduce(nodes, targets, 3, "mean", indices=sources).numpy().tolist()
    [[3.0, 4.0], [3.0, 4.0], [0.0, 0.0]]

    Args:
      data: A tensor, variable or ragged tensor. Without `indices`, its shape starts with that of
        `segment_ids`. Ragged rows are reduced position by position.
      segment_ids: Ids below `num_segments`, in any order. A negative id drops its entry. Or
        `Segments`, which stand for `num_segments` and `indices` too.
      num_segments: The number of output rows.
      combiner: "sum", "mean", "sqrtn", "max", "min" or "prod". The mean divides by the sum of the
        weights and sqrtn by the root of their squares; both give 0 where that is 0. Also "std", the
        standard deviation about the weighted mean; "logsumexp", of `sum(weights * exp(data))`; and
        "argmax" or "argmin", the number of the first entry that has the extreme, or -1.
      indices: The row of `data` that each entry reads, shaped like `segment_ids`.
      weights: For floating-point data, a factor per entry, shaped like `segment_ids`. With one more
        axis, a factor per entry and head, where the heads are the first axis of a row.
      empty_value: The scalar that fills a segment without entries.
      name: A name for the op.

    Returns:
      A tensor with `num_segments` rows. With `indices`, a variable's gradient is `IndexedSlices`.
    """
    plans = None
    if isinstance(segment_ids, Segments):
        if isinstance(num_segments, str):
            combiner, num_segments = num_segments, None
        refuse_beside_segments(num_segments=num_segments, indices=indices)
        data = data if hasattr(data, "dtype") else as_tensor(data)
        entries = entries_of(segment_ids, data, tf.as_dtype(data.dtype), weights)
        segment_ids, num_segments, indices, weights, plans = vars(entries).values()
    elif num_segments is None:
        raise TypeError("num_segments is needed, unless segment_ids are Segments")
    check_choice("combiner", combiner, SEGMENT_COMBINERS)
    if isinstance(data, tf.RaggedTensor) or isinstance(segment_ids, tf.RaggedTensor):
        while isinstance(segment_ids, tf.RaggedTensor) and indices is not None:
            indices = beside_ragged_ids("indices", indices, segment_ids)
            weights = beside_ragged_ids("weights", weights, segment_ids)
            segment_ids = segment_ids.values
        if isinstance(data, tf.RaggedTensor) and indices is not None:
            kept = tf.where(as_ids(segment_ids) < 0, tf.zeros_like(indices), as_ids(indices))
            data, indices = tf.gather(data, kept), None
        flat = flatten_ragged(data, segment_ids, num_segments, weights)
        options = {"indices": indices, "weights": flat.weights, "empty_value": empty_value}
        result = segment_reduce(*flat[:3], combiner, **options, name=name)
        return flat.shaped(flat.as_entries(result) if combiner.startswith("arg") else result)
    if combiner in COMPOSITE_COMBINERS:
        entries = Entries(as_ids(segment_ids), num_segments, indices, weights, plans)
        return _composite(data, entries, combiner, empty_value)
    return _reduce(
        data, segment_ids, num_segments, combiner, indices, weights, empty_value, plans, name
    )


def gather_entries(data: TensorLike, entries: Entries) -> tf.Tensor:
    """Each entry's row, or zeros for one that is dropped."""
    own = entries.one_per_segment()
    return _reduce(data, own.segment_ids, own.num_segments, "sum", own.rows, None, 0)


def _composite(data: TensorLike, entries: Entries, combiner: str, empty: TensorLike) -> tf.Tensor:
    ids, count, plans = entries.segment_ids, entries.num_segments, entries.plans
    flat = Entries(flatten(ids), count)
    if entries.rows is None:
        rows = as_tensor(data)
        rows = merge_leading_axes(rows, rank_of(ids), flat.count())
    else:
        rows = gather_entries(data, flat.replace(rows=flatten(as_ids(entries.rows))))
    if entries.weights is not None:
        weights = as_weights(entries.weights, rows.dtype)
        flat = flat.replace(weights=merge_leading_axes(weights, rank_of(ids), flat.count()))
    if plans is not None:
        offsets, order, _ = plans.plan
        plans = NO_PLANS._replace(plan=[offsets, order, order])

    def reduce(terms: tf.Tensor, combiner: str, weights: Any, empty: Any) -> tf.Tensor:
        return _reduce(terms, flat.segment_ids, count, combiner, None, weights, empty, plans)

    return combine(reduce, rows, flat, combiner, empty)


def _reduce(
    data: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike,
    combiner: str,
    indices: TensorLike | None,
    weights: TensorLike | None,
    empty_value: TensorLike,
    plans: Plans | None = None,
    name: str | None = None,
) -> tf.Tensor:
    table = Table([data])
    if indices is None:
        table.read()
    sparse_gradient, segment_ids = table.is_variable, as_ids(segment_ids)
    factors = [] if weights is None else [as_weights(weights, table.dtype)]
    fills_zeros = type(empty_value) is int and empty_value == 0
    fill = [] if fills_zeros else [tf.convert_to_tensor(empty_value, table.dtype)]
    rows = [] if indices is None else [as_ids(indices)]
    table.read_if_tangents(factors + fill)
    if plans is not None and not table.is_variable:
        inputs = table.shards, segment_ids, as_size(num_segments), rows, factors, fill
        return table.as_read(ops.planned_reduce(combiner=combiner)(*inputs, *plans, name=name))
    if table.is_out_of_reach:
        rows = [table.fetch(rows[0], segment_ids)]
    result = table.bind(ops.segment_reduce, combiner=combiner, sparse_gradient=sparse_gradient)(
        table.shards, segment_ids, as_size(num_segments), rows, factors, fill, name=name
    )
    if rows_in_use.will_be_needed(table, combiner, factors):
        result = rows_in_use.take(table, result, rows[0], segment_ids)
    return table.as_read(result)
