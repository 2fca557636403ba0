"""The fused lookup behind `embedding_bag` and the `nn` functions."""

import operator
from typing import Any

import tensorflow as tf

from tf_segops import _ops, _private, _rows_in_use
from tf_segops._arguments import LINEAR_COMBINERS, TensorLike, check_choice
from tf_segops._bags import Bags, as_bags
from tf_segops._entries import Entries, gather_rows, sum_by_segment
from tf_segops._halves import as_weights
from tf_segops._lookup import Lookup, shaped_as_bags
from tf_segops._scattered_shards import reduce_entries
from tf_segops._shapes import as_int64, count_rows, per_row
from tf_segops._table import Table, shards_of

BAG_COMBINERS = (*LINEAR_COMBINERS, "max", "min")


@_private.skip_autograph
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
    rules = bag_rules(padding_id, bad_indices_policy)
    return look_up(params, ids, weights, combiner, max_norm, name, rules)


def bag_rules(padding_id: int | None, bad_indices_policy: str) -> dict[str, Any]:
    rules: dict[str, Any] = {}
    if padding_id is not None:
        rules["padding_id"] = (operator.index(padding_id),)
    if bad_indices_policy != "ERROR":
        check_choice("bad_indices_policy", bad_indices_policy, ("ERROR", "IGNORE"))
        rules["bad_indices_policy"] = bad_indices_policy
    return rules


def look_up(
    params: TensorLike,
    ids: TensorLike,
    weights: TensorLike | None,
    combiner: str,
    max_norm: TensorLike | None,
    name: str | None,
    rules: dict[str, Any],
    sparse_layout: str = "sparse",
) -> tf.Tensor | tf.RaggedTensor:
    """`rules` holds the op's attributes for which ids count."""
    bags = as_bags(ids, weights, sparse_layout)
    table = Table(shards_of(params))
    is_plain = bags.weights is None and max_norm is None and combiner in LINEAR_COMBINERS
    if is_plain and not (table.is_scattered or table.is_out_of_reach):
        op = table.bind(_ops.embedding_bag, layout=bags.layout, combiner=combiner, **rules)
        result = op(table.shards, bags.ids, bags.partition, bags.dense_shape, [], [], [], name=name)
    else:
        result = _look_up_scaled(table, bags, combiner, max_norm, name, rules)
    result = table.as_read(result)
    return result if bags.finish is None else bags.finish(result)


def _look_up_scaled(
    table: Table,
    bags: Bags,
    combiner: str,
    max_norm: TensorLike | None,
    name: str | None,
    rules: dict[str, Any],
) -> tf.Tensor:
    """The lookups that take more than one op, or whose gradient may need the table's values."""
    weights = [] if bags.weights is None else [as_weights(bags.weights, table.dtype)]
    limit = [] if max_norm is None else [as_weights(max_norm, tf.float64)]
    is_apart = table.is_scattered or table.is_out_of_reach
    if is_apart and not table.dtype.is_floating:
        table.read()
    table.read_if_tangents(weights + limit)
    if weights and not table.dtype.is_floating:
        if combiner != "sum" or max_norm is not None:
            raise TypeError(f"a table of {table.dtype.name} takes weights only in a plain sum")
        # Stock takes these. The kernel does not, so this gathers.
        entries, shape = _entries_of(table, bags, weights, rules)
        rows = gather_rows(table.shards, table.dtype, entries.rows, entries.segment_ids)
        return shaped_as_bags(sum_by_segment(rows * per_row(entries.weights, rows), entries), shape)
    if is_apart and table.dtype.is_floating:
        entries, shape = _entries_of(table, bags, weights, rules)
        return shaped_as_bags(reduce_entries(table, entries, combiner, limit), shape)

    lookup = Lookup(
        table.shards,
        bags.ids,
        bags.partition,
        bags.dense_shape,
        next(iter(weights), None),
        combiner,
        {"layout": bags.layout, **rules},
        next(iter(limit), None),
    )
    return _rows_in_use.run(table, lookup, bags.weight_partition, name)


def _entries_of(
    table: Table, bags: Bags, weights: list[tf.Tensor], rules: dict[str, Any]
) -> tuple[Entries, Any]:
    """Makes the checks that the lookup op would."""
    checks = [
        tf.debugging.assert_equal(
            tf.cast(own, tf.int64),
            tf.cast(bags.partition[0], tf.int64),
            "weights must be shaped like ids",
        )
        for own in bags.weight_partition
    ]
    for default_id in rules.get("default_id", ()):
        message = f"default_id = {default_id} is not a row of the table"
        is_row = (default_id >= 0) & (default_id < as_int64(count_rows(table.shards)))
        checks.append(tf.debugging.Assert(is_row, [message]))
    checks += [
        tf.debugging.assert_equal(
            tf.shape(own), tf.shape(bags.ids), "weights must be shaped like ids"
        )
        for own in weights
    ]
    rules = {"layout": bags.layout, "checks_ids": True, **rules}
    layout = (bags.ids, bags.partition, bags.dense_shape)
    with tf.control_dependencies(checks):
        return Lookup(table.shards, *layout, next(iter(weights), None), "sum", rules).entries()
