"""The forward pass of each op in stock ops, for runtimes that cannot load ours."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from tf_segops import _ops
from tf_segops._arguments import as_tensor, compute_type, optional
from tf_segops._lookup import list_lookups
from tf_segops._shapes import rank_of
from tf_segops._sparse_split import part_shapes
from tf_segops._table import is_handle

_FOLDS = {
    "max": tf.math.unsorted_segment_max,
    "min": tf.math.unsorted_segment_min,
    "prod": tf.math.unsorted_segment_prod,
}


@contextlib.contextmanager
def stock_ops_only() -> Iterator[None]:
    """Graphs traced in this scope get stock ops in place of ours."""
    token = _ops.substitute.set(_build)
    try:
        yield
    finally:
        _ops.substitute.reset(token)


def _build(op: str, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
    def read(item: Any) -> tf.Tensor:
        item = as_tensor(item)
        return (
            tf.raw_ops.ReadVariableOp(resource=item, dtype=attrs["T"]) if is_handle(item) else item
        )

    build = _BUILDERS.get(op.removeprefix("Resource"))
    if build is None:
        raise ValueError(f"a portable export holds forward passes only, but {op} serves a gradient")
    return build(*(list(map(read, x)) if isinstance(x, list) else read(x) for x in inputs), **attrs)


def _leading(factors: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """Shapes `factors` to broadcast along the leading axes of `rows`."""
    ones = tf.ones([rank_of(rows) - rank_of(factors)], tf.int32)
    return tf.reshape(factors, tf.concat([tf.shape(factors), ones], 0))


def _shifted(ids: tf.Tensor) -> tf.Tensor:
    """Gives dropped rows segment 0, since converters take a negative id for the last."""
    return tf.maximum(tf.cast(ids, tf.int64), -1) + 1


def _fold(op: Callable[..., tf.Tensor], rows: tf.Tensor, ids: tf.Tensor, count: Any) -> tf.Tensor:
    return op(rows, _shifted(ids), tf.cast(count, tf.int64) + 1)[1:]


def _reduce(
    rows: tf.Tensor, ids: tf.Tensor, count: Any, combiner: str, weights: Any = None, empty: Any = 0
) -> tf.Tensor:
    """An `empty` of None leaves stock's neutral value in the gaps."""
    dtype = rows.dtype
    divides_integers = combiner == "mean" and dtype.is_integer
    rows = tf.cast(rows, tf.int64 if divides_integers else compute_type(dtype))
    if weights is not None:
        rows *= _leading(weights, rows)

    def total(values: tf.Tensor) -> tf.Tensor:
        return _fold(tf.math.unsorted_segment_sum, values, ids, count)

    result = _fold(_FOLDS.get(combiner, tf.math.unsorted_segment_sum), rows, ids, count)
    lengths = _leading(total(tf.ones_like(ids, tf.int64)), result)
    is_empty = tf.equal(lengths, 0)
    if divides_integers:
        result = tf.truncatediv(result, tf.maximum(lengths, 1))
    elif combiner in ("mean", "sqrtn"):
        mass = tf.cast(lengths, rows.dtype)
        if weights is not None:
            mass = _leading(total(weights if combiner == "mean" else tf.square(weights)), result)
        result = tf.math.divide_no_nan(result, mass if combiner == "mean" else tf.sqrt(mass))
    elif combiner in ("max", "min") and dtype.is_floating:
        # Stock starts from a finite value, which hides a segment of infinities.
        infinity = tf.constant(float("-inf" if combiner == "max" else "inf"), rows.dtype)
        others = total(tf.cast(tf.not_equal(rows, infinity), tf.int32))
        gap = tf.constant(dtype.min if combiner == "max" else dtype.max, rows.dtype)
        # Converters may turn `where` into a product, so what it discards must be finite.
        result = tf.maximum(result, gap) if combiner == "max" else tf.minimum(result, gap)
        result = tf.where(tf.equal(others, 0) & ~is_empty, infinity, result)
    result = tf.cast(result, dtype)
    return result if empty is None else tf.where(is_empty, tf.cast(empty, dtype), result)


def _count_sorted(ids: tf.Tensor) -> tf.Tensor:
    return tf.reduce_max(tf.pad(tf.cast(ids, tf.int64) + 1, [[1, 0]]))


def _sorted(data: Any, ids: Any, combiner: str, **_: Any) -> tf.Tensor:
    return _reduce(data, ids, _count_sorted(ids), combiner, empty=int(combiner == "prod"))


def _unsorted(data: Any, ids: Any, count: Any, combiner: str = "sum", **_: Any) -> tf.Tensor:
    return _reduce(data, ids, count, combiner, empty=None)


def _integer_mean(data: Any, ids: Any, count: Any, **attrs: Any) -> tf.Tensor:
    return tf.cast(_unsorted(tf.cast(data, tf.float64), ids, count, "mean"), attrs["Tout"])


