"""The product and the softmax, which reduce each row. `tf_segops.sparse` exports them."""

from typing import Any

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import TensorLike, as_sparse, as_tensor, from_value
from tf_segops._segments.reduce import segment_reduce
from tf_segops._segments.softmax import segment_softmax


def _numbered(x: tf.SparseTensor, without: int, by_rank: bool = False) -> tf.Tensor:
    """Checks the indices, and numbers each entry's place along the other axes."""
    return ops.sparse_reduce_targets(sparse_output=by_rank)(
        x.indices, x.values, x.dense_shape, [tf.constant([without])]
    )


def _size(x: tf.SparseTensor, axis: int) -> Any:
    known = x.shape[axis] if x.shape.rank else None
    return x.dense_shape[axis] if known is None else known


@tf.autograph.experimental.do_not_convert
def sparse_dense_matmul(
    sp_a: TensorLike,
    b: TensorLike,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    name: str | None = None,
) -> tf.Tensor:
    """As `tf.sparse.sparse_dense_matmul`. Either factor may be the sparse one.

    >>> a = tf.SparseTensor([[0, 1], [1, 0]], [2.0, 3.0], [2, 2])
    >>> so.sparse.sparse_dense_matmul(a, [[1.0], [10.0]]).numpy().tolist()
    [[20.0], [3.0]]
    """
    if isinstance(from_value(b), tf.SparseTensor):
        product = sparse_dense_matmul(b, sp_a, not adjoint_b, not adjoint_a, name)
        return tf.linalg.adjoint(product)
    a = as_sparse("sp_a", sp_a)
    b = tf.ensure_shape(tf.convert_to_tensor(b, a.dtype), [None, None])
    b = tf.linalg.adjoint(b) if adjoint_b else b
    outer, inner = int(adjoint_a), 1 - int(adjoint_a)
    with tf.control_dependencies(_require_fit(a, inner, b)):
        rows, columns = _numbered(a, without=inner), _numbered(a, without=outer)
    values = tf.math.conj(a.values) if adjoint_a and a.dtype.is_complex else a.values
    if a.dtype.is_floating:
        return segment_reduce(b, rows, _size(a, outer), indices=columns, weights=values, name=name)
    return segment_reduce(tf.gather(b, columns) * values[:, None], rows, _size(a, outer), name=name)


def _require_fit(a: tf.SparseTensor, inner: int, b: tf.Tensor) -> list[Any]:
    message = "the sparse factor must be a matrix whose inner size is the dense factor's"
    if a.shape.rank not in (None, 2) or not (a.shape.rank and b.shape[0] and a.shape[inner]):
        size = tf.shape(b, tf.int64)[0]
        fits = tf.equal(tf.size(a.dense_shape), 2) & tf.equal(a.dense_shape[inner - 2], size)
        check = tf.debugging.Assert(fits, [message, a.dense_shape, tf.shape(b)])
        return [] if check is None else [check]
    if a.shape[inner] != b.shape[0]:
        raise tf.errors.InvalidArgumentError(None, None, f"{message}, got {a.shape} and {b.shape}")
    return []


@tf.autograph.experimental.do_not_convert
def softmax(sp_input: tf.SparseTensor, name: str | None = None) -> tf.SparseTensor:
    """As `tf.sparse.softmax`. The indices may be in any order, and the result keeps it.

    >>> x = tf.SparseTensor([[0, 0], [1, 1], [0, 2]], [3.0, 5.0, 3.0], [2, 3])
    >>> so.sparse.softmax(x).values.numpy().tolist()
    [0.5, 1.0, 0.5]
    """
    x = as_sparse("sp_input", sp_input)
    if x.shape.rank is not None and x.shape.rank < 2:
        raise tf.errors.InvalidArgumentError(
            None, None, f"sp_input needs 2 axes or more, got {x.shape}"
        )
    # The rows of more axes may be too many to number.
    by_rank = x.shape.rank != 2
    count = tf.size(x.values, tf.int64) if by_rank else _size(x, 0)
    return x.with_values(
        segment_softmax(as_tensor(x.values), _numbered(x, -1, by_rank), count, name)
    )
