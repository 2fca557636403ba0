"""The gradients of the lookups: one sum for each table, over all of its features."""

from typing import Any

import tensorflow as tf

from tf_segops._lookup.collection import lookups_of_op
from tf_segops._lookup.description import Lookup
from tf_segops._lookup.terms import LookupTerm, as_entries, gradient_of_table, makes_a_term
from tf_segops._runtime.arguments import as_tensor
from tf_segops._runtime.attributes import Inputs
from tf_segops._runtime.devices import unusual_device
from tf_segops._runtime.gradients import gradient_of, register_gradient
from tf_segops._runtime.shapes import merge_leading_axes, reshape_like, shape_of
from tf_segops._runtime.tapes import is_filler
from tf_segops._segments.derivatives import Gradients, Reduction, differentiate
from tf_segops._tables.rows_in_use import RowsInUse, taken_for
from tf_segops._tables.slices import EntryTerm, Slices


def _differentiate(
    shards: list[tf.Tensor],
    lookup: Lookup,
    output: tf.Tensor | None,
    seen: RowsInUse | None,
    grad: tf.Tensor,
    wanted: tuple[bool, bool],
) -> Gradients:
    """`wanted` is for the table and for the weights."""
    entries, grad, bag_rank = as_entries(shards, lookup, grad)
    reads_output = output is not None and lookup.combiner in ("max", "min") and seen is None
    output = merge_leading_axes(output, bag_rank, entries.num_segments) if reads_output else None
    reduction = Reduction(
        shards, entries, lookup.combiner, output, True, *wanted, max_norm=lookup.max_norm, seen=seen
    )
    gradients = differentiate(reduction, grad)
    weights_grad = gradients.weights
    if weights_grad is not None and lookup.id_filter.default_id:
        weights_grad = weights_grad[: tf.size(lookup.weights, tf.int64)]
    return gradients._replace(weights=reshape_like(weights_grad, lookup.weights))


@gradient_of("EmbeddingBag", "ResourceEmbeddingBag")
def _embedding_bag(op: tf.Operation, grad: tf.Tensor) -> list[Any]:
    inputs, output = Inputs(op), op.outputs[0]
    shards, lookup = inputs.all("params"), Lookup.of_op(inputs)
    wanted = inputs.wants("params"), inputs.wants("weights")
    if wanted == (True, False) and len(shards) == 1 and makes_a_term(lookup):
        term = LookupTerm(shards[0], lookup, grad)
        return [gradient_of_table(shards[0], [term], unusual_device(output.device))]
    gradients = _differentiate(shards, lookup, output, taken_for(output), grad, wanted)
    return inputs.arrange(
        params=gradients.shards, weights=gradients.weights, max_norm=gradients.max_norm
    )


def _collection(op: tf.Operation, *grads: Any) -> list[Any]:
    inputs = Inputs(op)
    tables, concatenates = inputs.all("tables"), inputs.attr("concatenate")
    # Zeros for an op's only output are real: with no gradient at all, this would not be called.
    is_given = [grad is not None and (concatenates or not is_filler(grad)) for grad in grads]
    dense = [
        as_tensor(grad) if given else None for grad, given in zip(grads, is_given, strict=True)
    ]
    parts: list[list[Any]] = [[] for _ in tables]
    weight_grads: list[Any] = []
    end = 0
    for index, (number, lookup) in enumerate(lookups_of_op(inputs)):
        table, own, column = tables[number], 0 if concatenates else index, None
        if concatenates:
            column, end = end, end + shape_of(table)[1]
        is_weighted = lookup.weights is not None
        wants_weights = is_weighted and inputs.wants("weights", len(weight_grads))
        wanted = inputs.wants("tables", number), wants_weights
        weight_grads += [None] * is_weighted
        if dense[own] is None or not any(wanted):
            continue
        term = LookupTerm(table, lookup, dense[own], column)
        if makes_a_term(lookup) and not wants_weights:
            parts[number].append(term)
            continue
        output = op.outputs[own]
        seen = taken_for(output, table, lookup.ids) if concatenates else taken_for(output)
        gradients = _differentiate(
            [table], lookup, None if concatenates else output, seen, term.own_grad(), wanted
        )
        if wants_weights:
            weight_grads[-1] = gradients.weights
        parts[number] += gradients.shards[: wanted[0]]
    device = unusual_device(op.outputs[0].device)
    merged = [_merge(table, own, device) for table, own in zip(tables, parts, strict=True)]
    return inputs.arrange(tables=merged, weights=weight_grads)


def _merge(table: tf.Tensor, parts: list[Any], device: str) -> Any:
    """A part is a term, or Slices."""
    if not parts or (len(parts) == 1 and isinstance(parts[0], Slices)):
        return next(iter(parts), None)
    terms = [EntryTerm.of(part) if isinstance(part, Slices) else part for part in parts]
    return gradient_of_table(table, terms, device)


register_gradient(_collection, "EmbeddingBagCollection", "ResourceEmbeddingBagCollection")
