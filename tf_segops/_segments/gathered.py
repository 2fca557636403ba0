"""The segment reductions over gathered rows, exported by `tf_segops.sparse`."""

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import LINEAR_COMBINERS, TensorLike, as_ids, as_size
from tf_segops._tables.table import Table

_ON_TENSORS = {
    (combiner, sparse): ops.sparse_segment_reduce.on_tensors(
        combiner=combiner, sparse_gradient=sparse
    )
    for combiner in LINEAR_COMBINERS
    for sparse in (False, True)
}


@tf.autograph.experimental.do_not_convert
def segment_sum(
    data: TensorLike,
    indices: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike | None = None,
    name: str | None = None,
    sparse_gradient: bool = False,
) -> tf.Tensor:
    """As `tf.sparse.segment_sum`. The gradient is dense unless `sparse_gradient` is set.

    >>> so.sparse.segment_sum([1.0, 2.0, 4.0], [2, 0, 2], [0, 0, 1]).numpy().tolist()
    [5.0, 4.0]
    """
    return _reduce(data, indices, segment_ids, num_segments, "sum", name, sparse_gradient)


@tf.autograph.experimental.do_not_convert
def segment_mean(
    data: TensorLike,
    indices: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike | None = None,
    name: str | None = None,
    sparse_gradient: bool = False,
) -> tf.Tensor:
    """As `tf.sparse.segment_mean`. The gradient is dense unless `sparse_gradient` is set.

    >>> so.sparse.segment_mean([1.0, 2.0, 4.0], [2, 0], [0, 0], num_segments=2).numpy().tolist()
    [2.5, 0.0]
    """
    return _reduce(data, indices, segment_ids, num_segments, "mean", name, sparse_gradient)


@tf.autograph.experimental.do_not_convert
def segment_sqrt_n(
    data: TensorLike,
    indices: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike | None = None,
    name: str | None = None,
    sparse_gradient: bool = False,
) -> tf.Tensor:
    """As `tf.sparse.segment_sqrt_n`. The gradient is dense unless `sparse_gradient` is set.

    >>> so.sparse.segment_sqrt_n([1.0, 2.0, 4.0], [0, 0, 1, 2], [0, 0, 0, 0]).numpy().tolist()
    [4.0]
    """
    return _reduce(data, indices, segment_ids, num_segments, "sqrtn", name, sparse_gradient)


def _reduce(
    data: TensorLike,
    indices: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike | None,
    combiner: str,
    name: str | None,
    sparse_gradient: bool,
) -> tf.Tensor:
    segment_ids, indices = as_ids(segment_ids), as_ids(indices)
    count = [] if num_segments is None else [as_size(num_segments)]
    if isinstance(data, tf.Tensor):
        op = _ON_TENSORS[combiner, bool(sparse_gradient)]
        return op(data, segment_ids, count, indices, name=name)
    table = Table([data])
    if table.is_out_of_reach:
        indices = table.fetch(indices, segment_ids)
    op = table.bind(ops.sparse_segment_reduce, combiner=combiner, sparse_gradient=sparse_gradient)
    return table.as_read(op(table.shards[0], segment_ids, count, indices, name=name))
