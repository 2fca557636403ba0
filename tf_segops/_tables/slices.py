"""A table's sparse gradient, and the terms that it is the sum of."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import as_ids, cast, compute_type, optional, without_int16
from tf_segops._runtime.halves import narrow, widen
from tf_segops._runtime.shapes import as_int64, count_rows, shape_of, shape_tensor
from tf_segops._runtime.tapes import is_watched
from tf_segops._segments.entries import Entries, reduce_entries, spread, sum_by_segment


class Term(Protocol):
    """Part of a table's gradient, before its sum."""

    def as_entries(self) -> "EntryTerm": ...

    def factors(self) -> list[tf.Tensor]:
        """The floats that it is made of."""


class EntryTerm(NamedTuple):
    """Entry i adds weights[i] * grad[segment_ids[i]] to row rows[i]."""

    grad: tf.Tensor
    entries: Entries

    @staticmethod
    def of(grad: tf.IndexedSlices) -> "EntryTerm":
        rows = without_int16(as_ids(grad.indices))
        return EntryTerm(grad.values, Entries(Entries(rows, None).numbers(), None, rows))

    def as_entries(self) -> "EntryTerm":
        return self

    def factors(self) -> list[tf.Tensor]:
        return [self.grad, *optional(self.entries.weights)]


_PARTS = ("_values", "_indices", "_dense_shape")  # Of IndexedSlices.


class Slices(tf.IndexedSlices):  # type: ignore[misc]
    """A sparse gradient with sorted, unique rows. Our kernels make it dense: stock's are slow."""

    # Until its values have been computed, it is the sum of these over `divisor`. An update that
    # takes them spares that sum.
    terms: Sequence[Term] = ()
    divisor: tf.Tensor | None = None

    _postponed: tuple[tf.DType, Callable[[], tf.IndexedSlices]] | None = None
    # In a graph, builds the dense gradient from what the sparse one is built from, so that the
    # sparse one need not run.
    _rebuild: Callable[[], tf.Tensor] | None = None

    def summing(self, terms: Iterable[Term]) -> "Slices":
        if tf.is_symbolic_tensor(self.values):
            self.terms = self.values._segops_terms = tuple(terms)
        return self

    @staticmethod
    def postponed(
        dtype: tf.DType, terms: Sequence[Term], build: Callable[[], tf.IndexedSlices]
    ) -> "Slices":
        """Built when its rows or values are first read, which an update from terms never does."""
        is_eager, by_graph = tf.executing_eagerly(), {}

        def built() -> tf.IndexedSlices:
            # What a branch has built cannot be used outside it.
            graph = None if is_eager else tf.compat.v1.get_default_graph()
            if graph not in by_graph:
                with tf.init_scope() if is_eager else contextlib.nullcontext():
                    by_graph[graph] = build()
            return by_graph[graph]

        slices: Slices = Slices.__new__(Slices)
        slices._postponed, slices.terms = (dtype, built), terms
        return slices

    def __getattr__(self, name: str) -> Any:
        if name not in _PARTS or self._postponed is None:
            raise AttributeError(name)
        part = getattr(self._postponed[1](), name)
        if not tf.is_symbolic_tensor(part):
            self.terms = ()
        return part

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _PARTS:  # Some programs edit a gradient in place.
            self.__dict__.update(terms=(), _rebuild=None)
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return tf.IndexedSlices, (self.values, self.indices, self.dense_shape)

    @property
    def dtype(self) -> tf.DType:
        return self.values.dtype if self._postponed is None else self._postponed[0]

    def __truediv__(self, divisor: Any) -> "Slices":
        """For a loss scale."""
        wide_type = compute_type(self.dtype)
        divisor = cast(tf.convert_to_tensor(divisor, dtype_hint=wide_type), wide_type)

        def divide() -> Slices:
            values = narrow(widen(self.values) / divisor, self.dtype)
            return Slices(values, self.indices, self.dense_shape)

        if not self.terms or divisor.shape.rank != 0 or is_watched([divisor]):
            return divide()
        result = Slices.postponed(self.dtype, self.terms, divide)
        result.divisor = divisor if self.divisor is None else self.divisor * divisor
        return result

    def with_dense_form(self, build: Callable[[], tf.Tensor]) -> "Slices":
        if tf.is_symbolic_tensor(self.values):
            self._rebuild = build
        return self

    def __tf_tensor__(self, dtype: tf.DType | None = None, name: str | None = None) -> tf.Tensor:
        if self._rebuild is None or is_watched([self.values]):
            shape = tf.get_static_value(self.dense_shape)
            num_rows = self.dense_shape[0] if shape is None else int(shape[0])
            dense = sum_by_segment(self.values, Entries(self.indices, num_rows))
        else:
            dense = self._rebuild()
        return tf.convert_to_tensor(dense, dtype, name=name)