def _sparse(data: Any, ids: Any, count: Any, indices: Any, combiner: str, **_: Any) -> tf.Tensor:
    return _reduce(
        tf.gather(data, indices), ids, count[0] if count else _count_sorted(ids), combiner
    )


def _gather_kept(shards: list[tf.Tensor], rows: tf.Tensor, kept: tf.Tensor) -> tf.Tensor:
    """Rows of a table, and zeros for those not kept, which need not exist."""
    rows, start, parts = tf.cast(rows, tf.int64), tf.constant(0, tf.int64), []
    for index, shard in enumerate(shards):
        end = start + tf.shape(shard, tf.int64)[0]
        # The outer shards also take the rows beyond them, and so raise for those.
        own = kept & ((rows >= start) | (index == 0)) & ((rows < end) | (index == len(shards) - 1))
        # ONNX would count a negative row from the end, so that goes past the start.
        position = tf.where(rows < 0, rows - end, rows - start)
        part = tf.gather(shard, tf.where(own, position, tf.zeros_like(rows)))
        parts.append(tf.where(_leading(own, part), part, tf.zeros([], part.dtype)))
        start = end
    return tf.add_n(parts)


def _general(
    shards: Any, ids: Any, count: Any, indices: Any, weights: Any, empty: Any, **attrs: Any
) -> tf.Tensor:
    rows = _gather_kept(shards, indices[0], ids >= 0) if indices else shards[0]
    combiner = attrs.get("combiner", "sum")
    return _reduce(rows, ids, count, combiner, *(weights or [None]), *(empty or [0]))


