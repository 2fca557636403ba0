"""Lookups in shards on several devices, or out of our ops' reach. Each is reduced where it lives,
or else gives up the rows in use, so no table moves."""

from typing import Any

import tensorflow as tf

from tf_segops import _entries as steps
from tf_segops import _ops, _rows_in_use
from tf_segops._arguments import LINEAR_COMBINERS, cast, compute_type, optional
from tf_segops._entries import Entries
from tf_segops._lookup import Lookup
from tf_segops._shapes import as_int64, count_rows, per_row
from tf_segops._table import Table


def reduce_entries(
    table: Table, entries: Entries, combiner: str, max_norm: list[tf.Tensor]
) -> tf.Tensor:
    """One row per segment. The rows of `entries` must have been checked."""
    is_linear = combiner in LINEAR_COMBINERS
    rows, start = cast(entries.rows, tf.int64), 0
    partials, counts = [], []
    for shard in table.split() if len(table.shards) > 1 else [table]:
        end = start + count_rows(shard.shards)
        own = tf.where((entries.segment_ids >= 0) & (rows >= start) & (rows < end))
        part = Entries(
            tf.gather_nd(entries.segment_ids, own),
            entries.num_segments,
            tf.gather_nd(rows, own) - start,
            None if entries.weights is None else _take(entries.weights, own),
        )
        partials.append(_reduce_shard(shard, part, "sum" if is_linear else combiner, max_norm))
        counts.append(part)
        start = end

    dtype = partials[0].dtype
    if is_linear:
        total = tf.add_n([cast(partial, compute_type(dtype)) for partial in partials])
        if combiner != "sum":
            scales = steps.reciprocal_divisors(entries, combiner, total.dtype)
            total *= per_row(scales, total)
        return cast(total, dtype)

    # Merges the partial results as entries of their own, leaving out those of empty segments.
    numbers = tf.range(as_int64(entries.num_segments))
    ids = [tf.where(steps.is_empty(part), -tf.ones_like(numbers), numbers) for part in counts]
    merged = Entries(tf.concat(ids, 0), entries.num_segments)
    return steps.reduce([tf.concat(partials, 0)], dtype, merged, combiner)


def _take(weights: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
    return _ops.gather_nd.on_tensors(sparse_gradient=False)(weights, positions)


def _reduce_shard(shard: Table, part: Entries, combiner: str, max_norm: list[Any]) -> tf.Tensor:
    shard.read_if_tangents(optional(part.weights) + max_norm)
    rows = part.rows
    if shard.is_out_of_reach:
        rows = steps.fetch_rows(shard, rows, part.segment_ids)
    lookup = Lookup(
        shard.shards,
        rows,
        [part.segment_ids[:, None]],
        [tf.reshape(as_int64(part.num_segments), [1])],
        part.weights,
        combiner,
        {"layout": "sparse_rows"},
        next(iter(max_norm), None),
    )
    return _rows_in_use.run(shard, lookup, [])
