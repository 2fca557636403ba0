"""A lookup's copy of the rows that it read, for a gradient that needs the table's values.

The variable may have changed by the time of the gradient. Eagerly, the copy is made if a tape wants
it. A graph may be differentiated later, so there the op is always added, and does nothing unless a
gradient comes to read its outputs.
"""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import LINEAR_COMBINERS, optional, without_int16
from tf_segops._runtime.stacked import copy_op
from tf_segops._runtime.tapes import is_watched
from tf_segops._tables.table import Table


class RowsInUse(NamedTuple):
    rows: tf.Tensor  # Sorted and unique.
    positions: tf.Tensor  # Where each id's row stands among them, or -1 if it was dropped.
    values: tf.Tensor


def will_be_needed(
    table: Table, combiner: str, weights: list[tf.Tensor], max_norm: Sequence[tf.Tensor] = ()
) -> bool:
    if not table.is_variable or not (table.dtype.is_floating or table.dtype.is_complex):
        return False
    is_linear = combiner in LINEAR_COMBINERS and not max_norm
    sources = weights if is_linear else [*table.shards, *weights, *max_norm]
    if not sources or ops.substitute.get() is not None:
        return False
    return not tf.executing_eagerly() or is_watched(sources)


def take(
    table: Table,
    result: tf.Tensor,
    indices: tf.Tensor,
    segment_ids: tf.Tensor | None = None,
    positive_weights: tf.Tensor | None = None,
    padding_id: tuple[int, ...] = (),
) -> tf.Tensor:
    """Ties the rows to `result`, the op's own output. Returns the tensor to go on with."""
    op = table.bind(ops.rows_in_use, padding_id=padding_id)
    filters = optional(segment_ids), optional(positive_weights)
    outputs = op(table.shards, without_int16(indices), *filters, result, name=None)
    if tf.executing_eagerly():
        taken = getattr(result, "_segops_rows_in_use", [])
        result._segops_rows_in_use = [*taken, ([*table.shards, indices], outputs)]
        return result
    return _ordered(outputs[0].op, result)


def taken_for(result: tf.Tensor, *table_and_ids: tf.Tensor) -> RowsInUse | None:
    """A result that several lookups share needs the table and ids of one of them."""
    if tf.is_symbolic_tensor(result):
        taken = [(op.inputs, op.outputs) for op in _takers(result)]
    else:
        taken = getattr(result, "_segops_rows_in_use", [])
    for inputs, outputs in taken:
        if all(map(operator.is_, table_and_ids, inputs)):
            return RowsInUse(*outputs[:3])
    if taken and table_and_ids:
        raise RuntimeError("the rows that a lookup read were taken for other inputs")
    return None


def take_again(original: tf.Operation, copy: tf.Operation) -> None:
    """Does for a copy of a lookup op, with other inputs, what was done for the original."""
    tensors = zip([*original.inputs, *original.outputs], [*copy.inputs, *copy.outputs], strict=True)
    copies = {old.ref(): new for old, new in tensors}
    for op in (op for output in original.outputs for op in _takers(output)):
        if all(x.ref() in copies for x in op.inputs):
            inputs = [copies[x.ref()] for x in op.inputs]
            _ordered(copy_op(op, inputs), inputs[-1])


def _takers(result: tf.Tensor) -> list[Any]:
    return [op for op in result.consumers() if op.type.endswith("RowsInUse")]


def _ordered(op: tf.Operation, result: tf.Tensor) -> tf.Tensor:
    """Has `op` run before the updates that come after the lookup."""
    if tf.inside_function():
        # A function's caller waits only for the reads whose outputs have a consumer.
        tf.identity(op.outputs[0])
        return result
    with tf.control_dependencies([op]), tf.device(op.device):
        return tf.identity(result)
