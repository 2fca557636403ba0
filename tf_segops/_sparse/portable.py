"""The sparse reductions and the split in stock ops."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_segops._export.portable import stock_form_of
from tf_segops._gather.portable import require_inside
from tf_segops._runtime.arguments import compute_type
from tf_segops._sparse.split import part_shapes


def _sparse_reducer(sum_op: Any, max_op: Any) -> Callable[..., Any]:
    def reduce(indices: Any, values: Any, shape: Any, axes: Any, **attrs: Any) -> Any:
        def mirror(x: tf.Tensor) -> tf.Tensor:
            """Turns a minimum into a maximum, and back."""
            if attrs["combiner"] != "min":
                return x
            return tf.bitwise.invert(x) if x.dtype.is_integer else -x

        def run(values: tf.Tensor) -> Any:
            return (sum_op if attrs["combiner"] == "sum" else max_op)(
                input_indices=indices,
                input_values=tf.cast(values, compute_type(values.dtype)),
                input_shape=shape,
                reduction_axes=tf.cast(axes[0], tf.int32) if axes else tf.range(tf.size(shape)),
                keep_dims=attrs["keepdims"],
            )

        result = run(mirror(values))
        if not isinstance(result, tf.Tensor):
            return result[0], mirror(tf.cast(result[1], values.dtype)), result[2]
        result = mirror(tf.cast(result, values.dtype))
        if attrs["combiner"] == "min":
            result = tf.where(tf.equal(run(tf.ones_like(values)), 0), tf.zeros_like(result), result)
        return result

    return reduce


@stock_form_of("SparseSplit")
def _split(indices: Any, values: Any, shape: Any, axis: Any, sizes: Any, **attrs: Any) -> Any:
    count, axis = attrs["num_split"], tf.cast(axis, tf.int64) % tf.size(shape, tf.int64)
    if not sizes:
        return tf.raw_ops.SparseSplit(
            split_dim=axis, indices=indices, values=values, shape=shape, num_split=count
        )
    shapes = part_shapes(shape, axis, count, sizes[0])
    starts = tf.cumsum(shapes * tf.one_hot(axis, tf.size(shape), dtype=tf.int64), exclusive=True)
    parts = [
        tf.raw_ops.SparseSlice(
            indices=indices, values=values, shape=shape, start=starts[part], size=shapes[part]
        )
        for part in range(count)
    ]
    return tuple(zip(*parts, strict=True))


stock_form_of("SparseReduce")(
    _sparse_reducer(tf.raw_ops.SparseReduceSum, tf.raw_ops.SparseReduceMax)
)
stock_form_of("SparseReduceToSparse")(
    _sparse_reducer(tf.raw_ops.SparseReduceSumSparse, tf.raw_ops.SparseReduceMaxSparse)
)


@stock_form_of("SparseOrder")
def _order(indices: Any, shape: Any, **_: Any) -> tf.Tensor:
    positions = tf.range(tf.shape(indices, tf.int64)[0])
    # As the last coordinate, the positions keep repeated indices in order.
    return tf.raw_ops.SparseReorder(
        input_indices=tf.concat([indices, positions[:, None]], 1),
        input_values=positions,
        input_shape=tf.concat([shape, [tf.size(positions, tf.int64)]], 0),
    )[1]


@stock_form_of("SparseReduceTargets")
def _targets(indices: Any, values: Any, shape: Any, axes: Any, **attrs: Any) -> tf.Tensor:
    numbers = tf.range(tf.size(shape))
    reduced = tf.cast(axes[0], tf.int32) % tf.size(shape) if axes else numbers
    is_kept = tf.reduce_all(tf.not_equal(numbers[:, None], reduced), 1)
    strides = tf.math.cumprod(tf.where(is_kept, shape, 1), exclusive=True, reverse=True)
    with tf.control_dependencies([require_inside(indices, shape)]):
        cells = tf.reduce_sum(indices * tf.where(is_kept, strides, 0), 1)
    if not attrs.get("sparse_output"):
        return cells
    return tf.searchsorted(tf.unique(tf.sort(cells)).y, cells, out_type=tf.int64)
