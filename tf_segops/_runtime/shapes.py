"""Shapes and reshapes that stay static where they can."""

from typing import Any

import tensorflow as tf

from tf_segops._runtime.arguments import cast
from tf_segops._runtime.devices import host_constant
from tf_segops._runtime.tracing import is_tracing_a_branch, is_tracing_for_xla
from tf_segops._runtime.variables import is_handle, shape_of_handle


def shape_of(tensor: tf.Tensor) -> Any:
    """The shape of a tensor or of a handle's variable: a list if static, else an int64 tensor."""
    if is_handle(tensor):
        shape = shape_of_handle(tensor)
        static = tf.get_static_value(shape)
        return shape if static is None else static.tolist()
    return tensor.shape.as_list() if tensor.shape.is_fully_defined() else tf.shape(tensor, tf.int64)


def as_shape(shape: Any) -> Any:
    """A shape for a stock op. Under XLA those take dynamic sizes only as int32, and the branches of
    a `tf.cond` must give gradients whose shapes have one type."""
    is_dynamic = tf.is_symbolic_tensor(shape)
    needs_int32 = is_dynamic and (is_tracing_for_xla() or is_tracing_a_branch())
    return tf.cast(shape, tf.int32) if needs_int32 else shape


def shape_tensor(tensor: tf.Tensor) -> tf.Tensor:
    shape = shape_of(tensor)
    # tf.convert_to_tensor takes ten times as long over a list.
    return tf.constant(shape) if isinstance(shape, list) else as_shape(shape)


def count_rows(shards: list[tf.Tensor]) -> Any:
    return sum((shape_of(shard)[0] for shard in shards[1:]), shape_of(shards[0])[0])


def as_int64(size: Any) -> tf.Tensor:
    return cast(size, tf.int64) if isinstance(size, tf.Tensor) else host_constant(size, tf.int64)


def flatten(tensor: tf.Tensor | None) -> tf.Tensor | None:
    return tensor if tensor is None or tensor.shape.rank == 1 else tf.reshape(tensor, [-1])


def reshape_like(tensor: tf.Tensor | None, like: tf.Tensor) -> tf.Tensor | None:
    return None if tensor is None else tf.reshape(tensor, as_shape(shape_of(like)))


def merge_leading_axes(tensor: tf.Tensor, count: Any, size: Any) -> tf.Tensor:
    """Merges the first `count` axes into one of `size`, which -1 could not find if empty."""
    if isinstance(count, int) and count == 1:
        return tensor
    shape = tf.concat([[as_int64(size)], tf.shape(tensor, tf.int64)[count:]], 0)
    return tf.reshape(tensor, as_shape(shape))


def rank_of(tensor: tf.Tensor) -> Any:
    return tf.rank(tensor) if tensor.shape.rank is None else tensor.shape.rank


def per_row(factors: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """Shapes a vector to broadcast along `rows`."""
    rank = rank_of(rows)
    ones = [1] * (rank - 1) if isinstance(rank, int) else tf.ones([rank - 1], tf.int32)
    return tf.reshape(
        factors, [-1, *ones] if isinstance(ones, list) else tf.concat([[-1], ones], 0)
    )
