"""The sparse reductions, exported by `tf_segops.sparse`."""

import numpy as np
import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import TensorLike, as_size, as_sparse
from tf_segops._runtime.sparse_tensors import eager_sparse_tensor

_OPS = {
    (combiner, keepdims, output_is_sparse): op(combiner=combiner, keepdims=keepdims)
    for combiner in ("sum", "max", "min")
    for keepdims in (False, True)
    for output_is_sparse, op in ((False, ops.sparse_reduce), (True, ops.sparse_reduce_to_sparse))
}


@tf.autograph.experimental.do_not_convert
def reduce_sum(
    sp_input: tf.SparseTensor,
    axis: TensorLike | None = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: str | None = None,
) -> tf.Tensor | tf.SparseTensor:
    """As `tf.sparse.reduce_sum`.

    >>> x = tf.SparseTensor([[0, 0], [0, 2]], [-4.0, -2.0], dense_shape=[2, 3])
    >>> so.sparse.reduce_sum(x, axis=1).numpy().tolist()
    [-6.0, 0.0]
    """
    return _reduce(sp_input, axis, bool(keepdims), output_is_sparse, "sum", name)


@tf.autograph.experimental.do_not_convert
def reduce_max(
    sp_input: tf.SparseTensor,
    axis: TensorLike | None = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: str | None = None,
) -> tf.Tensor | tf.SparseTensor:
    """As `tf.sparse.reduce_max`. Implicit zeros take no part, and no entries give 0.

    >>> x = tf.SparseTensor([[0, 0], [0, 2]], [-4.0, -2.0], dense_shape=[2, 3])
    >>> so.sparse.reduce_max(x, axis=1).numpy().tolist()
    [-2.0, 0.0]
    """
    return _reduce(sp_input, axis, bool(keepdims), output_is_sparse, "max", name)


@tf.autograph.experimental.do_not_convert
def reduce_min(
    sp_input: tf.SparseTensor,
    axis: TensorLike | None = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: str | None = None,
) -> tf.Tensor | tf.SparseTensor:
    """As `reduce_max`, for the minimum.

    >>> x = tf.SparseTensor([[0, 0], [0, 2]], [-4.0, -2.0], dense_shape=[2, 3])
    >>> so.sparse.reduce_min(x, axis=1).numpy().tolist()
    [-4.0, 0.0]
    """
    return _reduce(sp_input, axis, bool(keepdims), output_is_sparse, "min", name)


def _reduce(
    sp_input: tf.SparseTensor,
    axis: TensorLike | None,
    keepdims: bool,
    output_is_sparse: bool,
    combiner: str,
    name: str | None,
) -> tf.Tensor | tf.SparseTensor:
    sp_input = as_sparse("sp_input", sp_input)
    axes = [] if axis is None else [as_size(axis)]
    op = _OPS[combiner, keepdims, bool(output_is_sparse)]
    result = op(sp_input.indices, sp_input.values, sp_input.dense_shape, axes, name=name)
    if not tf.is_symbolic_tensor(result[0] if output_is_sparse else result):
        return eager_sparse_tensor(*result) if output_is_sparse else result
    rank = sp_input.shape.rank
    static_axes = tf.get_static_value(axes[0]) if axes else range(rank or 0)
    if rank is None or static_axes is None:
        return tf.SparseTensor(*result) if output_is_sparse else result

    # A sparse tensor's static sizes live in Python, out of a shape function's reach.
    reduced = {axis + rank * (axis < 0) for axis in np.ravel(static_axes)}
    sources = [-1 if a in reduced else a for a in range(rank) if keepdims or a not in reduced]
    shape = [(*sp_input.shape.as_list(), 1)[source] for source in sources]
    if output_is_sparse:
        # XLA needs it as a constant, which the op's own output cannot be.
        sizes = tf.constant(shape, tf.int64) if None not in shape else _pick(sp_input, sources)
        result = tf.SparseTensor(*result[:2], sizes)
    result.set_shape(shape)
    return result


def _pick(sp_input: tf.SparseTensor, axes: list[int]) -> tf.Tensor:
    """The sizes of `axes`, and 1 for -1."""
    return tf.gather(tf.concat([[1], sp_input.dense_shape], 0), [axis + 1 for axis in axes])
