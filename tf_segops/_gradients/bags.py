"""The gradient of the fused lookup."""

import dataclasses
import math
from typing import Any

import tensorflow as tf

from tf_segops import _ops, _private
from tf_segops._arguments import optional
from tf_segops._gradients import entries as steps
from tf_segops._gradients.entries import Entries
from tf_segops._gradients.reduction import Reduction, differentiate
from tf_segops._gradients.registry import Inputs, gradient_of

_RULES = (
    "layout",
    "padding_id",
    "drop_negative_ids",
    "positive_weights_only",
    "bad_indices_policy",
    "default_id",
)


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
        num_rows = steps.as_int64(steps.count_rows(self.shards))
        bag_numbers = _ops.bag_of_each_id(**rules)(
            num_rows, self.ids, self.partition, self.dense_shape, filtering_weights
        )
        if rules["layout"] == "padded":
            shape = steps.shape_of(self.ids)[:-1]
        elif rules["layout"] == "ragged":
            shape = [steps.shape_of(self.partition[0])[0] - 1]
        else:
            shape = self.dense_shape[0][: 1 if rules["layout"] == "sparse_rows" else -1]
        num_bags = math.prod(shape) if isinstance(shape, list) else tf.reduce_prod(shape)
        entries = Entries(
            steps.flatten(bag_numbers),
            num_bags,
            steps.flatten(self.ids),
            steps.flatten(self.weights),
        )
        for default_id in default_ids:
            entries = _with_defaults(entries, default_id)
        return entries, shape

    def as_reduction(
        self, output: tf.Tensor, grad: tf.Tensor, wants_table: bool, wants_weights: bool
    ) -> tuple[Reduction, tf.Tensor]:
        """Also gives `grad` a row per segment."""
        entries, shape = self.entries()
        bag_rank = len(shape) if isinstance(shape, list) else steps.shape_of(shape)[0]
        reduction = Reduction(
            self.shards,
            entries,
            self.combiner,
            steps.merge_leading_axes(output, bag_rank, entries.num_segments)
            if self.combiner in ("max", "min")
            else None,
            sparse_gradient=True,
            wants_data=wants_table,
            wants_weights=wants_weights,
            max_norm=self.max_norm,
        )
        return reduction, steps.merge_leading_axes(grad, bag_rank, entries.num_segments)


def shaped_as_bags(rows: tf.Tensor, shape: Any) -> tf.Tensor:
    """Undoes the flattening of the bags in `Lookup.entries`."""
    if isinstance(shape, list) and len(shape) == 1:
        return rows
    return tf.reshape(rows, tf.concat([tf.cast(shape, tf.int64), tf.shape(rows, tf.int64)[1:]], 0))


def _with_defaults(entries: Entries, default_id: int) -> Entries:
    bags = tf.range(steps.as_int64(entries.num_segments))
    empty_bags = tf.where(steps.is_empty(entries), bags, -tf.ones_like(bags))
    rows = tf.concat([tf.cast(entries.rows, tf.int64), tf.zeros_like(bags) + default_id], 0)
    weights = entries.weights
    if weights is not None:
        weights = tf.concat([weights, tf.ones_like(bags, weights.dtype)], 0)
    return Entries(
        tf.concat([entries.segment_ids, empty_bags], 0), entries.num_segments, rows, weights
    )


@gradient_of("EmbeddingBag", "ResourceEmbeddingBag")
def _embedding_bag(op: tf.Operation, grad: tf.Tensor) -> list[Any]:
    inputs = Inputs(op, "params* ids partition? dense_shape? weights? weight_partition? max_norm?")
    lookup = Lookup(
        inputs.all("params"),
        inputs.all("ids")[0],
        inputs.all("partition"),
        inputs.all("dense_shape"),
        inputs["weights"],
        _private.get_attr(op, "combiner"),
        {name: _private.get_attr(op, name) for name in _RULES},
        inputs["max_norm"],
    )
    gradients = differentiate(
        *lookup.as_reduction(op.outputs[0], grad, inputs.wants("params"), inputs.wants("weights"))
    )
    weights_grad = gradients.weights
    if weights_grad is not None and lookup.rules["default_id"]:
        weights_grad = weights_grad[: tf.size(lookup.weights, tf.int64)]
    return inputs.arrange(
        params=gradients.shards,
        weights=steps.reshape_like(weights_grad, lookup.weights),
        max_norm=gradients.max_norm,
    )
