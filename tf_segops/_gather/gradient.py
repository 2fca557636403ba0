"""The gradient of gather_nd: a sum over the slices picked."""

import math
from typing import Any

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.attributes import get_attr
from tf_segops._runtime.gradients import gradient_of
from tf_segops._runtime.shapes import as_int64, as_shape, shape_of
from tf_segops._segments.entries import Entries, sum_by_segment
from tf_segops._tables.slices import transposed_sum


@gradient_of("GatherNd", "ResourceGatherNd")
def _gather_nd(op: tf.Operation, grad: tf.Tensor) -> list[Any]:
    params, indices = op.inputs
    batch_dims = get_attr(op, "batch_dims")
    dims, policy = shape_of(params), get_attr(op, "bad_indices_policy")
    shape = as_int64(dims)
    slices = ops.slice_numbers(batch_dims=batch_dims, bad_indices_policy=policy)(shape, indices)

    def dense() -> tf.Tensor:
        depth = batch_dims + shape_of(indices)[-1]
        is_static = isinstance(dims, list) and isinstance(depth, int)
        count = math.prod(dims[:depth]) if is_static else tf.reduce_prod(shape[:depth])
        return tf.reshape(sum_by_segment(grad, Entries(slices, count)), as_shape(shape))

    picks_rows = batch_dims == 0 and indices.shape.rank == 2 and indices.shape[1] == 1
    if not (picks_rows and get_attr(op, "sparse_gradient")):
        return [dense()]
    entries = Entries(slices, None, slices)
    # Only an ignored index drops its entry.
    entries = (
        entries.one_per_segment()
        if policy == "IGNORE"
        else entries.replace(segment_ids=entries.numbers())
    )
    return [transposed_sum([params], grad, entries, sparse=True)[0].with_dense_form(dense)]
