"""Rules for `tf.vectorized_map` and `tape.jacobian`.

A rule takes an op's inputs, some of them stacked along a new first axis, and returns its outputs.
"""

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.stacked import Stacked, StackedOp, register_vectorization
from tf_segops._tables import rows_in_use


def _run(op: StackedOp, inputs: list[tf.Tensor], **changes: int | tf.DType) -> list[tf.Tensor]:
    outputs = op.run(inputs, **changes)
    if outputs:
        rows_in_use.take_again(op.original, outputs[0].op)
    return outputs


def _vectorize(op: StackedOp) -> list[Stacked]:
    traits, stacked = ops.CATALOG[op.type], op.stacked_names
    if stacked <= set(traits.unread):
        return [Stacked(output, False) for output in _run(op, op.tensors())]
    if stacked <= set(traits.columns) and traits.mixes_columns_with not in op.names:
        return _as_columns(op, traits.columns)
    if traits.batches_as == "tuples" and ("params" in stacked or op.attr("batch_dims") == 0):
        return _as_batch_of_indices(op)
    if (
        traits.batches_as == "bags"
        and op.attr("layout") in ("padded", "single")
        and stacked <= {"ids", "weights"}
    ):
        return [Stacked(_run(op, op.tensors(stacking=("ids", "weights")))[0], True)]
    if traits.batches_as == "segments" and "num_segments" not in stacked:
        return _as_more_segments(op)
    return _in_a_loop(op)


def _roll_axes(tensor: tf.Tensor, shift: int) -> tf.Tensor:
    rank = tensor.shape.rank
    if rank is None:
        return tf.transpose(tensor, tf.roll(tf.range(tf.rank(tensor)), shift, 0))
    return tf.transpose(tensor, [(axis - shift) % rank for axis in range(rank)])


def _as_columns(op: StackedOp, columns: tuple[str, ...]) -> list[Stacked]:
    inputs = [
        _roll_axes(tensor, -1) if name in columns else tensor
        for name, tensor in zip(op.names, op.tensors(stacking=columns), strict=True)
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
        if distinct_rows := ops.CATALOG[op.type].distinct_rows:
            entries = inputs[op.names.index("indices")]
            _pad_unique_rows(outputs, entries, *distinct_rows)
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


for _op_type in ops.CATALOG:
    register_vectorization(_op_type, _vectorize)
