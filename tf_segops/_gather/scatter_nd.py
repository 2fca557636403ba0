"""`scatter_nd` and its relatives: reductions over the slices that indices pick."""

import math
from typing import Any

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import TensorLike, as_ids, as_tensor, cast, check_choice
from tf_segops._runtime.shapes import as_int64, as_shape, flatten, shape_of
from tf_segops._segments.reduce import segment_reduce


class _Slices:
    """Numbers the slices of an array of `shape`, which is a list or an int64 tensor."""

    def __init__(self, indices: TensorLike, updates: tf.Tensor, shape: Any, policy: str) -> None:
        check_choice("bad_indices_policy", policy, ("", "DEFAULT", "ERROR", "IGNORE"))
        indices, self.shape = as_ids(indices), shape
        with tf.control_dependencies(_require_fit(indices, updates, shape)):
            op = ops.slice_numbers(bad_indices_policy="IGNORE" if policy == "IGNORE" else "ERROR")
            self.numbers = flatten(op(as_int64(shape), indices))
        depth = indices.shape[-1] if indices.shape.rank else None
        depth = tf.shape(indices)[-1] if depth is None else depth
        if isinstance(shape, list) and isinstance(depth, int):
            self.count, self.size = math.prod(shape[:depth]), math.prod(shape[depth:])
        else:
            sizes = as_int64(shape)
            self.count, self.size = tf.reduce_prod(sizes[:depth]), tf.reduce_prod(sizes[depth:])
        self.updates = self.as_rows(updates, shape_of(self.numbers)[0])

    def as_rows(self, tensor: tf.Tensor, count: Any) -> tf.Tensor:
        return tf.reshape(tensor, as_shape(tf.stack([as_int64(count), as_int64(self.size)])))

    def shaped(self, rows: tf.Tensor) -> tf.Tensor:
        return tf.reshape(rows, as_shape(self.shape))


def _require_fit(indices: tf.Tensor, updates: tf.Tensor, shape: Any) -> list[Any]:
    message = "updates must have the shape indices.shape[:-1] + shape[indices.shape[-1]:]"
    given, own = shape_of(updates), shape_of(indices)
    if all(isinstance(sizes, list) for sizes in (given, own, shape)):
        if not own or given != own[:-1] + shape[own[-1] :]:
            raise tf.errors.InvalidArgumentError(
                None, None, f"{message}, got {given} with indices {own} and shape {shape}"
            )
        return []
    given, own = as_int64(given), as_int64(own)
    wanted = tf.concat([own[:-1], as_int64(shape)[own[-1] :]], 0)
    sizes = tf.concat([[tf.size(given, tf.int64)], given, wanted], 0)
    others = tf.concat([[tf.size(wanted, tf.int64)], wanted, given], 0)
    check = tf.debugging.Assert(tf.reduce_all(tf.equal(sizes, others)), [message, given, wanted])
    return [] if check is None else [check]


@tf.autograph.experimental.do_not_convert
def scatter_nd(
    indices: TensorLike,
    updates: TensorLike,
    shape: TensorLike,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> tf.Tensor:
    """As `tf.scatter_nd`.

    >>> so.scatter_nd([[2], [0], [2]], [1.0, 2.0, 4.0], [3]).numpy().tolist()
    [2.0, 0.0, 5.0]
    """
    updates, shape = as_tensor(updates), as_ids(shape)
    known = tf.get_static_value(shape)
    sizes = cast(shape, tf.int64) if known is None or known.ndim != 1 else known.tolist()
    if updates.dtype is tf.bool:
        return scatter_nd(indices, tf.cast(updates, tf.int32), shape, bad_indices_policy, name) > 0
    slices = _Slices(indices, updates, sizes, bad_indices_policy)
    return slices.shaped(segment_reduce(slices.updates, slices.numbers, slices.count, name=name))


def _into(combiner: str, tensor: Any, indices: Any, updates: Any, policy: str, name: Any) -> Any:
    tensor = as_tensor(tensor, updates.dtype if tf.is_tensor(updates) else None)
    slices = _Slices(indices, tf.convert_to_tensor(updates, tensor.dtype), shape_of(tensor), policy)
    if combiner in ("add", "sub"):
        # Adding -0 and subtracting 0 both leave every number as it is.
        empty = -0.0 if combiner == "add" and tensor.dtype.is_floating else 0
        sums = segment_reduce(
            slices.updates, slices.numbers, slices.count, empty_value=empty, name=name
        )
        return tensor + slices.shaped(sums) if combiner == "add" else tensor - slices.shaped(sums)
    # The old values are entries too, so that they share a gradient with the updates they tie with.
    rows = tf.concat([slices.as_rows(tensor, slices.count), slices.updates], 0)
    ids = tf.concat([tf.range(as_int64(slices.count)), slices.numbers], 0)
    return slices.shaped(segment_reduce(rows, ids, slices.count, combiner, name=name))


@tf.autograph.experimental.do_not_convert
def tensor_scatter_nd_add(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> tf.Tensor:
    """As `tf.tensor_scatter_nd_add`.

    >>> so.tensor_scatter_nd_add([1.0, 3.0], [[1], [1]], [1.0, 4.0]).numpy().tolist()
    [1.0, 8.0]
    """
    return _into("add", tensor, indices, updates, bad_indices_policy, name)


@tf.autograph.experimental.do_not_convert
def tensor_scatter_nd_sub(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> tf.Tensor:
    """As `tf.tensor_scatter_nd_sub`.

    >>> so.tensor_scatter_nd_sub([1.0, 3.0], [[1], [1]], [1.0, 4.0]).numpy().tolist()
    [1.0, -2.0]
    """
    return _into("sub", tensor, indices, updates, bad_indices_policy, name)


@tf.autograph.experimental.do_not_convert
def tensor_scatter_nd_max(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> tf.Tensor:
    """As `tf.tensor_scatter_nd_max`.

    >>> so.tensor_scatter_nd_max([1.0, 3.0], [[1], [1]], [1.0, 4.0]).numpy().tolist()
    [1.0, 4.0]
    """
    return _into("max", tensor, indices, updates, bad_indices_policy, name)


@tf.autograph.experimental.do_not_convert
def tensor_scatter_nd_min(
    tensor: TensorLike,
    indices: TensorLike,
    updates: TensorLike,
    bad_indices_policy: str = "",
    name: str | None = None,
) -> tf.Tensor:
    """As `tf.tensor_scatter_nd_min`.

    >>> so.tensor_scatter_nd_min([1.0, 3.0], [[1], [1]], [1.0, 4.0]).numpy().tolist()
    [1.0, 1.0]
    """
    return _into("min", tensor, indices, updates, bad_indices_policy, name)
