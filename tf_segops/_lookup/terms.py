"""A table's gradient as the lookups in it, each with the gradient of its result."""

from collections.abc import Sequence
from contextvars import copy_context
from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf

from tf_segops._lookup.description import Lookup
from tf_segops._runtime.arguments import LINEAR_COMBINERS, compute_type, optional
from tf_segops._runtime.devices import placed_on
from tf_segops._runtime.shapes import count_rows, merge_leading_axes, per_row, shape_of
from tf_segops._runtime.tapes import is_watched
from tf_segops._runtime.variables import is_handle
from tf_segops._segments.derivatives import scale_for_transposing
from tf_segops._segments.divisors import reciprocal_divisors
from tf_segops._segments.entries import Entries
from tf_segops._tables.slices import EntryTerm, Slices, Term, concatenate, transposed_sum


class LookupTerm(NamedTuple):
    """Of a sum, mean or sqrtn. In a concatenation, its part of `grad` starts at `column`."""

    table: tf.Tensor
    lookup: Lookup
    grad: tf.Tensor
    column: Any = None

    def own_grad(self) -> tf.Tensor:
        return own_columns(self.grad, self.table, self.column)

    def as_entries(self) -> EntryTerm:
        entries, grad, _ = as_entries([self.table], self.lookup, self.own_grad())
        if (
            entries.weights is not None
            and self.lookup.combiner != "sum"
            and compute_type(grad.dtype) is grad.dtype
        ):
            # A factor for each bag is less work than one for each entry, but would round halves.
            factors = reciprocal_divisors(entries, self.lookup.combiner, grad.dtype)
            return EntryTerm(grad * per_row(factors, grad), entries)
        entries, grad, _ = scale_for_transposing(entries, self.lookup.combiner, grad)
        return EntryTerm(grad, entries)

    def factors(self) -> list[tf.Tensor]:
        return [self.grad, *optional(self.lookup.weights)]


def makes_a_term(lookup: Lookup) -> bool:
    """Whether the op for updates can work out this lookup's gradient."""
    filters = lookup.id_filter.positive_weights_only and lookup.weights is not None
    is_linear = lookup.combiner in LINEAR_COMBINERS and lookup.max_norm is None
    return is_linear and not filters and not lookup.id_filter.default_id


def own_columns(joined: tf.Tensor, table: tf.Tensor, column: Any) -> tf.Tensor:
    return joined if column is None else joined[..., column : column + shape_of(table)[1]]


def as_entries(
    shards: list[tf.Tensor], lookup: Lookup, grad: tf.Tensor
) -> tuple[Entries, tf.Tensor, Any]:
    """Also gives `grad` a row per segment, and tells how many axes those were."""
    entries, shape = lookup.entries(count_rows(shards))
    bag_rank = len(shape) if isinstance(shape, list) else shape_of(shape)[0]
    return entries, merge_leading_axes(grad, bag_rank, entries.num_segments), bag_rank


def gradient_of_table(table: tf.Tensor, terms: Sequence[Term], device: str) -> Slices:
    def build() -> Slices:
        with placed_on(device):
            grad, entries = concatenate(terms)
            slices: Slices = transposed_sum([table], grad, entries, sparse=True)[0]
        return slices

    factors = [factor for term in terms for factor in term.factors()]
    if tf.executing_eagerly() and is_handle(table) and not is_watched(factors):
        return Slices.postponed(factors[0].dtype, terms, partial(copy_context().run, build))
    # The op for updates takes a column as an attribute.
    is_static = not any(isinstance(t, LookupTerm) and tf.is_tensor(t.column) for t in terms)
    return build().summing(terms) if is_static else build()
