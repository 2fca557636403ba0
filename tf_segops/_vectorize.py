"""Rules for `tf.vectorized_map` and `tape.jacobian`.

A rule takes an op's inputs, some of them stacked along a new first axis, and returns its outputs.
"""

import tensorflow as tf

from tf_segops import _ops, _private, _rows_in_use
from tf_segops._private import Stacked, StackedOp

# The inputs whose trailing axes pass through to the first output, each column by itself.
_ROW_INPUTS = (
    "data",
    "params",
    "inputs",
    "logits",
    "probabilities",
    "grad",
    "extrema",
    "directions",
)
_MIX_COLUMNS = ("Segops>EntryDots",)
# Of the ops that list distinct rows: the output that does, and any with a value for each.
_UNIQUE_ROWS_OUTPUTS = {"SparseTransposedSum": (1, 0), "UniqueRows": (0,), "RowsInUse": (0, 2)}


def _kind(op: StackedOp) -> str:
    return op.type.removeprefix("Segops>").removeprefix("Resource")


def _run(op: StackedOp, inputs: list[tf.Tensor], **changes: int | tf.DType) -> list[tf.Tensor]:
    outputs = op.run(inputs, **changes)
    if outputs:
        _rows_in_use.take_again(op.original, outputs[0].op)
    return outputs


def _vectorize(op: StackedOp) -> list[Stacked]:
    if op.stacked_names <= {"result"}:  # Which RowsInUse does not read.
        return [Stacked(output, False) for output in _run(op, op.tensors())]
    kind = _kind(op)
    mixes_columns = op.type in _MIX_COLUMNS or "max_norm" in op.names
    if op.stacked_names <= set(_ROW_INPUTS) and not mixes_columns:
        return _as_columns(op)
    if kind == "GatherNd" and ("params" in op.stacked_names or op.attr("batch_dims") == 0):
        return _as_batch_of_indices(op)
    if kind == "EmbeddingBag" and op.attr("layout") == "padded":
        if op.stacked_names <= {"ids", "weights"}:
            return [Stacked(_run(op, op.tensors(stacking=("ids", "weights")))[0], True)]
    elif (
        kind in ("UnsortedSegmentReduce", "UnsortedIntegerMean")
        and "num_segments" not in op.stacked_names
    ):
        return _as_more_segments(op)
    return _in_a_loop(op)


def _roll_axes(tensor: tf.Tensor, shift: int) -> tf.Tensor:
    rank = tensor.shape.rank
    if rank is None:
        return tf.transpose(tensor, tf.roll(tf.range(tf.rank(tensor)), shift, 0))
    return tf.transpose(tensor, [(axis - shift) % rank for axis in range(rank)])


def _as_columns(op: StackedOp) -> list[Stacked]:
    inputs = [
        _roll_axes(tensor, -1) if name in _ROW_INPUTS else tensor
        for name, tensor in zip(op.names, op.tensors(stacking=_ROW_INPUTS), strict=True)
    ]
    first, *others = _run(op, inputs)
    return [Stacked(_roll_axes(first, 1), True), *(Stacked(other, False) for other in others)]


def _as_batch_of_indices(op: StackedOp) -> list[Stacked]:
    batch_dims = op.attr("batch_dims") + ("params" in op.stacked_names)
    return [Stacked(_run(op, op.tensors(stacking=("indices",)), batch_dims=batch_dims)[0], True)]


def _as_more_segments(op: StackedOp) -> list[Stacked]:
    data, ids, count = op.tensors(stacking=("data", "segment_ids"))
    ids, count, size = (tf.cast(x, tf.int64) for x in (ids, count, op.size))

    def all_at_once() -> tf.Tensor:
        starts = _roll_axes(tf.broadcast_to(tf.range(size) * count, _rolled_shape(ids)), 1)
        flat_ids = tf.where(ids < 0, ids, ids + starts)
        (flat,) = _run(
            op, [data, flat_ids, size * count], Tsegmentids=tf.int64, Tnumsegments=tf.int64
        )
        return tf.reshape(flat, tf.concat([[size, count], tf.shape(flat, tf.int64)[1:]], 0))

    # An id that is too large would land in the next example. The loop raises for it.
    result = tf.cond(tf.reduce_any(ids >= count), lambda: _in_a_loop(op)[0].tensor, all_at_once)
    return [Stacked(result, True)]


def _rolled_shape(tensor: tf.Tensor) -> tf.Tensor:
    return tf.roll(tf.shape(tensor), -1, 0)


def _in_a_loop(op: StackedOp) -> list[Stacked]:
    def one_example(index: tf.Tensor) -> list[tf.Tensor]:
        inputs = [tf.gather(x.tensor, index) if x.is_stacked else x.tensor for x in op.inputs]
        outputs = _run(op, inputs)
        if _kind(op) in _UNIQUE_ROWS_OUTPUTS:
            entries = inputs[op.names.index("indices")]
            _pad_unique_rows(outputs, entries, *_UNIQUE_ROWS_OUTPUTS[_kind(op)])
        return outputs

    # In order, so that an error is that of the first bad example.
    outputs = tf.map_fn(
        one_example, tf.range(op.size), parallel_iterations=1, fn_output_signature=op.output_types
    )
    return [Stacked(output, True) for output in outputs]


def _pad_unique_rows(
    outputs: list[tf.Tensor], entries: tf.Tensor, rows_index: int, *value_indices: int
) -> None:
    """Gives every example as many rows as entries: the last row again, with no gradient."""
    rows = outputs[rows_index]
    missing = tf.size(entries) - tf.size(rows)
    outputs[rows_index] = tf.concat(
        [rows, tf.fill([missing], tf.reduce_max(tf.pad(rows, [[1, 0]])))], 0
    )
    for index in value_indices:
        values = outputs[index]
        zeros = tf.zeros(tf.concat([[missing], tf.shape(values)[1:]], 0), values.dtype)
        outputs[index] = tf.concat([values, zeros], 0)


for _name in _ops.NAMES:
    _private.register_vectorization(f"Segops>{_name}", _vectorize)