def transposed_sum(
    shards: list[tf.Tensor], grad: tf.Tensor, entries: Entries, sparse: bool
) -> list[Any]:
    """The gradient of each shard under a weighted sum."""
    if entries.plans is not None and entries.plans.transposed_plan and not sparse:
        return [reduce_entries([grad], grad.dtype, entries.transposed(count_rows(shards)))]
    inputs = (
        grad,
        entries.segment_ids,
        without_int16(entries.rows),
        as_int64(count_rows(shards)),
        optional(entries.weights),
    )
    if sparse:
        slices = slices_per_shard(shards, *ops.sparse_transposed_sum()(*inputs))
        if len(shards) == 1:
            slices[0].with_dense_form(lambda: ops.transposed_sum()(*inputs))
            if entries.weights is None or entries.weights.shape.rank == 1:
                slices[0].summing([EntryTerm(grad, entries)])
        return slices
    dense = ops.transposed_sum()(*inputs)
    if len(shards) == 1:
        return [dense]
    return list(tf.split(dense, tf.stack([as_int64(shape_of(shard)[0]) for shard in shards])))


def merge_repeats(grad: tf.IndexedSlices) -> Slices:
    return grad if isinstance(grad, Slices) else sum_terms([EntryTerm.of(grad)], grad.dense_shape)


def merge_lookups(grad: tf.IndexedSlices) -> Slices:
    """As `merge_repeats`, for TensorFlow's concatenation of several lookups' gradients."""
    merged = merge_repeats(grad)
    if tf.is_symbolic_tensor(grad.values) and grad.values.op.type == "ConcatV2":
        parts = [getattr(values, "_segops_terms", ()) for values in grad.values.op.inputs[:-1]]
        if all(parts):
            return merged.summing(term for part in parts for term in part)
    return merged


def with_spare_entry(grad: tf.IndexedSlices) -> tf.IndexedSlices:
    """TensorFlow crashes when it sums sparse gradients that are empty on every replica."""
    rows = without_int16(as_ids(grad.indices))
    spare_row = tf.zeros(tf.concat([[1], tf.shape(grad.values)[1:]], 0), grad.values.dtype)
    values = tf.concat([grad.values, spare_row], 0)
    return tf.IndexedSlices(values, tf.concat([rows, [rows.dtype.min]], 0), grad.dense_shape)


def merge_without_spares(grad: tf.IndexedSlices) -> Slices:
    values, entries = EntryTerm.of(grad)
    is_spare = tf.equal(grad.indices, grad.indices.dtype.min)
    kept = entries.replace(segment_ids=tf.where(is_spare, as_int64(-1), entries.segment_ids))
    return sum_terms([EntryTerm(values, kept)], grad.dense_shape)


def sum_terms(terms: Sequence[Term], dense_shape: tf.Tensor | None) -> Slices:
    grad, entries = concatenate(terms)
    num_rows = tf.int64.max if dense_shape is None else dense_shape[0]
    rows, weights = without_int16(entries.rows), optional(entries.weights)
    sums = ops.sparse_transposed_sum()(grad, entries.segment_ids, rows, as_int64(num_rows), weights)
    return Slices(*sums, dense_shape).summing(terms)


def concatenate(parts: Sequence[Term]) -> EntryTerm:
    terms = [part.as_entries() for part in parts]
    if len(terms) == 1:
        return terms[0]
    is_weighted = any(entries.weights is not None for _, entries in terms)
    ids, rows, weights, start = [], [], [], 0
    for grad, entries in terms:
        own_ids = cast(entries.segment_ids, tf.int64)
        ids.append(tf.where(own_ids < 0, own_ids, own_ids + start))
        rows.append(cast(entries.rows, tf.int64))
        if is_weighted and entries.weights is None:
            weights.append(entries.ones(compute_type(grad.dtype)))
        else:
            weights.append(entries.weights)
        start += shape_of(grad)[0]
    merged = Entries(
        tf.concat(ids, 0), start, tf.concat(rows, 0), tf.concat(weights, 0) if is_weighted else None
    )
    return EntryTerm(tf.concat([term.grad for term in terms], 0), merged)


def slices_per_shard(shards: list[tf.Tensor], values: tf.Tensor, rows: tf.Tensor) -> list[Slices]:
    """Splits the gradient of sorted `rows` of a table."""
    shapes = [shape_tensor(shard) for shard in shards]
    if len(shards) == 1:
        # A backward function cannot return a tensor of the forward one as it is.
        graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
        is_foreign = graph is not None and (
            not tf.is_symbolic_tensor(rows) or rows.graph is not graph
        )
        return [Slices(values, tf.identity(rows) if is_foreign else rows, shapes[0])]
    # Under XLA, tf.split takes no such sizes, and tf.where goes wrong on a dynamic input.
    sizes = tf.stack([as_int64(shape_of(shard)[0]) for shard in shards])
    own_rows, positions, _ = ops.sparse_split(num_split=len(shards))(
        cast(rows, tf.int64)[:, None],
        Entries(rows, None).numbers(),
        tf.reduce_sum(sizes, keepdims=True),
        0,
        [sizes],
    )
    return [
        Slices(spread(values, Entries(own, None)), tf.squeeze(indices, 1), shape)
        for indices, own, shape in zip(own_rows, positions, shapes, strict=True)
    ]


def values_of(grad: Any) -> Any:
    return grad.values if isinstance(grad, tf.IndexedSlices) else grad