def _bag_numbers(
    num_rows: Any, ids: Any, partition: Any, dense_shape: Any, weights: Any, **rules: Any
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each id's bag, or -1 where it is dropped, and the shape of the bags."""
    ids = tf.cast(ids, tf.int64)
    if rules["layout"] == "padded":
        shape = tf.shape(ids, tf.int64)[:-1]
        bags = tf.reshape(tf.range(tf.reduce_prod(shape)), shape)[..., None] + tf.zeros_like(ids)
    elif rules["layout"] == "ragged":
        shape = tf.shape(partition[0], tf.int64) - 1
        bags = tf.ragged.row_splits_to_segment_ids(partition[0], out_type=tf.int64)
    else:
        shape = dense_shape[0][: 1 if rules["layout"] == "sparse_rows" else -1]
        strides = tf.math.cumprod(shape, exclusive=True, reverse=True)
        bags = tf.reduce_sum(partition[0][:, : tf.size(shape)] * strides, 1)

    conditions = [tf.not_equal(ids, padding_id) for padding_id in rules.get("padding_id", ())]
    if rules.get("bad_indices_policy") == "IGNORE":
        conditions += [ids >= 0, ids < num_rows]
    if rules.get("drop_negative_ids"):
        conditions.append(ids >= 0)
    if rules.get("positive_weights_only") and weights:
        conditions.append(weights[0] > 0)
    for condition in conditions:
        bags = tf.where(condition, bags, tf.constant(-1, tf.int64))
    return bags, shape


def _embedding_bag(shards: Any, ids: Any, *inputs: Any, combiner: str, **rules: Any) -> tf.Tensor:
    partition, dense_shape, weights, _, max_norm = inputs
    num_rows = tf.add_n([tf.shape(shard, tf.int64)[0] for shard in shards])
    bags, shape = _bag_numbers(num_rows, ids, partition, dense_shape, weights, **rules)
    bags, ids, count = tf.reshape(bags, [-1]), tf.reshape(ids, [-1]), tf.reduce_prod(shape)

    def look_up(rows: tf.Tensor, kept: tf.Tensor) -> tf.Tensor:
        found = _gather_kept(shards, rows, kept)
        if not max_norm:
            return found
        wide = tf.cast(found, compute_type(found.dtype))
        limit = tf.cast(tf.maximum(max_norm[0], 0), wide.dtype)
        norms = tf.sqrt(tf.reduce_sum(tf.square(wide), tf.range(1, tf.rank(wide)), keepdims=True))
        return tf.cast(tf.where(norms > limit, wide * limit / norms, wide), found.dtype)

    factors = tf.reshape(weights[0], [-1]) if weights else None
    defaults = [look_up([i], tf.constant([True])) for i in rules.get("default_id", ())]
    result = _reduce(look_up(ids, bags >= 0), bags, count, combiner, factors, *defaults)
    return tf.reshape(result, tf.concat([shape, tf.shape(result, tf.int64)[1:]], 0))


def _collection(*inputs: Any, **attrs: Any) -> list[tf.Tensor]:
    return [
        _embedding_bag(
            *(one.shards, one.ids, one.partition, one.dense_shape, optional(one.weights), [], []),
            combiner=one.combiner,
            **one.rules,
        )
        for _, one in list_lookups(attrs, list(inputs[:5]))
    ]


def _gather_nd(params: Any, indices: Any, batch_dims: int = 0, **attrs: Any) -> tf.Tensor:
    if attrs.get("bad_indices_policy") != "IGNORE":
        return tf.gather_nd(params, indices, batch_dims)
    limits = tf.shape(params, tf.int64)[batch_dims:][: tf.shape(indices)[-1]]
    indices = tf.cast(indices, tf.int64)
    is_valid = tf.reduce_all((indices >= 0) & (indices < limits), -1)
    slices = tf.gather_nd(params, indices * tf.cast(is_valid, tf.int64)[..., None], batch_dims)
    return tf.where(_leading(is_valid, slices), slices, tf.zeros([], slices.dtype))


def _softmax(logits: Any, ids: Any, count: Any, **_: Any) -> tf.Tensor:
    def spread(op: Callable[..., tf.Tensor], rows: tf.Tensor) -> tf.Tensor:
        return tf.gather(op(rows, shifted, tf.cast(count, tf.int64) + 1), shifted)

    shifted = _shifted(ids)
    largest = tf.maximum(spread(tf.math.unsorted_segment_max, logits), logits.dtype.min)
    powers = tf.exp(logits - largest)
    # A total is at least 1, unless every logit is minus infinity.
    result = powers / tf.maximum(spread(tf.math.unsorted_segment_sum, powers), 1)
    return tf.where(_leading(ids < 0, result), tf.zeros([], result.dtype), result)


def _sparse_reducer(sum_op: Any, max_op: Any) -> Callable[..., Any]:
    def reduce(indices: Any, values: Any, shape: Any, axes: Any, **attrs: Any) -> Any:
        def mirror(x: tf.Tensor) -> tf.Tensor:
            """Turns a minimum into a maximum, and back."""
            if attrs["combiner"] != "min":
                return x
            return tf.bitwise.invert(x) if x.dtype.is_integer else -x

        def run(values: tf.Tensor) -> Any:
            return (sum_op if attrs["combiner"] == "sum" else max_op)(
                input_indices=indices,
                input_values=tf.cast(values, compute_type(values.dtype)),
                input_shape=shape,
                reduction_axes=tf.cast(axes[0], tf.int32) if axes else tf.range(tf.size(shape)),
                keep_dims=attrs["keepdims"],
            )

        result = run(mirror(values))
        if not isinstance(result, tf.Tensor):
            return result[0], mirror(tf.cast(result[1], values.dtype)), result[2]
        result = mirror(tf.cast(result, values.dtype))
        if attrs["combiner"] == "min":
            result = tf.where(tf.equal(run(tf.ones_like(values)), 0), tf.zeros_like(result), result)
        return result

    return reduce


def _split(indices: Any, values: Any, shape: Any, axis: Any, sizes: Any, **attrs: Any) -> Any:
    count, axis = attrs["num_split"], tf.cast(axis, tf.int64) % tf.size(shape, tf.int64)
    if not sizes:
        return tf.raw_ops.SparseSplit(
            split_dim=axis, indices=indices, values=values, shape=shape, num_split=count
        )
    shapes = part_shapes(shape, axis, count, sizes[0])
    starts = tf.cumsum(shapes * tf.one_hot(axis, tf.size(shape), dtype=tf.int64), exclusive=True)
    parts = [
        tf.raw_ops.SparseSlice(
            indices=indices, values=values, shape=shape, start=starts[part], size=shapes[part]
        )
        for part in range(count)
    ]
    return tuple(zip(*parts, strict=True))


def _join(inputs: Any, ids: Any, count: Any, separator: Any, **_: Any) -> tf.Tensor:
    """Stock drops the separators of leading empty strings, so each string brings its own."""
    joined = tf.strings.unsorted_segment_join(as_tensor(inputs) + separator, ids, count)
    length = tf.maximum(tf.strings.length(joined) - tf.strings.length(separator), 0)
    flat = tf.reshape(joined, [-1])
    trimmed = tf.strings.substr(flat, tf.zeros_like(flat, tf.int32), tf.reshape(length, [-1]))
    return tf.reshape(trimmed, tf.shape(joined))


_BUILDERS: dict[str, Callable[..., Any]] = {
    "SortedSegmentReduce": _sorted,
    "UnsortedSegmentReduce": _unsorted,
    "UnsortedIntegerMean": _integer_mean,
    "SparseSegmentReduce": _sparse,
    "SegmentReduce": _general,
    "EmbeddingBag": _embedding_bag,
    "EmbeddingBagCollection": _collection,
    "BagOfEachId": lambda *inputs, **rules: _bag_numbers(*inputs, **rules)[0],
    "GatherNd": _gather_nd,
    "SegmentSoftmax": _softmax,
    "SparseReduce": _sparse_reducer(tf.raw_ops.SparseReduceSum, tf.raw_ops.SparseReduceMax),
    "SparseReduceToSparse": _sparse_reducer(
        tf.raw_ops.SparseReduceSumSparse, tf.raw_ops.SparseReduceMaxSparse
    ),
    "SparseSplit": _split,
    "UnsortedSegmentJoin": _join,
    "Convert": lambda data, **attrs: tf.cast(data, attrs["Tout"]),
}
