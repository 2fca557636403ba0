"""A plan as a value: entries that are grouped once, for any number of reductions."""

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import TensorLike, as_ids, as_tensor, optional
from tf_segops._runtime.halves import as_weights
from tf_segops._runtime.shapes import as_int64


class Plan(tf.experimental.ExtensionType):  # type: ignore[misc]
    """Segment s reads rows[offsets[s] : offsets[s + 1]]. `order` has each of those entries'
    position in the caller's order.

    >>> plan = Plan.group([1, 0, 1], 2, rows=[2, 2, 0])
    >>> plan.offsets.numpy().tolist(), plan.rows.numpy().tolist(), plan.order.numpy().tolist()
    ([0, 1, 3], [2, 2, 0], [1, 0, 2])
    """

    offsets: tf.Tensor
    rows: tf.Tensor
    order: tf.Tensor

    @staticmethod
    def group(
        segment_ids: TensorLike, num_segments: TensorLike, rows: TensorLike | None = None
    ) -> "Plan":
        """Entry i reads rows[i], or else row i. An entry with a negative id is left out."""
        segment_ids = as_ids(segment_ids)
        offsets, order = ops.plan()(segment_ids, as_int64(num_segments))
        # Not `order` itself: XLA crashes on a function that returns one dynamic tensor twice.
        rows = tf.range(tf.size(segment_ids, tf.int64)) if rows is None else as_ids(rows)
        return Plan(offsets, _pick(rows, order), order)

    def transpose(self, num_rows: TensorLike) -> "Plan":
        """The plan in which each row reads the segments that read it here."""
        segment_ids = ops.bag_of_each_id(layout="ragged", checks_ids=True)(
            as_int64(num_rows), self.rows, [self.offsets], [], []
        )
        by_row = Plan.group(self.rows, num_rows, segment_ids)
        return Plan(by_row.offsets, by_row.rows, _pick(self.order, by_row.order))

    def reduce(
        self, data: TensorLike, combiner: str = "sum", weights: TensorLike | None = None
    ) -> tf.Tensor:
        """`weights` are in the caller's order."""
        data = as_tensor(data)
        factors = [_pick(as_weights(w, data.dtype), self.order) for w in optional(weights)]
        op = ops.embedding_bag.on_tensors(layout="ragged", combiner=combiner)
        return op([data], self.rows, [self.offsets], [], factors, [], [])


def _pick(values: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
    return ops.gather_nd.on_tensors(sparse_gradient=False)(values, positions[:, None])
