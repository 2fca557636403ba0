"""The combiners that are several reductions. They build a row for each entry."""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_segops._runtime.arguments import cast
from tf_segops._runtime.halves import narrow, widen
from tf_segops._segments.entries import Entries, spread
from tf_segops._segments.portable import along_leading_axes

# Takes a row for each entry, a combiner, weights and the value for an empty segment.
Reduce = Callable[[tf.Tensor, str, Any, Any], tf.Tensor]


def _limited(terms: tf.Tensor, entries: Entries, limit: float) -> tf.Tensor:
    """An entry of weight 0 must not overflow, which would make its segment NaN."""
    if entries.weights is None:
        return terms
    is_left_out = along_leading_axes(tf.equal(entries.weights, 0), terms)
    return tf.where(is_left_out, tf.clip_by_value(terms, -limit, limit), terms)


def _std(reduce: Reduce, rows: tf.Tensor, entries: Entries, empty: Any) -> tf.Tensor:
    deviations = rows - spread(reduce(rows, "mean", entries.weights, 0), entries)
    deviations = _limited(deviations, entries, rows.dtype.max**0.5 / 2)
    variance = reduce(tf.square(deviations), "mean", entries.weights, 0)
    # The root has no derivative at 0, where a segment of one entry always is.
    is_flat = tf.equal(variance, 0)
    root = tf.sqrt(tf.where(is_flat, tf.ones([], rows.dtype), variance))
    return tf.where(is_flat, _gaps(reduce, rows, entries, empty, root), root)


def _logsumexp(reduce: Reduce, rows: tf.Tensor, entries: Entries, empty: Any) -> tf.Tensor:
    counted = rows
    if entries.weights is not None:  # An entry of weight 0 must not set the scale.
        is_left_out = along_leading_axes(tf.equal(entries.weights, 0), rows)
        counted = tf.where(is_left_out, tf.constant(-float("inf"), rows.dtype), rows)
    largest = tf.stop_gradient(reduce(counted, "max", None, 0))
    shift = tf.where(tf.math.is_finite(largest), largest, tf.zeros([], rows.dtype))
    exponents = _limited(rows - spread(shift, entries), entries, math.log(rows.dtype.max) / 2)
    sums = reduce(tf.exp(exponents), "sum", entries.weights, 1)
    # Keeps the derivative of a segment of minus infinities from being NaN.
    is_zero = tf.equal(sums, 0)
    logs = tf.math.log(tf.where(is_zero, tf.ones([], rows.dtype), sums)) + shift
    logs = tf.where(is_zero, tf.constant(-float("inf"), rows.dtype), logs)
    return logs + _gaps(reduce, rows, entries, empty, logs)


def _gaps(reduce: Reduce, rows: tf.Tensor, entries: Entries, empty: Any, like: tf.Tensor) -> Any:
    """`empty` for an empty segment, and 0 for any other."""
    if type(empty) is int and empty == 0:
        return tf.zeros([], rows.dtype)
    zeros = tf.zeros_like(entries.segment_ids, rows.dtype)
    return along_leading_axes(reduce(zeros, "sum", None, empty), like)


def _position(reduce: Reduce, rows: tf.Tensor, entries: Entries, combiner: str) -> tf.Tensor:
    rows = tf.stop_gradient(rows)
    if entries.weights is not None:
        rows *= along_leading_axes(tf.stop_gradient(entries.weights), rows)
    ties = tf.equal(rows, spread(reduce(rows, combiner, None, 0), entries))
    if rows.dtype.is_floating:
        ties |= tf.math.is_nan(rows)
    positions = tf.where(ties, along_leading_axes(entries.numbers(), rows), tf.int64.max)
    return reduce(positions, "min", None, -1)


def combine(reduce: Reduce, rows: tf.Tensor, entries: Entries, combiner: str, empty: Any) -> Any:
    if combiner in ("argmax", "argmin"):
        return _position(reduce, widen(rows), entries, combiner.removeprefix("arg"))
    if not rows.dtype.is_floating:
        raise TypeError(f"combiner {combiner!r} needs floating-point data, got {rows.dtype.name}")
    # What a dropped entry holds must not reach a gradient.
    is_kept = along_leading_axes(entries.segment_ids >= 0, rows)
    wide = widen(tf.where(is_kept, rows, tf.zeros([], rows.dtype)))
    if tf.is_tensor(empty):
        empty = cast(tf.convert_to_tensor(empty), wide.dtype)
    return narrow(
        (_std if combiner == "std" else _logsumexp)(reduce, wide, entries, empty), rows.dtype
    )
