"""The gradient of a reduction over entries, whichever op ran it."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import LINEAR_COMBINERS, cast, compute_type, optional
from tf_segops._runtime.devices import may_use_a_gpu
from tf_segops._runtime.halves import narrow, widen
from tf_segops._runtime.shapes import as_int64, count_rows, flatten, per_row
from tf_segops._runtime.tracing import is_tracing_for_xla
from tf_segops._runtime.variables import is_handle
from tf_segops._segments.divisors import reciprocal_divisors
from tf_segops._segments.entries import (
    Entries,
    entry_dots,
    gather_rows,
    reduce_entries,
    spread,
    sum_by_segment,
    unique_rows,
)
from tf_segops._tables.rows_in_use import RowsInUse
from tf_segops._tables.slices import slices_per_shard, transposed_sum


@dataclasses.dataclass(frozen=True)
class Reduction:
    shards: list[tf.Tensor]  # Tensors or variable handles; one tensor if entries have no rows.
    entries: Entries
    combiner: str
    output: tf.Tensor | None  # With a row per segment. None if it must be computed again.
    sparse_gradient: bool
    wants_data: bool
    wants_weights: bool
    max_norm: tf.Tensor | None = None
    seen: RowsInUse | None = None  # What the op read of a variable, if it kept that.

    def reads_a_variable(self) -> bool:
        return self.seen is not None or is_handle(self.shards[0])


class Gradients(NamedTuple):
    shards: list[Any]
    weights: tf.Tensor | None = None
    max_norm: tf.Tensor | None = None


def differentiate(reduction: Reduction, grad: tf.Tensor) -> Gradients:
    if reduction.combiner in LINEAR_COMBINERS and reduction.max_norm is None:
        # XLA would copy the table, were its update not computed from the rows that were read.
        if reduction.wants_weights and reduction.reads_a_variable() and is_tracing_for_xla():
            return through_rows_in_use(reduction, grad, _linear)
        return _linear(reduction, grad)
    if reduction.entries.rows is not None and (
        reduction.sparse_gradient or len(reduction.shards) > 1 or reduction.reads_a_variable()
    ):
        return through_rows_in_use(reduction, grad, _widened)
    return _nonlinear(reduction, grad)


def _is_far_larger(grad: tf.Tensor, entries: Entries) -> bool:
    size, count = grad.shape.num_elements(), entries.segment_ids.shape.num_elements()
    return grad.dtype.is_floating and None not in (size, count) and size > max(4 * count, 1 << 20)


def scale_for_transposing(
    entries: Entries, combiner: str, grad: tf.Tensor
) -> tuple[Entries, tf.Tensor, tf.Tensor | None]:
    """Restates a mean or sqrtn as a weighted sum, with the divisors in the weights or in `grad`.

    The third result is each entry's reciprocal divisor, if it went into the weights.
    """
    dtype, wide_type = grad.dtype, compute_type(grad.dtype)
    if combiner == "sum":
        return entries, grad, None
    # Scaling segments is cheaper than scaling entries, unless they are far larger, but would round
    # a half type twice.
    if entries.weights is None and (
        entries.rows is None or (dtype is wide_type and not _is_far_larger(grad, entries))
    ):
        divide = ops.divide_by_counts(combiner=combiner)
        if dtype.is_complex:
            parts = (
                divide(part(grad), entries.segment_ids) for part in (tf.math.real, tf.math.imag)
            )
            return entries, tf.complex(*parts), None
        return entries, narrow(divide(widen(grad), entries.segment_ids), dtype), None
    reciprocals = reciprocal_divisors(entries, combiner, wide_type.real_dtype)
    weights = scales = spread(reciprocals, entries)
    if entries.weights is not None:
        weights = tf.math.multiply_no_nan(entries.weights, scales)
    return entries.replace(weights=weights), grad, scales


def _linear(reduction: Reduction, grad: tf.Tensor) -> Gradients:
    entries, grad, scales = scale_for_transposing(reduction.entries, reduction.combiner, grad)
    combiner, coefficients = reduction.combiner, entries.weights
    if entries.rows is None:
        if coefficients is None:
            return Gradients([spread(grad, entries)])
        entries = entries.replace(rows=entries.numbers())

    weights_grad = None
    if reduction.wants_weights:
        weights_grad = dots = _dots(reduction, entries, grad)
        if scales is not None:
            through_divisor = spread(sum_by_segment(coefficients * dots, entries), entries)
            if combiner == "sqrtn":
                through_divisor *= coefficients
            weights_grad = scales * (dots - through_divisor)
    if not reduction.wants_data:
        return Gradients([], weights_grad)
    shard_grads = transposed_sum(reduction.shards, grad, entries, reduction.sparse_gradient)
    return Gradients(shard_grads, weights_grad)


def _dots(reduction: Reduction, entries: Entries, grad: tf.Tensor) -> tf.Tensor:
    if not reduction.reads_a_variable():
        return entry_dots(reduction.shards, grad, entries, reduction.sparse_gradient)
    _, positions, data = _rows_in_use(reduction, grad.dtype)
    return entry_dots([data], grad, entries.replace(rows=flatten(positions)))


def _rows_in_use(reduction: Reduction, dtype: tf.DType) -> RowsInUse:
    if reduction.seen is not None:
        return reduction.seen
    rows, entries = unique_rows(reduction.entries, count_rows(reduction.shards))
    return RowsInUse(rows, entries.rows, gather_rows(reduction.shards, dtype, rows))


def through_rows_in_use(
    reduction: Reduction, grad: tf.Tensor, method: Callable[[Reduction, tf.Tensor], Gradients]
) -> Gradients:
    """Differentiates by a dense copy of the rows in use, which is as large as their gradient."""
    rows, positions, data = _rows_in_use(reduction, grad.dtype)
    inner = dataclasses.replace(
        reduction,
        shards=[data],
        entries=reduction.entries.replace(rows=flatten(positions)),
        # Another thread may have updated a variable between the op and the copy.
        output=None if reduction.reads_a_variable() else reduction.output,
        sparse_gradient=False,
        seen=None,
    )
    gradients = method(inner, grad)
    if not reduction.wants_data:
        return gradients._replace(shards=[])
    slices = slices_per_shard(reduction.shards, gradients.shards[0], rows)
    return gradients._replace(shards=slices)


def _widened(reduction: Reduction, grad: tf.Tensor) -> Gradients:
    (data,) = reduction.shards
    wide = dataclasses.replace(reduction, shards=[widen(data)], wants_data=True, max_norm=None)
    if reduction.max_norm is None:
        gradients = _nonlinear(wide, widen(grad))
    else:
        gradients = _clipped(wide, reduction.max_norm, widen(grad))
    return gradients._replace(shards=[narrow(gradients.shards[0], data.dtype)])


def _clipped(reduction: Reduction, max_norm: tf.Tensor, grad: tf.Tensor) -> Gradients:
    (data,) = reduction.shards
    numbers = tf.range(as_int64(count_rows([data])))
    diagonal = Entries(numbers, None, numbers)
    limit = tf.maximum(cast(max_norm, data.dtype), 0)
    squares = entry_dots([data], data, diagonal)
    is_clipped = squares > tf.square(limit)
    reciprocals = tf.math.rsqrt(tf.where(is_clipped, squares, tf.ones_like(squares)))
    scales = tf.where(is_clipped, limit * reciprocals, tf.ones_like(squares))
    clipped = data * per_row(scales, data)

    gradients = differentiate(dataclasses.replace(reduction, shards=[clipped], output=None), grad)
    (clipped_grad,) = gradients.shards
    # A clipped row has a fixed length, so the part of its gradient along itself goes to max_norm.
    radial = cast(is_clipped, data.dtype) * reciprocals * entry_dots([data], clipped_grad, diagonal)
    data_grad = clipped_grad * per_row(scales, data) - clipped * per_row(radial * reciprocals, data)
    return Gradients([data_grad], gradients.weights, cast(tf.reduce_sum(radial), max_norm.dtype))


def _nonlinear(reduction: Reduction, grad: tf.Tensor) -> Gradients:
    """For max, min and prod of one table with a dense gradient."""
    entries, dtype = reduction.entries, grad.dtype
    data, grad = widen(reduction.shards[0]), widen(grad)
    is_product = reduction.combiner == "prod"
    weights = entries.weights
    if weights is not None and weights.shape.rank == 1 and not (is_product or may_use_a_gpu()):
        if entries.rows is None:
            entries = entries.replace(rows=entries.numbers())
        extrema = reduction.output
        if extrema is None or extrema.dtype is not data.dtype:  # Rounding would have hidden ties.
            extrema = reduce_entries([data], data.dtype, entries, reduction.combiner)
        data_grad, weights_grad = ops.weighted_extrema_gradient()(
            data, extrema, grad, entries.segment_ids, entries.rows, weights
        )
        return Gradients([narrow(data_grad, dtype)], weights_grad)
    if weights is not None or (is_product and entries.rows is not None):
        gradients = _through_terms(dataclasses.replace(reduction, shards=[data]), grad)
        return gradients._replace(shards=[narrow(gradients.shards[0], dtype)])
    if is_product:
        conjugates = tf.math.conj(data) if dtype.is_complex else data
        num_segments = as_int64(entries.num_segments)
        others = ops.exclusive_product()(conjugates, entries.segment_ids, num_segments, [])
        return Gradients([narrow(others * spread(grad, entries), dtype)])
    extrema = reduction.output
    if extrema is None:
        extrema = reduce_entries([data], data.dtype, entries, reduction.combiner)
    routed = ops.extrema_gradient()(
        data, widen(extrema), grad, entries.segment_ids, optional(entries.rows)
    )
    return Gradients([narrow(routed, dtype)])


def _through_terms(reduction: Reduction, grad: tf.Tensor) -> Gradients:
    """Forms each entry's weighted row, and differentiates the two steps in turn."""
    separate = reduction.entries.one_per_segment()
    terms = reduce_entries(reduction.shards, grad.dtype, separate)
    plain = reduction.entries.replace(rows=None, weights=None)
    of_terms = dataclasses.replace(reduction, shards=[terms], entries=plain, output=None)
    (terms_grad,) = _nonlinear(of_terms, grad).shards
    of_data = dataclasses.replace(reduction, entries=separate, combiner="sum", wants_data=True)
    return _linear(of_data, terms_grad)
