"""Any reduction as flat lists of entries, and the differentiable steps between rows, entries and
segments."""

import dataclasses
from typing import Any, NamedTuple

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import compute_type, optional, without_int16
from tf_segops._runtime.attributes import Arguments
from tf_segops._runtime.binding import bind_op
from tf_segops._runtime.shapes import as_int64, as_shape, shape_of
from tf_segops._runtime.variables import is_handle

_expand_dims = bind_op("ExpandDims", tf.expand_dims, {})


class Plans(NamedTuple):
    """The inputs of cc/ops/plan_input.h: the entries grouped by segment, and by row."""

    plan: list[tf.Tensor]
    plan_weights: list[tf.Tensor]
    transposed_plan: list[tf.Tensor]
    transposed_weights: list[tf.Tensor]

    @staticmethod
    def of(op: Arguments) -> "Plans | None":
        plans = Plans(*map(op.all, Plans._fields))
        return plans if plans.plan or plans.transposed_plan else None


NO_PLANS = Plans([], [], [], [])


@dataclasses.dataclass(frozen=True)
class Entries:
    """Entry i adds weights[i] * data[rows[i]] to segment_ids[i], unless that is negative."""

    segment_ids: tf.Tensor
    num_segments: Any
    rows: tf.Tensor | None = None  # None when entry i reads row i.
    weights: tf.Tensor | None = None  # A vector, or a matrix with a column per head.
    plans: Plans | None = None

    def replace(self, **changes: Any) -> "Entries":
        """Drops whatever part of the plans that outdates."""
        if self.plans is not None and changes.keys() == {"weights"}:
            changes["plans"] = self.plans._replace(plan_weights=[], transposed_weights=[])
        return dataclasses.replace(self, **{"plans": None} | changes)

    def transposed(self, num_rows: Any) -> "Entries":
        """For entries with plans, in which a dropped entry's row is negative too."""
        assert self.plans is not None
        plans = Plans(*self.plans[2:], *self.plans[:2])
        return Entries(self.rows, num_rows, self.segment_ids, self.weights, plans)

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
    if entries.plans is not None:
        return ops.planned_reduce(combiner=combiner)(*inputs, *entries.plans)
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
