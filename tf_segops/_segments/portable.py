"""The segment ops in stock ops."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_segops._export.portable import stock_form_of
from tf_segops._runtime.arguments import as_tensor, compute_type
from tf_segops._runtime.shapes import rank_of
from tf_segops._segments.divisors import divisors, entry_masses

_FOLDS = {
    "max": tf.math.unsorted_segment_max,
    "min": tf.math.unsorted_segment_min,
    "prod": tf.math.unsorted_segment_prod,
}


def along_leading_axes(factors: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """Shapes `factors` to broadcast along the leading axes of `rows`."""
    ones = tf.ones([rank_of(rows) - rank_of(factors)], tf.int32)
    return tf.reshape(factors, tf.concat([tf.shape(factors), ones], 0))


def _shifted(ids: tf.Tensor) -> tf.Tensor:
    """Gives dropped rows segment 0, since converters take a negative id for the last."""
    return tf.maximum(tf.cast(ids, tf.int64), -1) + 1


def _fold(op: Callable[..., tf.Tensor], rows: tf.Tensor, ids: tf.Tensor, count: Any) -> tf.Tensor:
    return op(rows, _shifted(ids), tf.cast(count, tf.int64) + 1)[1:]


def reduce_in_stock_ops(
    rows: tf.Tensor, ids: tf.Tensor, count: Any, combiner: str, weights: Any = None, empty: Any = 0
) -> tf.Tensor:
    """An `empty` of None leaves stock's neutral value in the gaps."""
    dtype = rows.dtype
    divides_integers = combiner == "mean" and dtype.is_integer
    rows = tf.cast(rows, tf.int64 if divides_integers else compute_type(dtype))
    if weights is not None:
        rows *= along_leading_axes(weights, rows)

    def total(values: tf.Tensor) -> tf.Tensor:
        return _fold(tf.math.unsorted_segment_sum, values, ids, count)

    result = _fold(_FOLDS.get(combiner, tf.math.unsorted_segment_sum), rows, ids, count)
    lengths = along_leading_axes(total(tf.ones_like(ids, tf.int64)), result)
    is_empty = tf.equal(lengths, 0)
    if divides_integers:
        result = tf.truncatediv(result, tf.maximum(lengths, 1))
    elif combiner in ("mean", "sqrtn"):
        mass = tf.cast(lengths, rows.dtype)
        if weights is not None:
            mass = along_leading_axes(total(entry_masses(weights, combiner)), result)
        result = tf.math.divide_no_nan(result, divisors(mass, combiner))
    elif combiner in ("max", "min") and dtype.is_floating:
        # Stock starts from a finite value, which hides a segment of infinities.
        infinity = tf.constant(float("-inf" if combiner == "max" else "inf"), rows.dtype)
        others = total(tf.cast(tf.not_equal(rows, infinity), tf.int32))
        gap = tf.constant(dtype.min if combiner == "max" else dtype.max, rows.dtype)
        # Converters may turn `where` into a product, so what it discards must be finite.
        result = tf.maximum(result, gap) if combiner == "max" else tf.minimum(result, gap)
        result = tf.where(tf.equal(others, 0) & ~is_empty, infinity, result)
    result = tf.cast(result, dtype)
    return result if empty is None else tf.where(is_empty, tf.cast(empty, dtype), result)


def _count_sorted(ids: tf.Tensor) -> tf.Tensor:
    return tf.reduce_max(tf.pad(tf.cast(ids, tf.int64) + 1, [[1, 0]]))


@stock_form_of("SortedSegmentReduce")
def _sorted(data: Any, ids: Any, combiner: str, **_: Any) -> tf.Tensor:
    return reduce_in_stock_ops(
        data, ids, _count_sorted(ids), combiner, empty=int(combiner == "prod")
    )


@stock_form_of("UnsortedSegmentReduce")
def _unsorted(data: Any, ids: Any, count: Any, combiner: str = "sum", **_: Any) -> tf.Tensor:
    return reduce_in_stock_ops(data, ids, count, combiner, empty=None)


@stock_form_of("UnsortedIntegerMean")
def _integer_mean(data: Any, ids: Any, count: Any, **attrs: Any) -> tf.Tensor:
    return tf.cast(_unsorted(tf.cast(data, tf.float64), ids, count, "mean"), attrs["Tout"])


