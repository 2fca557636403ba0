"""Gradients of the sparse reductions and the sparse split."""

from typing import Any

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import as_tensor
from tf_segops._runtime.attributes import get_attr
from tf_segops._runtime.gradients import gradient_of
from tf_segops._runtime.shapes import flatten, shape_of
from tf_segops._segments.derivatives import Reduction, differentiate
from tf_segops._segments.entries import Entries, sum_by_segment


@gradient_of("SparseReduce")
def _to_dense(op: tf.Operation, grad: tf.Tensor) -> list[Any]:
    return _reduction(op, op.outputs[0], grad, sparse_output=False)


@gradient_of("SparseReduceToSparse", output=1)
def _to_sparse(op: tf.Operation, grad: tf.Tensor) -> list[Any]:
    return _reduction(op, op.outputs[1], grad, sparse_output=True)


def _reduction(
    op: tf.Operation, output: tf.Tensor, grad: tf.Tensor, sparse_output: bool
) -> list[Any]:
    indices, values, dense_shape, *axes = op.inputs
    targets = ops.sparse_reduce_targets(sparse_output=sparse_output)(
        indices, values, dense_shape, axes
    )
    output, grad = flatten(output), flatten(grad)
    reduction = Reduction(
        [values],
        Entries(targets, shape_of(grad)[0]),
        get_attr(op, "combiner"),
        output,
        sparse_gradient=False,
        wants_data=True,
        wants_weights=False,
    )
    return [None, *differentiate(reduction, grad).shards]


@tf.RegisterGradient("Segops>SparseSplit")
def _split(op: tf.Operation, *grads: Any) -> list[Any]:
    """Splits the entries' numbers to learn where each value went."""
    indices, values, dense_shape, axis, *sizes = op.inputs
    results: list[Any] = [None] * len(op.inputs)
    if values.dtype.is_floating or values.dtype.is_complex:
        count = len(grads) // 3
        size = tf.size(values, tf.int64)
        _, numbers, _ = ops.sparse_split(num_split=count)(
            indices, tf.range(size), dense_shape, axis, sizes
        )
        pairs = zip(grads[count : 2 * count], op.outputs[count : 2 * count], strict=True)
        value_grads = [
            tf.zeros_like(part) if grad is None else as_tensor(grad) for grad, part in pairs
        ]
        results[1] = sum_by_segment(tf.concat(value_grads, 0), Entries(tf.concat(numbers, 0), size))
    return results
