"""The gradient of the fused lookup."""

from typing import Any

import tensorflow as tf

from tf_segops._lookup.description import Lookup
from tf_segops._runtime.attributes import Inputs
from tf_segops._runtime.gradients import gradient_of
from tf_segops._runtime.shapes import merge_leading_axes, reshape_like, shape_of
from tf_segops._segments.derivatives import Reduction, differentiate
from tf_segops._tables.rows_in_use import taken_for


def as_reduction(
    shards: list[tf.Tensor],
    lookup: Lookup,
    output: tf.Tensor,
    grad: tf.Tensor,
    wants_table: bool,
    wants_weights: bool,
) -> tuple[Reduction, tf.Tensor]:
    """Also gives `grad` a row per segment."""
    entries, shape = lookup.entries(shards)
    seen = taken_for(output)
    bag_rank = len(shape) if isinstance(shape, list) else shape_of(shape)[0]
    reduction = Reduction(
        shards,
        entries,
        lookup.combiner,
        merge_leading_axes(output, bag_rank, entries.num_segments)
        if lookup.combiner in ("max", "min") and seen is None
        else None,
        sparse_gradient=True,
        wants_data=wants_table,
        wants_weights=wants_weights,
        max_norm=lookup.max_norm,
        seen=seen,
    )
    return reduction, merge_leading_axes(grad, bag_rank, entries.num_segments)


@gradient_of("EmbeddingBag", "ResourceEmbeddingBag")
def _embedding_bag(op: tf.Operation, grad: tf.Tensor) -> list[Any]:
    inputs = Inputs(op)
    lookup = Lookup.of_op(inputs)
    wanted = inputs.wants("params"), inputs.wants("weights")
    reduction, grad = as_reduction(inputs.all("params"), lookup, op.outputs[0], grad, *wanted)
    gradients = differentiate(reduction, grad)
    weights_grad = gradients.weights
    if weights_grad is not None and lookup.id_filter.default_id:
        weights_grad = weights_grad[: tf.size(lookup.weights, tf.int64)]
    return inputs.arrange(
        params=gradients.shards,
        weights=reshape_like(weights_grad, lookup.weights),
        max_norm=gradients.max_norm,
    )
