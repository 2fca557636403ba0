"""What a lookup is, from the user's call down to the op, and back up in its gradient."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import LINEAR_COMBINERS, TensorLike, check_choice, optional
from tf_segops._runtime.attributes import Arguments
from tf_segops._runtime.shapes import as_int64, count_rows, flatten, shape_of
from tf_segops._segments.entries import Entries, is_empty
from tf_segops._tables import rows_in_use
from tf_segops._tables.table import Table


class IdFilter(NamedTuple):
    """Which ids count. These are attributes of the ops, which take an optional id as a list."""

    padding_id: tuple[int, ...] = ()
    bad_indices_policy: str = "ERROR"
    drop_negative_ids: bool = False
    positive_weights_only: bool = False
    default_id: tuple[int, ...] = ()  # For a bag in which none counts.

    @staticmethod
    def of(padding_id: int | None, bad_indices_policy: str) -> "IdFilter":
        if padding_id is None and bad_indices_policy == "ERROR":
            return ALL_IDS
        check_choice("bad_indices_policy", bad_indices_policy, ("ERROR", "IGNORE"))
        return IdFilter(tuple(map(operator.index, optional(padding_id))), bad_indices_policy)


ALL_IDS = IdFilter()
FOUND_KEYS = IdFilter(drop_negative_ids=True)  # For the rows of keys, where -1 is padding.


@functools.lru_cache(maxsize=1024)
def attributes_of(id_filter: IdFilter) -> dict[str, Any]:
    """Those that are not at their default."""
    return {k: v for k, v in id_filter._asdict().items() if v != getattr(ALL_IDS, k)}


@dataclasses.dataclass(slots=True)
class Lookup:
    """Bags of ids, and how each becomes a row. The lists are optional inputs of the op."""

    layout: str
    ids: tf.Tensor
    partition: list[tf.Tensor]
    dense_shape: list[tf.Tensor]
    weights: TensorLike | None = None
    # For the op to compare, unless it is `partition` itself.
    weight_partition: Sequence[tf.Tensor] = ()
    combiner: str = "sum"
    id_filter: IdFilter = ALL_IDS
    max_norm: tf.Tensor | None = None
    finish: Callable[[Any], Any] | None = None  # Gives the op's result the structure of the ids.

    @staticmethod
    def of_op(op: Arguments) -> "Lookup":
        return Lookup(
            op.attr("layout"),
            op["ids"],
            op.all("partition"),
            op.all("dense_shape"),
            op["weights"],
            op.all("weight_partition"),
            op.attr("combiner"),
            IdFilter(*map(op.attr, IdFilter._fields)),
            op["max_norm"],
        )

    def run(self, table: Table, name: str | None = None) -> tf.Tensor:
        """Runs the op, and takes what its gradient will need."""
        attrs = attributes_of(self.id_filter)
        op = table.bind(ops.embedding_bag, layout=self.layout, combiner=self.combiner, **attrs)
        bags = table.shards, self.ids, self.partition, self.dense_shape
        if self.weights is None and self.max_norm is None and self.combiner in LINEAR_COMBINERS:
            return op(*bags, [], [], [], name=name)
        scales = optional(self.weights), list(self.weight_partition), optional(self.max_norm)
        return self.take_rows(table, op(*bags, *scales, name=name))

    def take_rows(self, table: Table, result: tf.Tensor) -> tf.Tensor:
        """Follows the op with a copy of the rows that it read, if its gradient may need them."""
        scales = optional(self.weights), optional(self.max_norm)
        if not rows_in_use.will_be_needed(table, self.combiner, *scales):
            return result
        # The op's own inputs are passed if possible: anything derived would always be computed.
        if self.id_filter.default_id:
            entries, _ = self.entries(count_rows(table.shards))
            return rows_in_use.take(table, result, entries.rows, entries.segment_ids)
        filtering = self.weights if self.id_filter.positive_weights_only else None
        return rows_in_use.take(table, result, self.ids, None, filtering, self.id_filter.padding_id)

    def entries(self, num_rows: Any, checks_ids: bool = False) -> tuple[Entries, Any]:
        """An entry per id and then one per default, and the shape of the bags."""
        attrs = attributes_of(self.id_filter._replace(default_id=()))
        bag_numbers = ops.bag_of_each_id(layout=self.layout, checks_ids=checks_ids, **attrs)(
            as_int64(num_rows),
            self.ids,
            self.partition,
            self.dense_shape,
            optional(self.weights) if self.id_filter.positive_weights_only else [],
        )
        shape = self.shape_of_bags()
        num_bags = math.prod(shape) if isinstance(shape, list) else tf.reduce_prod(shape)
        entries = Entries(flatten(bag_numbers), num_bags, flatten(self.ids), flatten(self.weights))
        for default_id in self.id_filter.default_id:
            entries = _with_defaults(entries, default_id)
        return entries, shape

    def shape_of_bags(self) -> Any:
        """A list or an int64 tensor."""
        if self.layout == "single":
            return shape_of(self.ids)
        if self.layout == "padded":
            return shape_of(self.ids)[:-1]
        if self.layout == "ragged":
            return [shape_of(self.partition[0])[0] - 1]
        # Slicing even an eager tensor takes longer than a small gradient.
        static = tf.get_static_value(self.dense_shape[0])
        sizes = self.dense_shape[0] if static is None else static.tolist()
        return sizes[: 1 if self.layout == "sparse_rows" else -1]


def shaped_as_bags(rows: tf.Tensor, shape: Any) -> tf.Tensor:
    """Undoes the flattening of the bags in `Lookup.entries`."""
    if isinstance(shape, list) and len(shape) == 1:
        return rows
    return tf.reshape(rows, tf.concat([tf.cast(shape, tf.int64), tf.shape(rows, tf.int64)[1:]], 0))


def _with_defaults(entries: Entries, default_id: int) -> Entries:
    bags = tf.range(as_int64(entries.num_segments))
    empty_bags = tf.where(is_empty(entries), bags, -tf.ones_like(bags))
    rows = tf.concat([tf.cast(entries.rows, tf.int64), tf.zeros_like(bags) + default_id], 0)
    weights = entries.weights
    if weights is not None:
        weights = tf.concat([weights, tf.ones_like(bags, weights.dtype)], 0)
    return Entries(
        tf.concat([entries.segment_ids, empty_bags], 0), entries.num_segments, rows, weights
    )
