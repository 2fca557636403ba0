"""The sparse split, exported by `tf_segops.sparse`."""

import operator
from typing import Any

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import TensorLike, as_ids, as_size, as_sparse, cast, optional
from tf_segops._runtime.sparse_tensors import eager_sparse_tensor

# Each part is three tensors, for which TensorFlow makes room before any kernel can object.
_MAX_PARTS = 1 << 20


@tf.autograph.experimental.do_not_convert
def split(
    sp_input: tf.SparseTensor | None = None,
    num_split: int | None = None,
    axis: TensorLike | None = None,
    name: str | None = None,
    *,
    sizes: TensorLike | None = None,
) -> list[tf.SparseTensor]:
    """As `tf.sparse.split`. The first parts take the remainder, and entries keep their order.

    `sizes` gives the size of each part in place of `num_split`. One may be -1, for what remains.

    >>> x = tf.SparseTensor([[0], [3], [4]], ["a", "b", "c"], dense_shape=[5])
    >>> [part.values.numpy().tolist() for part in so.sparse.split(x, sizes=[4, 1], axis=0)]
    [[b'a', b'b'], [b'c']]
    """
    if sp_input is None or axis is None:
        raise ValueError("sp_input and axis are required")
    sp_input = as_sparse("sp_input", sp_input)
    if (num_split is None) == (sizes is None):
        raise ValueError("exactly one of num_split and sizes is required")
    if sizes is not None:
        sizes = cast(as_ids(sizes), tf.int64)
        num_split = sizes.shape.with_rank(1).as_list()[0]
    if num_split is None:
        raise ValueError("sizes must have a static length")
    if not 1 <= num_split <= _MAX_PARTS:
        message = f"num_split = {num_split} is not in [1, {_MAX_PARTS}]"
        raise (
            tf.errors.InvalidArgumentError(None, None, message)
            if tf.executing_eagerly()
            else ValueError(message)
        )
    axis, num_split = as_size(axis), operator.index(num_split)
    outputs = ops.sparse_split(num_split=num_split)(
        sp_input.indices, sp_input.values, sp_input.dense_shape, axis, optional(sizes), name=name
    )
    if tf.executing_eagerly():
        return list(map(eager_sparse_tensor, *outputs))
    # XLA needs the dense shapes as constants, which the op's own outputs cannot be.
    shapes = _static_shapes(sp_input.shape, tf.get_static_value(axis), num_split, sizes)
    if all(shape.is_fully_defined() for shape in shapes):
        dense_shapes = [tf.constant(shape.as_list(), tf.int64) for shape in shapes]
    else:
        dense_shapes = tf.unstack(
            part_shapes(sp_input.dense_shape, axis, num_split, sizes), num_split
        )
    parts = list(map(tf.SparseTensor, *outputs[:2], dense_shapes))
    for part, shape in zip(parts, shapes, strict=True):
        part.set_shape(shape)
    return parts


def part_shapes(shape: tf.Tensor, axis: Any, count: int, sizes: tf.Tensor | None) -> tf.Tensor:
    """A row with the dense shape of each part."""
    rank, axis = tf.size(shape, tf.int64), tf.cast(axis, tf.int64)
    is_axis = tf.equal(tf.range(rank), axis) | tf.equal(tf.range(rank), axis + rank)
    total = tf.reduce_sum(shape * tf.cast(is_axis, tf.int64))
    if sizes is None:
        sizes = total // count + tf.cast(tf.range(count, dtype=tf.int64) < total % count, tf.int64)
    else:
        sizes = tf.where(sizes < 0, total - tf.reduce_sum(tf.maximum(sizes, 0)), sizes)
    return tf.where(is_axis, sizes[:, None], shape)


def _static_shapes(
    shape: tf.TensorShape, axis: int | None, count: int, sizes: tf.Tensor | None
) -> list[tf.TensorShape]:
    """A sparse tensor's static sizes live in Python, out of a shape function's reach."""
    if shape.rank is None or axis is None or not -shape.rank <= axis < shape.rank:
        return [tf.TensorShape(None if shape.rank is None else [None] * shape.rank)] * count
    axis = int(axis)
    dims = shape.as_list()
    return [
        tf.TensorShape([*dims[:axis], size, *dims[axis:][1:]])
        for size in _static_sizes(dims[axis], count, sizes)
    ]


def _static_sizes(total: int | None, count: int, sizes: tf.Tensor | None) -> list[int | None]:
    if sizes is None and total is not None:
        return [total // count + (part < total % count) for part in range(count)]
    given = None if sizes is None else tf.get_static_value(sizes)
    if given is None:
        return [None] * count
    used = sum(size for size in given.tolist() if size >= 0)
    rest = total - used if total is not None and total >= used else None
    return [size if size >= 0 else rest for size in given.tolist()]
