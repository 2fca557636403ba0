"""Ragged, sparse and padded ids, described as a lookup."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_segops._lookup.description import Lookup
from tf_segops._runtime.arguments import TensorLike, as_ids, from_value
from tf_segops._segments.ragged import values_if_splits_match


def describe(ids: TensorLike, weights: TensorLike | None, sparse_layout: str = "sparse") -> Lookup:
    ids, weights = from_value(ids), from_value(weights)
    if isinstance(ids, (list, tuple)):
        ids = ids_from_lists(ids, ragged=isinstance(weights, tf.RaggedTensor))
    if isinstance(ids, tf.RaggedTensor):
        return _ragged(ids, weights)
    if isinstance(ids, tf.SparseTensor):
        return _sparse(ids, weights, sparse_layout)
    if isinstance(weights, (tf.RaggedTensor, tf.SparseTensor)):
        raise _wrong_kind(weights, "dense")
    return Lookup("padded", _typed(as_ids(ids)), [], [], weights)


def describe_each_id(ids: Any, weights: Any = None) -> Lookup:
    """Each of dense or ragged ids is a bag."""
    if not isinstance(ids, tf.RaggedTensor):
        lookup = describe(ids, weights)
        lookup.layout = "single"
        return lookup
    if weights is not None and not isinstance(weights, tf.RaggedTensor):
        raise _wrong_kind(weights, "a RaggedTensor")
    return _nested(ids, weights, describe_each_id)


def _ragged(ids: tf.RaggedTensor, weights: TensorLike | None) -> Lookup:
    if weights is not None and not isinstance(weights, tf.RaggedTensor):
        if not isinstance(weights, (list, tuple)):
            raise _wrong_kind(weights, "a RaggedTensor")
        weights = tf.ragged.constant(weights, tf.float64, ids.ragged_rank)
    values, splits = ids.values, ids.row_splits
    if not isinstance(values, tf.Tensor) or (values.shape.rank or 1) > 1:
        return _nested(ids, weights, describe)
    if weights is None:
        return Lookup("ragged", _typed(values), [splits], [])
    return Lookup(
        "ragged",
        _typed(values),
        [splits],
        [],
        weights.values,
        _unless_same(weights.row_splits, splits),
    )


def _nested(
    ids: tf.RaggedTensor, weights: Any, describe_values: Callable[[Any, Any], Lookup]
) -> Lookup:
    if weights is not None:
        weights = values_if_splits_match(weights, ids.row_splits, "weights must be shaped like ids")
    lookup = describe_values(ids.values, weights)
    finish_inner = lookup.finish or (lambda result: result)
    lookup.finish = lambda result: ids.with_values(finish_inner(result))
    return lookup


def _sparse(ids: tf.SparseTensor, weights: TensorLike | None, layout: str) -> Lookup:
    lookup = Lookup(layout, _typed(ids.values), [ids.indices], [ids.dense_shape])
    if weights is not None:
        if not isinstance(weights, tf.SparseTensor):
            raise _wrong_kind(weights, "a SparseTensor")
        lookup.weights = weights.values
        lookup.weight_partition = _unless_same(weights.indices, ids.indices)
    if not tf.executing_eagerly() and ids.shape.rank is not None:
        shape = ids.shape[:1] if layout == "sparse_rows" else ids.shape[:-1]
        lookup.finish = functools.partial(_with_leading_shape, shape)
    return lookup


def _with_leading_shape(shape: tf.TensorShape, result: tf.Tensor) -> tf.Tensor:
    """A sparse tensor's static sizes live in Python, out of a shape function's reach."""
    if result.shape.rank is not None:
        result.set_shape(shape.concatenate(result.shape[shape.rank :]))
    return result


def ids_from_lists(ids: Any, ragged: bool) -> tf.Tensor | tf.RaggedTensor:
    if not ragged:
        try:
            return as_ids(ids)
        except (ValueError, tf.errors.InvalidArgumentError):
            pass  # The bags differ in length.
    return tf.ragged.stack(ids) if any(map(tf.is_tensor, ids)) else tf.ragged.constant(ids)


def _typed(ids: tf.Tensor) -> tf.Tensor:
    """Bags built from empty lists hold float32."""
    is_untyped = ids.dtype is tf.float32 and ids.shape.num_elements() == 0
    return tf.cast(ids, tf.int64) if is_untyped else ids


def _unless_same(tensor: tf.Tensor, other: tf.Tensor) -> list[tf.Tensor]:
    return [] if tensor is other else [tensor]


def _wrong_kind(weights: object, kind: str) -> TypeError:
    return TypeError(f"weights must be {kind}, as ids are, got {type(weights).__name__}")
