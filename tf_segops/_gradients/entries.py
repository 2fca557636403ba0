"""Any reduction as flat lists of entries, and the differentiable steps between rows, entries and
segments."""

import dataclasses
from typing import Any

import tensorflow as tf

from tf_segops import _ops, _private
from tf_segops._arguments import as_tensor, cast, compute_type, optional
from tf_segops._table import is_handle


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


def shape_of(tensor: tf.Tensor) -> Any:
    """The shape of a tensor or of a handle's variable: a list if static, else an int64 tensor."""
    if is_handle(tensor):
        shape = _private.shape_of_handle(tensor)
        static = tf.get_static_value(shape)
        return shape if static is None else static.tolist()
    return tensor.shape.as_list() if tensor.shape.is_fully_defined() else tf.shape(tensor, tf.int64)


def as_shape(shape: Any) -> Any:
    """A shape for a stock op. Under XLA those take dynamic sizes only as int32."""
    is_dynamic = tf.is_symbolic_tensor(shape) and _private.is_tracing_for_xla()
    return tf.cast(shape, tf.int32) if is_dynamic else shape


def count_rows(shards: list[tf.Tensor]) -> Any:
    return sum((shape_of(shard)[0] for shard in shards[1:]), shape_of(shards[0])[0])


def as_int64(size: Any) -> tf.Tensor:
    return cast(size, tf.int64) if isinstance(size, tf.Tensor) else tf.constant(size, tf.int64)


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


def spread(per_segment: tf.Tensor, entries: Entries) -> tf.Tensor:
    """Each entry's row of `per_segment`, and zeros for a dropped entry."""
    return _ops.gather_nd.on_tensors(bad_indices_policy="IGNORE", sparse_gradient=False)(
        per_segment, tf.expand_dims(entries.segment_ids, -1)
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


def wide_rows(entries: Entries) -> tf.Tensor:
    """The rows in a type that `IndexedSlices` takes."""
    assert entries.rows is not None
    return tf.cast(entries.rows, tf.int32) if entries.rows.dtype is tf.int16 else entries.rows


def unique_rows(entries: Entries, num_rows: Any) -> tuple[tf.Tensor, Entries]:
    """The sorted rows in use, and the entries renumbered to index just those."""
    rows, positions = _ops.unique_rows()(
        entries.segment_ids, wide_rows(entries), as_int64(num_rows)
    )
    return rows, entries.replace(rows=positions)


def entry_dots(
    shards: list[tf.Tensor], grad: tf.Tensor, entries: Entries, sparse_gradient: bool = False
) -> tf.Tensor:
    """For each entry, the dot product of its row of the table and its segment's row of `grad`.

    Entries with weights per head get one for each head.
    """
    per_head = entries.weights is not None and entries.weights.shape.rank == 2
    return _ops.entry_dots(
        Tdots=compute_type(grad.dtype), sparse_gradient=sparse_gradient, per_head=per_head
    )(shards, grad, entries.segment_ids, wide_rows(entries))


def transposed_sum(
    shards: list[tf.Tensor], grad: tf.Tensor, entries: Entries, sparse: bool
) -> list[Any]:
    """The gradient of each shard under a weighted sum."""
    inputs = (
        grad,
        entries.segment_ids,
        wide_rows(entries),
        as_int64(count_rows(shards)),
        optional(entries.weights),
    )
    if sparse:
        return slices_per_shard(shards, *_ops.sparse_transposed_sum()(*inputs))
    dense = _ops.transposed_sum()(*inputs)
    if len(shards) == 1:
        return [dense]
    return list(tf.split(dense, tf.stack([as_int64(shape_of(shard)[0]) for shard in shards])))


def slices_per_shard(
    shards: list[tf.Tensor], values: tf.Tensor, rows: tf.Tensor
) -> list[tf.IndexedSlices]:
    """Splits the gradient of sorted `rows` of a table."""
    shapes = [as_tensor(as_shape(shape_of(shard))) for shard in shards]
    if len(shards) == 1:
        return [tf.IndexedSlices(values, rows, shapes[0])]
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
        tf.IndexedSlices(spread(values, Entries(own, None)), tf.squeeze(indices, 1), shape)
        for indices, own, shape in zip(own_rows, positions, shapes, strict=True)
    ]


def is_empty(entries: Entries) -> tf.Tensor:
    """Whether each segment is without entries."""
    return tf.equal(sum_by_segment(entries.ones(tf.float32), entries), 0)
