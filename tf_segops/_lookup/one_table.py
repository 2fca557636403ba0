"""The lookup in one table, behind `embedding_bag` and the `nn` functions."""

from typing import Any

import tensorflow as tf

from tf_segops._lookup.across_devices import reduce_across_devices
from tf_segops._lookup.description import IdFilter, Lookup, shaped_as_bags
from tf_segops._lookup.layouts import describe
from tf_segops._runtime.arguments import LINEAR_COMBINERS, TensorLike, cast, check_choice, optional
from tf_segops._runtime.halves import as_weights
from tf_segops._runtime.shapes import as_int64, count_rows, per_row
from tf_segops._segments.entries import Entries, gather_rows, sum_by_segment
from tf_segops._tables.shards import shards_of
from tf_segops._tables.table import Table

BAG_COMBINERS = (*LINEAR_COMBINERS, "max", "min")


@tf.autograph.experimental.do_not_convert
def embedding_bag(
    params: TensorLike,
    ids: TensorLike,
    weights: TensorLike | None = None,
    *,
    combiner: str = "mean",
    padding_id: int | None = None,
    max_norm: TensorLike | None = None,
    bad_indices_policy: str = "ERROR",
    name: str | None = None,
) -> tf.Tensor | tf.RaggedTensor:
    """Looks up bags of ids in a table and reduces each bag to one row.

    >>> table = tf.constant([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    >>> so.embedding_bag(table, tf.ragged.constant([[0, 2], [], [1]])).numpy().tolist()
    [[3.0, 4.0], [0.0, 0.0], [3.0, 4.0]]
    >>> so.embedding_bag(table, [[1, 2, 0]], combiner="sum", padding_id=0).numpy().tolist()
    [[8.0, 10.0]]

    Args:
      params: The table: a tensor, a variable, or a list of them that holds its rows in order.
      ids: A ragged, sparse or dense tensor whose last axis is a bag.
      weights: A factor per id, of the same kind and layout as `ids`.
      combiner: "sum", "mean", "sqrtn", "max" or "min". The mean divides by the sum of the weights
        and sqrtn by the root of their squares; both give 0 where that is 0.
      padding_id: An id to skip. It need not be a row of the table.
      max_norm: Rows with a larger L2 norm count as scaled down to it. The table is not changed.
      bad_indices_policy: "ERROR" raises on an id outside the table; "IGNORE" skips it.
      name: A name for the op.

    Returns:
      A row per bag, zeros for an empty one: the shape of `ids` with its last axis replaced by that
      of a row. The table's gradient is `IndexedSlices` with sorted, unique rows.
    """
    check_choice("combiner", combiner, BAG_COMBINERS)
    id_filter = IdFilter.of(padding_id, bad_indices_policy)
    return look_up(params, describe(ids, weights), combiner, id_filter, max_norm, name)


def look_up(
    params: TensorLike,
    lookup: Lookup,
    combiner: str,
    id_filter: IdFilter,
    max_norm: TensorLike | None = None,
    name: str | None = None,
) -> tf.Tensor | tf.RaggedTensor:
    """Completes `lookup`, which describes the ids and weights, and runs it."""
    table = Table(shards_of(params))
    lookup.combiner, lookup.id_filter = combiner, id_filter
    if lookup.weights is not None:
        lookup.weights = as_weights(lookup.weights, table.dtype)
    if max_norm is not None:
        lookup.max_norm = as_weights(max_norm, tf.float64)
    is_apart = table.spans_devices or table.is_out_of_reach
    if lookup.weights is None and max_norm is None and not is_apart:
        result = lookup.run(table, name)
    else:
        result = _run_with_care(table, lookup, is_apart, name)
    result = table.as_read(result)
    return result if lookup.finish is None else lookup.finish(result)


def _run_with_care(table: Table, lookup: Lookup, is_apart: bool, name: str | None) -> tf.Tensor:
    """For the lookups that may take more than one op, or a read of the table."""
    if is_apart and not table.dtype.is_floating:
        table.read()
    table.read_if_tangents(optional(lookup.weights) + optional(lookup.max_norm))
    if lookup.weights is not None and not table.dtype.is_floating:
        return _weigh_other_numbers(table, lookup)
    if is_apart and table.dtype.is_floating:
        entries, shape = _checked_entries(table, lookup)
        rows = reduce_across_devices(table, entries, lookup.combiner, lookup.max_norm)
        return shaped_as_bags(rows, shape)
    return lookup.run(table, name)


def _weigh_other_numbers(table: Table, lookup: Lookup) -> tf.Tensor:
    """Stock takes weights for integers and complex numbers. Our kernel does not."""
    dtype, combiner = table.dtype, lookup.combiner
    if combiner not in ("sum", "mean") or lookup.max_norm is not None:
        raise TypeError(f"a table of {dtype.name} takes weights only in a plain sum or mean")
    entries, shape = _checked_entries(table, lookup)
    rows = gather_rows(table.shards, dtype, entries.rows, entries.segment_ids)
    wide_type = tf.int64 if dtype.is_integer and dtype.size < 8 else dtype
    rows, weights = cast(rows, wide_type), cast(entries.weights, wide_type)
    result = sum_by_segment(rows * per_row(weights, rows), entries)
    if combiner == "mean":
        masses = per_row(sum_by_segment(weights, entries), result)
        is_zero = cast(tf.equal(masses, 0), wide_type)
        divide = tf.truncatediv if dtype.is_integer else tf.realdiv
        result = divide(result, masses + is_zero) * (1 - is_zero)
    return shaped_as_bags(cast(result, dtype), shape)


def _checked_entries(table: Table, lookup: Lookup) -> tuple[Entries, Any]:
    """Makes the checks that the lookup op would."""
    message = "weights must be shaped like ids"
    checks = [
        tf.debugging.assert_equal(
            tf.cast(own, tf.int64), tf.cast(lookup.partition[0], tf.int64), message
        )
        for own in lookup.weight_partition
    ]
    checks += [
        tf.debugging.assert_equal(tf.shape(own), tf.shape(lookup.ids), message)
        for own in optional(lookup.weights)
    ]
    for default_id in lookup.id_filter.default_id:
        message = f"default_id = {default_id} is not a row of the table"
        is_row = (default_id >= 0) & (default_id < as_int64(count_rows(table.shards)))
        checks.append(tf.debugging.Assert(is_row, [message]))
    with tf.control_dependencies(checks):
        return lookup.entries(count_rows(table.shards), checks_ids=True)
