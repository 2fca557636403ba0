"""Any reduction as flat lists of entries, and the differentiable steps between rows, entries and
segments."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_segops import _ops, _private
from tf_segops._arguments import cast, compute_type, optional
from tf_segops._shapes import as_int64, as_shape, count_rows, shape_of, shape_tensor
from tf_segops._table import Table, is_handle

_expand_dims = _private.bind_op("ExpandDims", tf.expand_dims, {})


@dataclasses.dataclass(frozen=True)
class Entries:
    """Entry i adds weights[i] * data[rows[i]] to segment_ids[i], unless that is negative."""

    segment_ids: tf.Tensor
    num_segments: Any
    rows: tf.Tensor | None = None  # None when entry i reads row i.
    weights: tf.Tensor | None = None  # A vector, or a matrix with a column per head.

    def replace(self, **changes: Any) -> "Entries":
        return dataclasses.replace(self, **changes)

    def numbers(self) -> tf.Tensor:
        # tf.range spends a tenth of a millisecond on choosing a dtype.
        return tf.raw_ops.Range(start=as_int64(0), limit=as_int64(self.count()), delta=as_int64(1))

    def count(self) -> Any:
        static = self.segment_ids.shape.num_elements()
        return tf.size(self.segment_ids, tf.int64) if static is None else static

    def ones(self, dtype: tf.DType) -> tf.Tensor:
        return tf.ones(as_shape(shape_of(self.segment_ids)), dtype)

    def one_per_segment(self) -> "Entries":
        """The same entries, each in a segment of its own."""
        own_ids = tf.where(self.segment_ids < 0, tf.constant(-1, tf.int64), self.numbers())
        return self.replace(segment_ids=own_ids, num_segments=self.count())


class Slices(tf.IndexedSlices):  # type: ignore[misc]
    """A sparse gradient with sorted, unique rows. Our kernels make it dense: stock's are slow."""

    # In a graph, builds the dense gradient from what the sparse one is built from, so that the
    # sparse one need not run.
    _rebuild: Callable[[], tf.Tensor] | None = None

    def with_dense_form(self, build: Callable[[], tf.Tensor]) -> "Slices":
        if tf.is_symbolic_tensor(self.values):
            self._rebuild = build
        return self

    def __tf_tensor__(self, dtype: tf.DType | None = None, name: str | None = None) -> tf.Tensor:
        if self._rebuild is None or _private.is_watched([self.values]):
            shape = tf.get_static_value(self.dense_shape)
            num_rows = self.dense_shape[0] if shape is None else int(shape[0])
            dense = sum_by_segment(self.values, Entries(self.indices, num_rows))
        else:
            dense = self._rebuild()
        return tf.convert_to_tensor(dense, dtype, name=name)


def spread(per_segment: tf.Tensor, entries: Entries) -> tf.Tensor:
    """Each entry's row of `per_segment`, and zeros for a dropped entry."""
    return _ops.gather_nd.on_tensors(bad_indices_policy="IGNORE", sparse_gradient=False)(
        per_segment, _expand_dims(entries.segment_ids, -1)
    )


def sum_by_segment(per_entry: tf.Tensor, entries: Entries) -> tf.Tensor:
    return _ops.unsorted_segment_reduce()(
        per_entry, entries.segment_ids, as_int64(entries.num_segments)
    )


def reduce(
    shards: list[tf.Tensor],
    dtype: tf.DType,
    entries: Entries,
    combiner: str = "sum",
    sparse_gradient: bool = False,
) -> tf.Tensor:
    inputs: tuple[Any, ...] = (
        shards,
        entries.segment_ids,
        as_int64(entries.num_segments),
        optional(entries.rows),
        optional(entries.weights),
        [],
    )
    if is_handle(shards[0]):
        return _ops.segment_reduce.on_handles(
            T=dtype, combiner=combiner, sparse_gradient=sparse_gradient
        )(*inputs)
    return _ops.segment_reduce.on_tensors(combiner=combiner, sparse_gradient=sparse_gradient)(
        *inputs
    )


def gather_rows(
    shards: list[tf.Tensor], dtype: tf.DType, rows: tf.Tensor, mask: tf.Tensor | None = None
) -> tf.Tensor:
    """Rows of a table, and zeros where `mask` is negative."""
    entries = Entries(rows if mask is None else mask, None, rows).one_per_segment()
    return reduce(shards, dtype, entries, sparse_gradient=True)


