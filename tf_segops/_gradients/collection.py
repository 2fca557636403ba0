"""The gradient of a collection of lookups: one sum for each table, over all of its features."""

from typing import Any

import tensorflow as tf

from tf_segops import _entries as steps
from tf_segops import _private
from tf_segops._arguments import LINEAR_COMBINERS, as_tensor, compute_type
from tf_segops._entries import Entries
from tf_segops._gradients.bags import as_reduction
from tf_segops._gradients.reduction import differentiate, scale_for_transposing
from tf_segops._gradients.registry import register_gradient
from tf_segops._lookup import PER_FEATURE, SHARED, list_lookups
from tf_segops._shapes import reshape_like, shape_of


def _collection(op: tf.Operation, *grads: Any) -> list[Any]:
    attrs = {name: _private.get_attr(op, name) for name in (*PER_FEATURE, *SHARED)}
    inputs, position = [], 0
    for name in ("tables", "features", "partitions", "dense_shapes", "weights"):
        count = _private.get_attr(op, f"num_{name}")
        inputs.append(list(op.inputs[position : position + count]))
        position += count
    position -= count

    results: list[Any] = [None] * len(op.inputs)
    terms: dict[int, list[Any]] = {}
    lookups = list_lookups(attrs, inputs)
    for (table, lookup), output, grad in zip(lookups, op.outputs, grads, strict=True):
        is_weighted = lookup.weights is not None
        position += is_weighted
        if grad is None or _private.is_filler(grad):
            continue
        wants_table = _private.wants_gradient(op, table)
        wants_weights = is_weighted and _private.wants_gradient(op, position - 1)
        reduction, grad = as_reduction(lookup, output, as_tensor(grad), wants_table, wants_weights)
        if wants_weights or lookup.combiner not in LINEAR_COMBINERS:
            gradients = differentiate(reduction, grad)
            if wants_weights:
                results[position - 1] = reshape_like(gradients.weights, lookup.weights)
            if wants_table:
                terms.setdefault(table, []).append(gradients.shards[0])
        elif wants_table:
            terms.setdefault(table, []).append(scale_for_transposing(reduction, grad)[:2])

    for table, own_terms in terms.items():
        results[table] = _merge(inputs[0][table], own_terms)
    return results


def _merge(table: tf.Tensor, terms: list[Any]) -> tf.IndexedSlices:
    """A term is IndexedSlices, or entries and the gradient of their segments."""
    if len(terms) == 1 and isinstance(terms[0], tf.IndexedSlices):
        return terms[0]
    parts = [
        (Entries(term.indices, None, term.indices).one_per_segment(), term.values)
        if isinstance(term, tf.IndexedSlices)
        else term
        for term in terms
    ]
    entries, grad = parts[0] if len(parts) == 1 else _concatenate(parts)
    return steps.transposed_sum([table], grad, entries, sparse=True)[0]


def _concatenate(parts: list[tuple[Entries, tf.Tensor]]) -> tuple[Entries, tf.Tensor]:
    is_weighted = any(entries.weights is not None for entries, _ in parts)
    ids, rows, weights, start = [], [], [], 0
    for entries, grad in parts:
        ids.append(
            tf.where(entries.segment_ids < 0, entries.segment_ids, entries.segment_ids + start)
        )
        rows.append(tf.cast(entries.rows, tf.int64))
        if is_weighted and entries.weights is None:
            weights.append(tf.ones_like(entries.rows, compute_type(grad.dtype)))
        else:
            weights.append(entries.weights)
        start += shape_of(grad)[0]
    merged = Entries(
        tf.concat(ids, 0), start, tf.concat(rows, 0), tf.concat(weights, 0) if is_weighted else None
    )
    return merged, tf.concat([grad for _, grad in parts], 0)


register_gradient(_collection, "EmbeddingBagCollection", "ResourceEmbeddingBagCollection")
