"""Gradients of the segment ops."""

import dataclasses
from typing import Any

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.attributes import Inputs, get_attr
from tf_segops._runtime.gradients import gradient_of
from tf_segops._runtime.shapes import (
    flatten,
    merge_leading_axes,
    per_row,
    rank_of,
    reshape_like,
    shape_of,
)
from tf_segops._segments.derivatives import Gradients, Reduction, differentiate, through_rows_in_use
from tf_segops._segments.entries import Entries, Plans, is_empty, spread
from tf_segops._tables.rows_in_use import taken_for


@gradient_of("SortedSegmentReduce", "UnsortedSegmentReduce")
def _plain(op: tf.Operation, grad: tf.Tensor) -> list[Any]:
    if get_attr(op, "combiner") == "sum":  # The usual case, spared the general one's time.
        return [spread(grad, Entries(op.inputs[1], None))]
    return _general(op, grad)


@gradient_of(
    "SparseSegmentReduce",
    "ResourceSparseSegmentReduce",
    "SegmentReduce",
    "ResourceSegmentReduce",
    "PlannedReduce",
)
def _general(op: tf.Operation, grad: tf.Tensor) -> list[Any]:
    inputs = Inputs(op)
    shards, ids, weights = inputs.all("data"), inputs["segment_ids"], inputs["weights"]
    entries = Entries(
        flatten(ids),
        shape_of(grad)[0],
        flatten(inputs["indices"]),
        _flatten_weights(weights, ids),
        Plans.of(inputs),
    )
    gathers = entries.rows is not None
    if not gathers:
        (data,) = shards
        shards = [merge_leading_axes(data, rank_of(ids), shape_of(entries.segment_ids)[0])]
    reduction = Reduction(
        shards,
        entries,
        get_attr(op, "combiner"),
        op.outputs[0],
        sparse_gradient=gathers and get_attr(op, "sparse_gradient"),
        wants_data=inputs.wants("data"),
        wants_weights=inputs.wants("weights"),
        seen=taken_for(op.outputs[0]) if gathers else None,
    )
    if weights is None or None not in (ids.shape.rank, weights.shape.rank):
        shard_grads, weights_grad, _ = differentiate(reduction, grad)
    elif reduction.reads_a_variable():
        shard_grads, weights_grad, _ = through_rows_in_use(reduction, grad, _with_unknown_heads)
    else:
        shard_grads, weights_grad, _ = _with_unknown_heads(reduction, grad)
    if not gathers and shards[0] is not data:
        shard_grads = [reshape_like(shard_grad, data) for shard_grad in shard_grads]
    return inputs.arrange(
        data=shard_grads,
        weights=reshape_like(weights_grad, weights),
        empty_value=_empty_value_gradient(entries, grad) if inputs.wants("empty_value") else None,
    )


def _empty_value_gradient(entries: Entries, grad: tf.Tensor) -> tf.Tensor:
    is_gap = per_row(is_empty(entries), grad)
    return tf.reduce_sum(tf.where(is_gap, grad, tf.zeros([], grad.dtype)))


def _with_unknown_heads(reduction: Reduction, grad: tf.Tensor) -> Gradients:
    """Gives rows an axis of heads, of size 1 if the weights turn out to have none."""
    entries, row_shape = reduction.entries, tf.shape(grad)[1:]
    count = tf.size(entries.segment_ids)
    heads = tf.maximum(tf.size(entries.weights) // tf.maximum(count, 1), 1)

    def with_heads(rows: tf.Tensor) -> tf.Tensor:
        return tf.reshape(rows, [tf.shape(rows)[0], heads, tf.reduce_prod(row_shape) // heads])

    def without_heads(rows: Any) -> Any:
        if isinstance(rows, tf.IndexedSlices):
            shape = tf.concat([rows.dense_shape[:1], tf.cast(row_shape, rows.dense_shape.dtype)], 0)
            return tf.IndexedSlices(without_heads(rows.values), rows.indices, shape)
        return tf.reshape(rows, tf.concat([tf.shape(rows)[:1], row_shape], 0))

    restated = dataclasses.replace(
        reduction,
        shards=list(map(with_heads, reduction.shards)),
        entries=entries.replace(weights=tf.reshape(entries.weights, [count, heads])),
        output=None,
    )
    gradients = differentiate(restated, with_heads(grad))
    return Gradients(list(map(without_heads, gradients.shards)), gradients.weights)


def _flatten_weights(weights: tf.Tensor | None, ids: tf.Tensor) -> tf.Tensor | None:
    if weights is None or ids.shape.rank is None or weights.shape.rank != ids.shape.rank + 1:
        return flatten(weights)
    return merge_leading_axes(weights, ids.shape.rank, tf.size(ids, tf.int64))


@gradient_of("SegmentSoftmax")
def _softmax(op: tf.Operation, grad: tf.Tensor) -> list[Any]:
    return [ops.softmax_gradient()(op.outputs[0], *op.inputs[1:], grad)]