def wide_rows(rows: tf.Tensor) -> tf.Tensor:
    """Row numbers in a type that `IndexedSlices` takes."""
    return tf.cast(rows, tf.int32) if rows.dtype is tf.int16 else rows


def unique_rows(entries: Entries, num_rows: Any) -> tuple[tf.Tensor, Entries]:
    """The sorted rows in use, and the entries renumbered to index just those."""
    rows, positions = _ops.unique_rows()(
        entries.segment_ids, wide_rows(entries.rows), as_int64(num_rows)
    )
    return rows, entries.replace(rows=positions)


def fetch_rows(table: Table, indices: tf.Tensor, segment_ids: tf.Tensor) -> tf.Tensor:
    """Narrows a table that is out of reach to the rows in use, and renumbers `indices`."""
    return table.fetch(wide_rows(indices), segment_ids, as_int64(count_rows(table.shards)))


def entry_dots(
    shards: list[tf.Tensor], grad: tf.Tensor, entries: Entries, sparse_gradient: bool = False
) -> tf.Tensor:
    """For each entry, the dot product of its row of the table and its segment's row of `grad`.

    Entries with weights per head get one for each head.
    """
    per_head = entries.weights is not None and entries.weights.shape.rank == 2
    return _ops.entry_dots(
        Tdots=compute_type(grad.dtype), sparse_gradient=sparse_gradient, per_head=per_head
    )(shards, grad, entries.segment_ids, wide_rows(entries.rows))


def transposed_sum(
    shards: list[tf.Tensor], grad: tf.Tensor, entries: Entries, sparse: bool
) -> list[Any]:
    """The gradient of each shard under a weighted sum."""
    inputs = (
        grad,
        entries.segment_ids,
        wide_rows(entries.rows),
        as_int64(count_rows(shards)),
        optional(entries.weights),
    )
    if sparse:
        slices = slices_per_shard(shards, *_ops.sparse_transposed_sum()(*inputs))
        if len(shards) == 1:
            slices[0].with_dense_form(lambda: _ops.transposed_sum()(*inputs))
        return slices
    dense = _ops.transposed_sum()(*inputs)
    if len(shards) == 1:
        return [dense]
    return list(tf.split(dense, tf.stack([as_int64(shape_of(shard)[0]) for shard in shards])))


def merge_repeats(grad: tf.IndexedSlices) -> Slices:
    rows = wide_rows(grad.indices)
    num_rows = tf.int64.max if grad.dense_shape is None else grad.dense_shape[0]
    numbers = Entries(rows, None).numbers()
    merged = _ops.sparse_transposed_sum()(grad.values, numbers, rows, as_int64(num_rows), [])
    return Slices(*merged, grad.dense_shape)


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
    own_rows, positions, _ = _ops.sparse_split(num_split=len(shards))(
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


def is_empty(entries: Entries) -> tf.Tensor:
    """Whether each segment is without entries."""
    return tf.equal(sum_by_segment(entries.ones(tf.float32), entries), 0)


def reciprocal_divisors(entries: Entries, combiner: str, dtype: tf.DType) -> tf.Tensor:
    """What a mean or sqrtn multiplies each segment's sum by."""
    if entries.weights is None:
        ones = tf.raw_ops.Fill(dims=_vector_of(entries.num_segments), value=tf.constant(1, dtype))
        return _ops.divide_by_counts(combiner=combiner)(ones, entries.segment_ids)
    masses = cast(entries.weights, tf.float64)  # As the forward pass sums them.
    masses = tf.square(masses) if combiner == "sqrtn" else masses
    totals = sum_by_segment(masses, entries)
    # Keeps zero out of the division, where it would turn higher derivatives into NaN.
    is_zero = cast(tf.equal(totals, 0), totals.dtype)
    invert = tf.math.rsqrt if combiner == "sqrtn" else tf.math.reciprocal
    return cast(invert(totals + is_zero) - is_zero, dtype)


def _vector_of(size: Any) -> tf.Tensor:
    return tf.constant([size], tf.int64) if isinstance(size, int) else as_shape(size[None])
