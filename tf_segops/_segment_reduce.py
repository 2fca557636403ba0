"""The general segment reduction."""

import tensorflow as tf

from tf_segops import _ops, _private
from tf_segops._arguments import (
    COMBINERS,
    LINEAR_COMBINERS,
    TensorLike,
    as_ids,
    as_size,
    check_choice,
    optional,
)
from tf_segops._halves import as_weights
from tf_segops._table import Table


@_private.skip_autograph
def segment_reduce(
    data: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike,
    combiner: str = "sum",
    *,
    indices: TensorLike | None = None,
    weights: TensorLike | None = None,
    empty_value: TensorLike = 0,
    name: str | None = None,
) -> tf.Tensor:
    """Gathers, weights and reduces rows in one pass.

    Entry `i` contributes `weights[i] * data[indices[i]]` to segment `segment_ids[i]`.

    >>> nodes = tf.constant([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    >>> sources, targets = [0, 2, 1], [1, 1, 0]
    >>> so.segment_reduce(nodes, targets, 3, "mean", indices=sources).numpy().tolist()
    [[3.0, 4.0], [3.0, 4.0], [0.0, 0.0]]

    Args:
      data: A tensor or variable. Without `indices`, its shape starts with that of `segment_ids`.
      segment_ids: Ids below `num_segments`, in any order. A negative id drops its entry.
      num_segments: The number of output rows.
      combiner: "sum", "mean", "sqrtn", "max", "min" or "prod". The mean divides by the sum of the
        weights and sqrtn by the root of their squares; both give 0 where that is 0.
      indices: The row of `data` that each entry reads, shaped like `segment_ids`.
      weights: For floating-point data, a factor per entry, shaped like `segment_ids`. With one more
        axis, a factor per entry and head, where the heads are the first axis of a row.
      empty_value: The scalar that fills a segment without entries.
      name: A name for the op.

    Returns:
      A tensor with `num_segments` rows. With `indices`, a variable's gradient is `IndexedSlices`.
    """
    check_choice("combiner", combiner, COMBINERS)
    table = Table([data])
    sparse_gradient = table.is_variable
    if weights is not None:
        weights = as_weights(weights, table.dtype)
        table.snapshot_if_differentiated([weights])
    if indices is None:
        table.snapshot()
    elif combiner not in LINEAR_COMBINERS:
        table.snapshot_if_differentiated(table.shards)
    fills_zeros = type(empty_value) is int and empty_value == 0
    return table.bind(_ops.segment_reduce, combiner=combiner, sparse_gradient=sparse_gradient)(
        table.shards,
        as_ids(segment_ids),
        as_size(num_segments),
        [] if indices is None else [as_ids(indices)],
        optional(weights),
        [] if fills_zeros else [tf.convert_to_tensor(empty_value, table.dtype)],
        name=name,
    )
