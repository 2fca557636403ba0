"""The general segment reduction."""

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import COMBINERS, TensorLike, as_ids, as_size, check_choice
from tf_segops._runtime.halves import as_weights
from tf_segops._tables import rows_in_use
from tf_segops._tables.table import Table


@tf.autograph.experimental.do_not_convert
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
    if indices is None:
        table.read()
    sparse_gradient, segment_ids = table.is_variable, as_ids(segment_ids)
    factors = [] if weights is None else [as_weights(weights, table.dtype)]
    fills_zeros = type(empty_value) is int and empty_value == 0
    fill = [] if fills_zeros else [tf.convert_to_tensor(empty_value, table.dtype)]
    rows = [] if indices is None else [as_ids(indices)]
    table.read_if_tangents(factors + fill)
    if table.is_out_of_reach:
        rows = [table.fetch(rows[0], segment_ids)]
    result = table.bind(ops.segment_reduce, combiner=combiner, sparse_gradient=sparse_gradient)(
        table.shards, segment_ids, as_size(num_segments), rows, factors, fill, name=name
    )
    if rows_in_use.will_be_needed(table, combiner, factors):
        result = rows_in_use.take(table, result, rows[0], segment_ids)
    return table.as_read(result)
