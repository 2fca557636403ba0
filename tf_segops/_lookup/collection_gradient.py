"""The gradient of a collection of lookups: one sum for each table, over all of its features."""

from typing import Any

import tensorflow as tf

from tf_segops._lookup.collection import lookups_of_op
from tf_segops._lookup.gradient import as_reduction
from tf_segops._runtime.arguments import LINEAR_COMBINERS, as_tensor
from tf_segops._runtime.attributes import Inputs
from tf_segops._runtime.gradients import register_gradient
from tf_segops._runtime.shapes import reshape_like
from tf_segops._runtime.tapes import is_filler
from tf_segops._segments.derivatives import differentiate, scale_for_transposing
from tf_segops._tables.slices import Slices, Term, concatenate, transposed_sum


def _collection(op: tf.Operation, *grads: Any) -> list[Any]:
    inputs = Inputs(op)
    tables = inputs.all("tables")
    parts: list[list[Term | Slices]] = [[] for _ in tables]
    weight_grads: list[Any] = []
    for (table, lookup), output, grad in zip(lookups_of_op(inputs), op.outputs, grads, strict=True):
        is_weighted = lookup.weights is not None
        wants_table = inputs.wants("tables", table)
        wants_weights = is_weighted and inputs.wants("weights", len(weight_grads))
        weight_grads += [None] * is_weighted
        if grad is None or is_filler(grad) or not (wants_table or wants_weights):
            continue
        reduction, grad = as_reduction(
            [tables[table]], lookup, output, as_tensor(grad), wants_table, wants_weights
        )
        if wants_weights or lookup.combiner not in LINEAR_COMBINERS:
            gradients = differentiate(reduction, grad)
            if wants_weights:
                weight_grads[-1] = reshape_like(gradients.weights, lookup.weights)
            parts[table] += gradients.shards[:wants_table]
        else:
            entries, grad, _ = scale_for_transposing(reduction, grad)
            parts[table].append(Term(grad, entries))
    return inputs.arrange(tables=list(map(_merge, tables, parts)), weights=weight_grads)


def _merge(table: tf.Tensor, parts: list[Term | Slices]) -> Any:
    if not parts or (len(parts) == 1 and isinstance(parts[0], Slices)):
        return next(iter(parts), None)
    terms = [part if isinstance(part, Term) else Term.of(part) for part in parts]
    grad, entries = concatenate(terms)
    return transposed_sum([table], grad, entries, sparse=True)[0]


register_gradient(_collection, "EmbeddingBagCollection", "ResourceEmbeddingBagCollection")
