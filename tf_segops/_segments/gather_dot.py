"""A dot product for each pair of rows, with its gradient and stock form."""

from typing import Any

import tensorflow as tf

from tf_segops._export.portable import stock_form_of
from tf_segops._runtime import ops
from tf_segops._runtime.arguments import TensorLike, as_ids, as_tensor, compute_type
from tf_segops._runtime.attributes import Inputs
from tf_segops._runtime.gradients import gradient_of
from tf_segops._runtime.halves import narrow
from tf_segops._runtime.shapes import as_int64, as_shape, count_rows, flatten, shape_of
from tf_segops._segments.entries import NO_PLANS, Entries, Plans, reduce_entries, unique_rows
from tf_segops._segments.portable import gather_kept
from tf_segops._segments.prepared import Segments, entries_of
from tf_segops._segments.reduce import gather_entries
from tf_segops._tables.slices import transposed_sum
from tf_segops._tables.table import Table


@tf.autograph.experimental.do_not_convert
def gather_dot(
    a: TensorLike,
    a_indices: TensorLike,
    b: TensorLike,
    b_indices: TensorLike | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """The dot product of `a[a_indices[i]]` and `b[b_indices[i]]`, without gathering either.

    >>> keys, queries = [[1.0, 2.0], [3.0, 4.0]], [[1.0, 1.0]]
    >>> so.gather_dot(keys, [1, 0], queries, [0, 0]).numpy().tolist()
    [7.0, 3.0]

    Args:
      a: Floats of shape `[rows, width]` or `[rows, heads, width]`, in a tensor or a variable.
      a_indices: A row of `a` for each entry. Or `Segments`, whose indices are those, and whose
        segment ids are the `b_indices`.
      b: As `a`, with rows of the same shape.
      b_indices: A row of `b` for each entry. A negative one drops its entry, which gives 0.
      name: A name for the op.

    Returns:
      A tensor shaped like the indices, with one more axis if there are heads. A variable's gradient
      is `IndexedSlices`.
    """
    if isinstance(a_indices, Segments):
        if b_indices is not None and b_indices is not a_indices:
            raise ValueError("b_indices must be left out, since the Segments have their own")
        entries = entries_of(a_indices, a)
    elif b_indices is None:
        raise ValueError("b_indices is needed, unless a_indices are Segments")
    else:
        entries = Entries(as_ids(b_indices), None, as_ids(a_indices))
    ids, plans = entries.segment_ids, entries.plans
    rows = entries.numbers() if entries.rows is None else entries.rows
    (a, a_rows), (b, b_rows) = _rows_in_use(a, rows, ids), _rows_in_use(b, ids, ids)
    if plans is None or a_rows is not rows or b_rows is not ids:
        plans = NO_PLANS
    op = ops.gather_dot(Tdots=compute_type(a.dtype))
    return narrow(op(a, a_rows, b, b_rows, *plans, name=name), a.dtype)


def _rows_in_use(data: TensorLike, rows: tf.Tensor, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A variable is neither copied, nor given a dense gradient."""
    table = Table([data])
    if not table.is_variable:
        return table.as_read(table.shards[0]), rows
    distinct, entries = unique_rows(Entries(ids, None, rows), count_rows(table.shards))
    return gather_entries(data, Entries(distinct, None, distinct)), entries.rows


@gradient_of("GatherDot")
def _gradient(op: tf.Operation, grad: tf.Tensor) -> list[Any]:
    inputs = Inputs(op)
    a, b, ids = inputs["a"], inputs["b"], flatten(inputs["b_indices"])
    count = Entries(ids, None).count()
    if a.shape.rank == 2:
        left, right, weights = a, b, flatten(grad)
    else:
        heads = tf.reduce_prod(tf.shape(a, tf.int64)[1:-1])
        left, right = (
            _shaped(x, [shape_of(x)[0], heads, tf.shape(x, tf.int64)[-1]]) for x in (a, b)
        )
        weights = _shaped(grad, [count, heads])
    entries = Entries(ids, shape_of(b)[0], flatten(inputs["a_indices"]), weights, Plans.of(inputs))
    grads = {}
    if inputs.wants("a"):
        (grads["a"],) = transposed_sum([left], right, entries, sparse=False)
    if inputs.wants("b"):
        grads["b"] = reduce_entries([left], a.dtype, entries)
    if a.shape.rank != 2:
        grads = {k: tf.reshape(v, as_shape(shape_of(inputs[k]))) for k, v in grads.items()}
    return inputs.arrange(**grads)


def _shaped(tensor: tf.Tensor, sizes: list[Any]) -> tf.Tensor:
    return tf.reshape(tensor, as_shape(tf.stack(list(map(as_int64, sizes)))))


@stock_form_of("GatherDot")
def _in_stock_ops(a: Any, a_indices: Any, b: Any, b_indices: Any, *_: Any, **attrs: Any) -> Any:
    left, right = (
        tf.cast(gather_kept([as_tensor(x)], rows, b_indices >= 0), attrs["Tdots"])
        for x, rows in ((a, a_indices), (b, b_indices))
    )
    return tf.reduce_sum(left * right, -1)
