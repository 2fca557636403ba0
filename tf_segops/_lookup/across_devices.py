"""Lookups in shards on several devices, or out of our ops' reach. Each is reduced where it lives,
or else gives up the rows in use, so no table moves."""

import tensorflow as tf

from tf_segops._lookup.description import Lookup
from tf_segops._runtime import ops
from tf_segops._runtime.arguments import LINEAR_COMBINERS, cast, compute_type, optional
from tf_segops._runtime.shapes import as_int64, count_rows, per_row
from tf_segops._segments.divisors import reciprocal_divisors
from tf_segops._segments.entries import Entries, is_empty, reduce_entries
from tf_segops._tables.table import Table


def reduce_across_devices(
    table: Table, entries: Entries, combiner: str, max_norm: tf.Tensor | None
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
            scales = reciprocal_divisors(entries, combiner, total.dtype)
            total *= per_row(scales, total)
        return cast(total, dtype)

    # Merges the partial results as entries of their own, leaving out those of empty segments.
    numbers = tf.range(as_int64(entries.num_segments))
    ids = [tf.where(is_empty(part), -tf.ones_like(numbers), numbers) for part in counts]
    merged = Entries(tf.concat(ids, 0), entries.num_segments)
    return reduce_entries([tf.concat(partials, 0)], dtype, merged, combiner)


def _take(weights: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
    return ops.gather_nd.on_tensors(sparse_gradient=False)(weights, positions)


def _reduce_shard(
    shard: Table, part: Entries, combiner: str, max_norm: tf.Tensor | None
) -> tf.Tensor:
    shard.read_if_tangents(optional(part.weights) + optional(max_norm))
    rows = part.rows
    if shard.is_out_of_reach:
        rows = shard.fetch(rows, part.segment_ids)
    lookup = Lookup(
        "sparse_rows",
        rows,
        [part.segment_ids[:, None]],
        [tf.reshape(as_int64(part.num_segments), [1])],
        part.weights,
        combiner=combiner,
        max_norm=max_norm,
    )
    return lookup.run(shard)