@stock_form_of("SparseSegmentReduce")
def _sparse(data: Any, ids: Any, count: Any, indices: Any, combiner: str, **_: Any) -> tf.Tensor:
    return reduce_in_stock_ops(
        tf.gather(data, indices), ids, count[0] if count else _count_sorted(ids), combiner
    )


def gather_kept(shards: list[tf.Tensor], rows: tf.Tensor, kept: tf.Tensor) -> tf.Tensor:
    """Rows of a table, and zeros for those not kept, which need not exist."""
    rows, start, parts = tf.cast(rows, tf.int64), tf.constant(0, tf.int64), []
    for index, shard in enumerate(shards):
        end = start + tf.shape(shard, tf.int64)[0]
        # The outer shards also take the rows beyond them, and so raise for those.
        own = kept & ((rows >= start) | (index == 0)) & ((rows < end) | (index == len(shards) - 1))
        # ONNX would count a negative row from the end, so that goes past the start.
        position = tf.where(rows < 0, rows - end, rows - start)
        part = tf.gather(shard, tf.where(own, position, tf.zeros_like(rows)))
        parts.append(tf.where(along_leading_axes(own, part), part, tf.zeros([], part.dtype)))
        start = end
    return tf.add_n(parts)


@stock_form_of("SegmentReduce")
def _general(
    shards: Any, ids: Any, count: Any, indices: Any, weights: Any, empty: Any, **attrs: Any
) -> tf.Tensor:
    rows = gather_kept(shards, indices[0], ids >= 0) if indices else shards[0]
    combiner = attrs.get("combiner", "sum")
    return reduce_in_stock_ops(rows, ids, count, combiner, *(weights or [None]), *(empty or [0]))


@stock_form_of("PlannedReduce")
def _planned(*inputs: Any, **attrs: Any) -> tf.Tensor:
    return _general(*inputs[:6], **attrs)


@stock_form_of("Plan")
def _plan(ids: Any, count: Any, **_: Any) -> tuple[tf.Tensor, tf.Tensor]:
    keys = tf.where(ids < 0, count, tf.cast(ids, tf.int64))
    order = tf.cast(tf.argsort(keys, stable=True), tf.int64)
    lengths = tf.math.unsorted_segment_sum(tf.ones_like(keys), keys, count + 1)
    return tf.cumsum(lengths, exclusive=True), tf.where(
        tf.gather(ids, order) < 0, -tf.ones_like(order), order
    )


@stock_form_of("SegmentSoftmax")
def _softmax(logits: Any, ids: Any, count: Any, **_: Any) -> tf.Tensor:
    def spread(op: Callable[..., tf.Tensor], rows: tf.Tensor) -> tf.Tensor:
        return tf.gather(op(rows, shifted, tf.cast(count, tf.int64) + 1), shifted)

    shifted = _shifted(ids)
    largest = tf.maximum(spread(tf.math.unsorted_segment_max, logits), logits.dtype.min)
    powers = tf.exp(logits - largest)
    # A total is at least 1, unless every logit is minus infinity.
    result = powers / tf.maximum(spread(tf.math.unsorted_segment_sum, powers), 1)
    return tf.where(along_leading_axes(ids < 0, result), tf.zeros([], result.dtype), result)


@stock_form_of("UnsortedSegmentJoin")
def _join(inputs: Any, ids: Any, count: Any, separator: Any, **_: Any) -> tf.Tensor:
    """Stock drops the separators of leading empty strings, so each string brings its own."""
    joined = tf.strings.unsorted_segment_join(as_tensor(inputs) + separator, ids, count)
    length = tf.maximum(tf.strings.length(joined) - tf.strings.length(separator), 0)
    flat = tf.reshape(joined, [-1])
    trimmed = tf.strings.substr(flat, tf.zeros_like(flat, tf.int32), tf.reshape(length, [-1]))
    return tf.reshape(trimmed, tf.shape(joined))


@stock_form_of("Convert")
def _convert(data: Any, **attrs: Any) -> tf.Tensor:
    return tf.cast(data, attrs["Tout"])
