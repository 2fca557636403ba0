"""The functions that put a sparse tensor's entries in order, exported by `tf_segops.sparse`."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import TensorLike, as_ids, as_sparse
from tf_segops._segments.entries import Entries, spread


@tf.autograph.experimental.do_not_convert
def reorder(sp_input: tf.SparseTensor, name: str | None = None) -> tf.SparseTensor:
    """As `tf.sparse.reorder`. Repeated indices keep their order.

    >>> so.sparse.reorder(tf.SparseTensor([[2], [0]], [5, 7], [3])).values.numpy().tolist()
    [7, 5]
    """
    x = as_sparse("sp_input", sp_input)
    return _in_order(x.indices, x.values, x.dense_shape, x.shape, name)


@tf.autograph.experimental.do_not_convert
def transpose(
    sp_input: tf.SparseTensor, perm: TensorLike | None = None, name: str | None = None
) -> tf.SparseTensor:
    """As `tf.sparse.transpose`.

    >>> so.sparse.transpose(tf.SparseTensor([[0, 2]], [5], [1, 3])).indices.numpy().tolist()
    [[2, 0]]
    """
    x = as_sparse("sp_input", sp_input)
    rank = x.shape.rank
    axes = tf.range(tf.size(x.dense_shape) if rank is None else rank)
    if perm is None:
        perm = axes[::-1] if rank is None else list(range(rank))[::-1]
    perm = tf.cast(as_ids(perm), tf.int32)
    known = tf.get_static_value(perm)
    message = "perm must hold each axis once"
    checks, shape = [], tf.TensorShape(None)
    if known is None or rank is None:
        checks = [tf.debugging.assert_equal(tf.sort(perm), axes, message)]
    elif sorted(known.tolist()) == list(range(rank)):
        shape = tf.TensorShape([x.shape[axis] for axis in known.tolist()])
    else:
        raise tf.errors.InvalidArgumentError(None, None, f"{message}, got {known.tolist()}")
    with tf.control_dependencies(checks):
        indices = tf.gather(x.indices, perm, axis=1)
    return _in_order(indices, x.values, tf.gather(x.dense_shape, perm), shape, name)


@tf.autograph.experimental.do_not_convert
def concat(
    axis: int,
    sp_inputs: Sequence[tf.SparseTensor],
    expand_nonconcat_dims: bool = False,
    name: str | None = None,
) -> tf.SparseTensor:
    """As `tf.sparse.concat`. The inputs may be in any order.

    >>> x = tf.SparseTensor([[0, 1]], [5], [1, 2])
    >>> so.sparse.concat(1, [x, x]).indices.numpy().tolist()
    [[0, 1], [0, 3]]
    """
    if not isinstance(sp_inputs, Sequence):
        raise TypeError(
            f"sp_inputs must be a list of SparseTensors, got {type(sp_inputs).__name__}"
        )
    parts = [as_sparse(f"sp_inputs[{i}]", part) for i, part in enumerate(sp_inputs)]
    if not parts:
        raise ValueError("sp_inputs must not be empty")
    if len(parts) == 1:
        return parts[0]
    shapes = tf.stack([part.dense_shape for part in parts])
    rank = tf.shape(shapes)[1]
    largest = tf.reduce_max(shapes, 0)
    along = tf.one_hot(axis % tf.maximum(rank, 1), rank, dtype=tf.int64)
    checks = [
        tf.debugging.Assert((-rank <= axis) & (axis < rank), [f"axis = {axis} is out of range"]),
        tf.debugging.Assert(
            expand_nonconcat_dims or tf.reduce_all(tf.equal((shapes - largest) * (1 - along), 0)),
            [f"the dense shapes must be equal but for axis {axis}, got", shapes],
            summarize=-1,
        ),
    ]
    with tf.control_dependencies([check for check in checks if check is not None]):
        starts = tf.cumsum(shapes * along, exclusive=True)
    # An index beyond its own part would land in the next.
    indices = [_checked(part) + starts[i] for i, part in enumerate(parts)]
    values = tf.concat([part.values for part in parts], 0)
    dense_shape = tf.where(along > 0, tf.reduce_sum(shapes, 0), largest)
    shape = _joined_shape([part.shape for part in parts], axis, expand_nonconcat_dims)
    return _in_order(tf.concat(indices, 0), values, dense_shape, shape, name)


def _checked(x: tf.SparseTensor) -> tf.Tensor:
    stand_in = tf.zeros(tf.shape(x.indices)[:1], tf.int8)
    zeros = ops.sparse_reduce_targets()(x.indices, stand_in, x.dense_shape, [])
    return x.indices + zeros[:, None]


def _joined_shape(shapes: list[tf.TensorShape], axis: int, expands: bool) -> tf.TensorShape:
    if len({shape.rank for shape in shapes}) > 1 or not shapes[0].rank:
        return tf.TensorShape(None)

    def size(own_axis: int, sizes: tuple[Any, ...]) -> int | None:
        known = [size for size in sizes if size is not None]
        if own_axis == axis % shapes[0].rank:
            return sum(known) if len(known) == len(sizes) else None
        return max(known) if known and (len(known) == len(sizes) or not expands) else None

    return tf.TensorShape([size(*pair) for pair in enumerate(zip(*shapes, strict=True))])


def _in_order(
    indices: tf.Tensor, values: tf.Tensor, dense_shape: tf.Tensor, shape: Any, name: str | None
) -> tf.SparseTensor:
    order = Entries(ops.sparse_order()(indices, dense_shape, name=name), None)
    if shape.is_fully_defined() and tf.is_symbolic_tensor(dense_shape):
        dense_shape = tf.constant(shape.as_list(), tf.int64)
    result = tf.SparseTensor(spread(indices, order), spread(values, order), dense_shape)
    result.set_shape(shape)
    return result
