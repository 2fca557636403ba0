"""Drop-in replacement for `tf.gather_nd`."""

import operator

import tensorflow as tf

from tf_segops._gather.ragged import gather_from_ragged
from tf_segops._runtime import ops
from tf_segops._runtime.arguments import TensorLike, as_ids, check_choice, from_value
from tf_segops._runtime.shapes import as_int64, shape_of
from tf_segops._tables.table import Table


@tf.autograph.experimental.do_not_convert
def gather_nd(
    params: TensorLike,
    indices: TensorLike,
    batch_dims: int = 0,
    name: str | None = None,
    bad_indices_policy: str = "",
) -> tf.Tensor | tf.RaggedTensor:
    """As `tf.gather_nd`, for indices of any depth.

    A bad index raises unless `bad_indices_policy` is "IGNORE", which gives zeros for it, or an
    empty row where the slice is ragged.

    >>> so.gather_nd([[1, 2], [3, 4]], [[1, 0], [0, 1]]).numpy().tolist()
    [3, 2]
    >>> so.gather_nd([[1, 2], [3, 4]], [[1], [5]], 1, bad_indices_policy="IGNORE").numpy().tolist()
    [2, 0]
    """
    check_choice("bad_indices_policy", bad_indices_policy, ("", "DEFAULT", "ERROR", "IGNORE", None))
    policy = "IGNORE" if bad_indices_policy == "IGNORE" else "ERROR"
    if type(batch_dims) is not int:
        static = tf.get_static_value(batch_dims)
        if static is None:
            raise ValueError(f"batch_dims must be known while tracing, got {batch_dims!r}")
        batch_dims = operator.index(static)
    params, indices = from_value(params), from_value(indices)
    if isinstance(indices, tf.RaggedTensor):
        if batch_dims != 0 or indices.flat_values.shape.rank == 1:
            raise ValueError("ragged indices take no batch_dims, and their last axis must be dense")
        return indices.with_flat_values(gather_nd(params, indices.flat_values, 0, name, policy))
    if isinstance(params, tf.RaggedTensor):
        return gather_from_ragged(params, as_ids(indices), batch_dims, policy)
    table, indices = Table([params]), as_ids(indices)
    if table.is_out_of_reach:
        indices = _fetch(table, indices, batch_dims, policy)
    op = table.bind(ops.gather_nd, batch_dims=batch_dims, bad_indices_policy=policy)
    return table.as_read(op(table.shards[0], indices, name=name))


def _fetch(table: Table, indices: tf.Tensor, batch_dims: int, policy: str) -> tf.Tensor:
    if batch_dims != 0 or indices.shape[-1:] == [0]:  # Every row is then in use.
        table.read()
        return indices
    shape = as_int64(shape_of(table.shards[0]))
    slices = ops.slice_numbers(bad_indices_policy=policy)(shape, indices)
    rows = table.fetch(indices[..., 0], slices)
    return tf.concat([rows[..., None], tf.cast(indices[..., 1:], tf.int64)], -1)
