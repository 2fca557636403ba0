"""gather_nd of ragged params, expressed through the dense op. Row -1 stands for a bad index."""

import tensorflow as tf

from tf_segops._runtime import ops


def gather_from_ragged(
    params: tf.RaggedTensor, indices: tf.Tensor, batch_dims: int, policy: str
) -> tf.Tensor | tf.RaggedTensor:
    rank = indices.shape.rank
    if rank is None or rank <= batch_dims or batch_dims < 0 or indices.shape.as_list()[-1] is None:
        raise ValueError(
            f"with ragged params, indices needs a static rank above batch_dims = {batch_dims} and "
            f"a static last size, got shape {indices.shape}"
        )
    width = indices.shape.as_list()[-1]
    depth = batch_dims + width
    if params.shape.rank is not None and depth > params.shape.rank:
        raise ValueError(
            f"indices of shape {indices.shape} are too deep for params of shape {params.shape}"
        )
    leading = tf.shape(indices, tf.int64)[:-1]
    count = tf.reduce_prod(leading)
    tuples = tf.reshape(tf.cast(indices, tf.int64), [count, width])
    columns = [
        tf.range(count)
        // tf.maximum(tf.reduce_prod(leading[axis + 1 :]), 1)
        % tf.maximum(leading[axis], 1)
        for axis in range(batch_dims)
    ] + tf.unstack(tuples, axis=1)

    # Descends an axis at a time from one row that holds all of params.
    source = tf.expand_dims(params, 0)
    rows = tf.zeros([count], tf.int64)
    limits = []
    for column in columns:
        if not isinstance(source, tf.RaggedTensor):
            source = tf.RaggedTensor.from_tensor(source)
        starts, lengths = _extents(source, rows)
        limits.append(lengths)
        rows = tf.where((column >= 0) & (column < lengths), starts + column, -tf.ones_like(rows))
        source = source.values
    if policy == "ERROR" and columns:
        with tf.control_dependencies(
            [_check(tf.stack(columns, 1), tf.stack(limits, 1), rows, leading, batch_dims)]
        ):
            rows = tf.identity(rows)
    return _restore_leading_axes(_take_rows(source, rows), indices.shape[:-1], leading)


def _take(dense: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    return ops.gather_nd.on_tensors(bad_indices_policy="IGNORE", sparse_gradient=False)(
        dense, rows[:, None]
    )


def _extents(ragged: tf.RaggedTensor, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    ends = tf.where(rows < 0, rows, rows + 1)
    starts = tf.cast(_take(ragged.row_splits, rows), tf.int64)
    return starts, tf.cast(_take(ragged.row_splits, ends), tf.int64) - starts


def _take_rows(source: tf.Tensor | tf.RaggedTensor, rows: tf.Tensor) -> tf.Tensor | tf.RaggedTensor:
    if not isinstance(source, tf.RaggedTensor):
        return _take(source, rows)
    splits_type = source.row_splits.dtype
    if source.uniform_row_length is not None:
        length = tf.cast(source.uniform_row_length, tf.int64)
        values = _take_rows(
            source.values, tf.reshape(rows[:, None] * length + tf.range(length), [-1])
        )
        return tf.RaggedTensor.from_uniform_row_length(
            values, source.uniform_row_length, tf.size(rows, splits_type), validate=False
        )
    starts, lengths = _extents(source, rows)
    ranges = tf.ragged.range(starts, starts + lengths, row_splits_dtype=splits_type)
    return ranges.with_values(_take_rows(source.values, ranges.values))


def _check(
    tuples: tf.Tensor, limits: tf.Tensor, rows: tf.Tensor, leading: tf.Tensor, batch_dims: int
) -> tf.Operation:
    def fail() -> tf.Operation:
        entry, axis = tf.unstack(tf.where((tuples < 0) | (tuples >= limits))[0], 2)
        strides = tf.math.cumprod(leading, exclusive=True, reverse=True)
        position = tf.concat([entry // strides % leading, [axis - batch_dims]], 0)
        text = tf.strings.reduce_join(tf.strings.as_string(position), separator=",")
        value, limit = (tf.strings.as_string(numbers[entry, axis]) for numbers in (tuples, limits))
        message = tf.where(
            axis < batch_dims,
            "indices has more batch rows than params",
            "indices[" + text + "] = " + value + " is not in [0, " + limit + ")",
        )
        return tf.group(tf.debugging.Assert(False, [message]))

    return tf.cond(tf.reduce_any(rows < 0), fail, tf.no_op)


def _restore_leading_axes(
    flat: tf.Tensor | tf.RaggedTensor, static: tf.TensorShape, leading: tf.Tensor
) -> tf.Tensor | tf.RaggedTensor:
    if not isinstance(flat, tf.RaggedTensor):
        result = tf.reshape(flat, tf.concat([leading, tf.shape(flat, tf.int64)[1:]], 0))
        result.set_shape(static.concatenate(flat.shape[1:]))
        return result
    if static.rank == 0:
        return flat.values
    leading = tf.cast(leading, flat.row_splits.dtype)
    for axis in range(static.rank - 1, 0, -1):
        size = static.as_list()[axis]
        length = leading[axis] if size is None else tf.constant(size, leading.dtype)
        flat = tf.RaggedTensor.from_uniform_row_length(
            flat, length, tf.reduce_prod(leading[:axis]), validate=False
        )
    return flat
