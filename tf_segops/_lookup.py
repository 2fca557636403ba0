"""The inputs and attributes of a lookup op, restated as entries."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from tf_segops import _entries as steps
from tf_segops import _ops
from tf_segops._arguments import optional
from tf_segops._entries import Entries
from tf_segops._shapes import as_int64, count_rows, flatten, shape_of

# The attributes of a collection.
PER_FEATURE = ("feature_tables", "layouts", "combiners", "weighted")
SHARED = ("padding_id", "bad_indices_policy")


@dataclasses.dataclass
class Lookup:
    """The inputs and attributes of one lookup. `rules` holds those for which ids count."""

    shards: list[tf.Tensor]
    ids: tf.Tensor
    partition: list[tf.Tensor]
    dense_shape: list[tf.Tensor]
    weights: tf.Tensor | None
    combiner: str
    rules: dict[str, Any]
    max_norm: tf.Tensor | None = None

    def entries(self) -> tuple[Entries, Any]:
        """An entry per id and then one per default, and the shape of the bags."""
        rules = dict(self.rules)
        default_ids = rules.pop("default_id", [])
        filtering_weights = optional(self.weights) if rules.get("positive_weights_only") else []
        num_rows = as_int64(count_rows(self.shards))
        bag_numbers = _ops.bag_of_each_id(**rules)(
            num_rows, self.ids, self.partition, self.dense_shape, filtering_weights
        )
        if rules["layout"] == "padded":
            shape = shape_of(self.ids)[:-1]
        elif rules["layout"] == "ragged":
            shape = [shape_of(self.partition[0])[0] - 1]
        else:
            # Slicing even an eager tensor takes longer than a small gradient.
            static = tf.get_static_value(self.dense_shape[0])
            sizes = self.dense_shape[0] if static is None else static.tolist()
            shape = sizes[: 1 if rules["layout"] == "sparse_rows" else -1]
        num_bags = math.prod(shape) if isinstance(shape, list) else tf.reduce_prod(shape)
        entries = Entries(
            flatten(bag_numbers),
            num_bags,
            flatten(self.ids),
            flatten(self.weights),
        )
        for default_id in default_ids:
            entries = _with_defaults(entries, default_id)
        return entries, shape


def shaped_as_bags(rows: tf.Tensor, shape: Any) -> tf.Tensor:
    """Undoes the flattening of the bags in `Lookup.entries`."""
    if isinstance(shape, list) and len(shape) == 1:
        return rows
    return tf.reshape(rows, tf.concat([tf.cast(shape, tf.int64), tf.shape(rows, tf.int64)[1:]], 0))


def _with_defaults(entries: Entries, default_id: int) -> Entries:
    bags = tf.range(as_int64(entries.num_segments))
    empty_bags = tf.where(steps.is_empty(entries), bags, -tf.ones_like(bags))
    rows = tf.concat([tf.cast(entries.rows, tf.int64), tf.zeros_like(bags) + default_id], 0)
    weights = entries.weights
    if weights is not None:
        weights = tf.concat([weights, tf.ones_like(bags, weights.dtype)], 0)
    return Entries(
        tf.concat([entries.segment_ids, empty_bags], 0), entries.num_segments, rows, weights
    )


def list_lookups(attrs: dict[str, Any], inputs: list[list[Any]]) -> Iterator[tuple[int, Lookup]]:
    """Each feature's table and lookup, given the op's first five lists of inputs."""
    tables, *others = inputs
    ids, partitions, dense_shapes, weights = map(iter, others)
    shared: dict[str, Any] = {name: attrs[name] for name in SHARED if name in attrs}
    for table, layout, combiner, weighted in zip(
        *(attrs[name] for name in PER_FEATURE),
        strict=True,
    ):
        yield (
            table,
            Lookup(
                [tables[table]],
                next(ids),
                [next(partitions)] if layout != "padded" else [],
                [next(dense_shapes)] if layout.startswith("sparse") else [],
                next(weights) if weighted else None,
                combiner,
                {"layout": layout, **shared},
            ),
        )
