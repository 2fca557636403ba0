"""Gradients of the ops that gradients are made of."""

from typing import Any

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import as_tensor
from tf_segops._runtime.attributes import Inputs, get_attr
from tf_segops._runtime.gradients import gradient_of, register_gradient
from tf_segops._runtime.shapes import per_row, shape_of
from tf_segops._segments.entries import (
    Entries,
    entry_dots,
    reduce_entries,
    spread,
    sum_by_segment,
    unique_rows,
)
from tf_segops._tables.slices import slices_per_shard, transposed_sum


@tf.RegisterGradient("Segops>Snapshot")
def _snapshot(op: tf.Operation, grad: Any) -> Any:
    return grad  # As it is, so that IndexedSlices stay sparse.


@gradient_of("RowsInUse", "ResourceRowsInUse", output=2)
def _rows_in_use(op: tf.Operation, grad: tf.Tensor) -> list[Any]:
    return slices_per_shard(Inputs(op).all("data"), grad, op.outputs[0])


@gradient_of("TransposedSum", "SparseTransposedSum")
def _transposed_sum(op: tf.Operation, grad: tf.Tensor) -> list[Any]:
    inputs = Inputs(op)
    per_segment, segment_ids, indices, num_rows = op.inputs[:4]
    entries = Entries(segment_ids, shape_of(per_segment)[0], indices, inputs["weights"])
    if op.type == "Segops>SparseTransposedSum":
        _, entries = unique_rows(entries, num_rows)
    return inputs.arrange(
        grad=reduce_entries([grad], grad.dtype, entries),
        weights=entry_dots([grad], per_segment, entries) if inputs.wants("weights") else None,
    )


@gradient_of("DivideByCounts")
def _divide_by_counts(op: tf.Operation, grad: tf.Tensor) -> list[Any]:
    return [ops.divide_by_counts(combiner=get_attr(op, "combiner"))(grad, op.inputs[1])]


@gradient_of("EntryDots")
def _entry_dots(op: tf.Operation, grad: tf.Tensor) -> list[Any]:
    *shards, per_segment, segment_ids, indices = op.inputs
    entries = Entries(segment_ids, shape_of(per_segment)[0], indices, grad)
    sparse = get_attr(op, "sparse_gradient")
    return [
        *transposed_sum(shards, per_segment, entries, sparse),
        reduce_entries(shards, per_segment.dtype, entries, sparse_gradient=sparse),
    ]


@gradient_of("ExtremaGradient")
def _extrema_gradient(op: tf.Operation, grad: tf.Tensor) -> list[Any]:
    """Linear in the routed gradient, and piecewise constant in the data."""
    data, extrema, _, segment_ids, *indices = op.inputs
    entries = Entries(segment_ids, shape_of(extrema)[0])
    if indices:
        data, grad = (spread(rows, Entries(indices[0], None)) for rows in (data, grad))
    # Each tie's share of a gradient of ones.
    shares = ops.extrema_gradient()(data, extrema, tf.ones_like(extrema), segment_ids, [])
    routed = sum_by_segment(tf.math.multiply_no_nan(grad, shares), entries)
    return [None, None, routed]


def _weighted_extrema_gradient(op: tf.Operation, of_data: Any, of_weights: Any) -> list[Any]:
    """Entry i has shares[i] * grad[segment]. That times its weight goes to its row, and its dot
    product with its row goes to its weight."""
    data, extrema, grad, segment_ids, indices, weights = op.inputs
    entries = Entries(segment_ids, shape_of(extrema)[0])
    by_row = Entries(tf.where(segment_ids < 0, -tf.ones_like(indices), indices), shape_of(data)[0])
    rows = spread(data, by_row)
    factors = per_row(weights, rows)
    shares = ops.extrema_gradient()(rows * factors, extrema, tf.ones_like(extrema), segment_ids, [])
    of_rows = tf.zeros_like(rows) if of_data is None else spread(as_tensor(of_data), by_row)
    of_factors = per_row(
        tf.zeros_like(weights) if of_weights is None else as_tensor(of_weights), rows
    )
    amounts = tf.math.multiply_no_nan(spread(grad, entries), shares)
    by_share = tf.math.multiply_no_nan(of_rows * factors + of_factors * rows, shares)
    return [
        sum_by_segment(amounts * of_factors, by_row),
        None,
        sum_by_segment(by_share, entries),
        None,
        None,
        tf.reduce_sum(amounts * of_rows, tf.range(1, tf.rank(rows))),
    ]


register_gradient(_weighted_extrema_gradient, "WeightedExtremaGradient")


@gradient_of("ExclusiveProduct")
def _exclusive_product(op: tf.Operation, grad: tf.Tensor) -> list[Any]:
    """The product's mixed derivatives are symmetric, so `grad` acts as one more direction."""
    data, segment_ids, num_segments, *directions = op.inputs

    def along(others: list[tf.Tensor]) -> tf.Tensor:
        conjugates = [*map(tf.math.conj, others), grad]
        return ops.exclusive_product()(tf.math.conj(data), segment_ids, num_segments, conjugates)

    direction_grads = [along(directions[:i] + directions[i + 1 :]) for i in range(len(directions))]
    return [along(directions), None, None, *direction_grads]


@gradient_of("SoftmaxGradient")
def _softmax_gradient(op: tf.Operation, grad: tf.Tensor) -> list[Any]:
    """Of p * (g - sum(p * g)), where the sum is over a segment."""
    p, segment_ids, num_segments, g = op.inputs
    entries = Entries(segment_ids, num_segments)

    def expected(values: tf.Tensor) -> tf.Tensor:
        terms = tf.math.multiply_no_nan(values, p)
        return spread(sum_by_segment(terms, entries), entries)

    by_upstream = ops.softmax_gradient()(p, segment_ids, num_segments, grad)
    return [grad * (g - expected(g)) - g * expected(grad), None, None, by_upstream]


@gradient_of("Convert")
def _convert(op: tf.Operation, grad: tf.Tensor) -> list[Any]:
    return [ops.convert(Tout=op.inputs[0].dtype)(grad)]
