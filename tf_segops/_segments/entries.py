"""Any reduction as flat lists of entries, and the differentiable steps between rows, entries and
segments."""

import dataclasses
from typing import Any

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import compute_type, optional, without_int16
from tf_segops._runtime.binding import bind_op
from tf_segops._runtime.shapes import as_int64, as_shape, shape_of
from tf_segops._runtime.variables import is_handle

_expand_dims = bind_op("ExpandDims", tf.expand_dims, {})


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


def spread(per_segment: tf.Tensor, entries: Entries) -> tf.Tensor:
    """Each entry's row of `per_segment`, and zeros for a dropped entry."""
    return ops.gather_nd.on_tensors(bad_indices_policy="IGNORE", sparse_gradient=False)(
        per_segment, _expand_dims(entries.segment_ids, -1)
    )


def sum_by_segment(per_entry: tf.Tensor, entries: Entries) -> tf.Tensor:
    return ops.unsorted_segment_reduce()(
        per_entry, entries.segment_ids, as_int64(entries.num_segments)
    )


def reduce_entries(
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
        return ops.segment_reduce.on_handles(
            T=dtype, combiner=combiner, sparse_gradient=sparse_gradient
        )(*inputs)
    return ops.segment_reduce.on_tensors(combiner=combiner, sparse_gradient=sparse_gradient)(
        *inputs
    )


def gather_rows(
    shards: list[tf.Tensor], dtype: tf.DType, rows: tf.Tensor, mask: tf.Tensor | None = None
) -> tf.Tensor:
    """Rows of a table, and zeros where `mask` is negative."""
    entries = Entries(rows if mask is None else mask, None, rows).one_per_segment()
    return reduce_entries(shards, dtype, entries, sparse_gradient=True)


def unique_rows(entries: Entries, num_rows: Any) -> tuple[tf.Tensor, Entries]:
    """The sorted rows in use, and the entries renumbered to index just those."""
    rows, positions = ops.unique_rows()(
        entries.segment_ids, without_int16(entries.rows), as_int64(num_rows)
    )
    return rows, entries.replace(rows=positions)


def entry_dots(
    shards: list[tf.Tensor], grad: tf.Tensor, entries: Entries, sparse_gradient: bool = False
) -> tf.Tensor:
    """For each entry, the dot product of its row of the table and its segment's row of `grad`.

    Entries with weights per head get one for each head.
    """
    per_head = entries.weights is not None and entries.weights.shape.rank == 2
    return ops.entry_dots(
        Tdots=compute_type(grad.dtype), sparse_gradient=sparse_gradient, per_head=per_head
    )(shards, grad, entries.segment_ids, without_int16(entries.rows))


def is_empty(entries: Entries) -> tf.Tensor:
    """Whether each segment is without entries."""
    return tf.equal(sum_by_segment(entries.ones(tf.float32), entries), 0)
