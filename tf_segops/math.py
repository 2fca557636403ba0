"""Drop-in replacements for the segment reductions in `tf.math`."""

import functools

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import (
    COMBINERS,
    TensorLike,
    as_ids,
    as_size,
    as_tensor,
    from_value,
)
from tf_segops._segments.ragged import reduce_ragged

__all__ = [
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_prod",
    "segment_sum",
    "unsorted_segment_max",
    "unsorted_segment_mean",
    "unsorted_segment_min",
    "unsorted_segment_prod",
    "unsorted_segment_sqrt_n",
    "unsorted_segment_sum",
]

_SORTED = {combiner: ops.sorted_segment_reduce(combiner=combiner) for combiner in COMBINERS}
_UNSORTED = {combiner: ops.unsorted_segment_reduce(combiner=combiner) for combiner in COMBINERS}
# Integers give the floats that `/` makes of them.
_INTEGER_MEANS = {
    tf.as_dtype(f"{kind}{bits}"): ops.unsorted_integer_mean(
        Tout=tf.float32 if bits < 32 else tf.float64
    )
    for kind in ("int", "uint")
    for bits in (8, 16, 32, 64)
}


@tf.autograph.experimental.do_not_convert
def segment_sum(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> tf.Tensor:
    """As `tf.math.segment_sum`. Gaps give 0.

    >>> so.math.segment_sum([1.0, 2.0, 4.0], [0, 0, 2]).numpy().tolist()
    [3.0, 0.0, 4.0]
    """
    return _SORTED["sum"](as_tensor(data), as_ids(segment_ids), name=name)


@tf.autograph.experimental.do_not_convert
def segment_mean(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> tf.Tensor:
    """As `tf.math.segment_mean`. Gaps give 0; an integer mean truncates toward zero.

    >>> so.math.segment_mean([1.0, 2.0, 4.0], [0, 0, 2]).numpy().tolist()
    [1.5, 0.0, 4.0]
    """
    return _SORTED["mean"](as_tensor(data), as_ids(segment_ids), name=name)


@tf.autograph.experimental.do_not_convert
def segment_max(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> tf.Tensor:
    """As `tf.math.segment_max`. Gaps give 0.

    >>> so.math.segment_max([1.0, 2.0, 4.0], [0, 0, 2]).numpy().tolist()
    [2.0, 0.0, 4.0]
    """
    return _SORTED["max"](as_tensor(data), as_ids(segment_ids), name=name)


@tf.autograph.experimental.do_not_convert
def segment_min(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> tf.Tensor:
    """As `tf.math.segment_min`. Gaps give 0.

    >>> so.math.segment_min([1.0, 2.0, 4.0], [0, 0, 2]).numpy().tolist()
    [1.0, 0.0, 4.0]
    """
    return _SORTED["min"](as_tensor(data), as_ids(segment_ids), name=name)


@tf.autograph.experimental.do_not_convert
def segment_prod(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> tf.Tensor:
    """As `tf.math.segment_prod`. Gaps give 1.

    >>> so.math.segment_prod([1.0, 2.0, 4.0], [0, 0, 2]).numpy().tolist()
    [2.0, 1.0, 4.0]
    """
    return _SORTED["prod"](as_tensor(data), as_ids(segment_ids), name=name)


@tf.autograph.experimental.do_not_convert
def unsorted_segment_sum(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> tf.Tensor:
    """As `tf.math.unsorted_segment_sum`. Gaps give 0.

    >>> so.math.unsorted_segment_sum([1.0, 2.0, 4.0], [1, 0, 1], 2).numpy().tolist()
    [2.0, 5.0]
    """
    return _unsorted(data, segment_ids, num_segments, "sum", name)


@tf.autograph.experimental.do_not_convert
def unsorted_segment_mean(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> tf.Tensor:
    """As `tf.math.unsorted_segment_mean`. Gaps give 0; integers give floats.

    >>> so.math.unsorted_segment_mean([1.0, 2.0, 4.0], [1, 0, 1], 2).numpy().tolist()
    [2.0, 2.5]
    """
    return _unsorted(data, segment_ids, num_segments, "mean", name)


@tf.autograph.experimental.do_not_convert
def unsorted_segment_sqrt_n(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> tf.Tensor:
    """As `tf.math.unsorted_segment_sqrt_n`. Gaps give 0.

    >>> so.math.unsorted_segment_sqrt_n([1.0, 1.0, 1.0, 1.0], [1, 1, 1, 1], 2).numpy().tolist()
    [0.0, 2.0]
    """
    return _unsorted(data, segment_ids, num_segments, "sqrtn", name)


@tf.autograph.experimental.do_not_convert
def unsorted_segment_max(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> tf.Tensor:
    """As `tf.math.unsorted_segment_max`. Gaps give the lowest finite value.

    >>> so.math.unsorted_segment_max([1.0, 2.0, 4.0], [1, 0, 1], 2).numpy().tolist()
    [2.0, 4.0]
    """
    return _unsorted(data, segment_ids, num_segments, "max", name)


@tf.autograph.experimental.do_not_convert
def unsorted_segment_min(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> tf.Tensor:
    """As `tf.math.unsorted_segment_min`. Gaps give the highest finite value.

    >>> so.math.unsorted_segment_min([1.0, 2.0, 4.0], [1, 0, 1], 2).numpy().tolist()
    [2.0, 1.0]
    """
    return _unsorted(data, segment_ids, num_segments, "min", name)


@tf.autograph.experimental.do_not_convert
def unsorted_segment_prod(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> tf.Tensor:
    """As `tf.math.unsorted_segment_prod`. Gaps give 1.

    >>> so.math.unsorted_segment_prod([1.0, 2.0, 4.0], [1, 0, 1], 2).numpy().tolist()
    [2.0, 4.0]
    """
    return _unsorted(data, segment_ids, num_segments, "prod", name)


def _unsorted(
    data: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike,
    combiner: str,
    name: str | None,
) -> tf.Tensor:
    if not (isinstance(data, tf.Tensor) and isinstance(segment_ids, tf.Tensor)):
        data, segment_ids = from_value(data), from_value(segment_ids)
        if isinstance(data, tf.RaggedTensor) or isinstance(segment_ids, tf.RaggedTensor):
            return reduce_ragged(
                functools.partial(_unsorted, combiner=combiner, name=name),
                data,
                segment_ids,
                num_segments,
            )
        data, segment_ids = as_tensor(data), as_ids(segment_ids)
    if combiner == "mean" and (op := _INTEGER_MEANS.get(data.dtype)):
        return op(data, segment_ids, as_size(num_segments), name=name)
    return _UNSORTED[combiner](data, segment_ids, as_size(num_segments), name=name)
