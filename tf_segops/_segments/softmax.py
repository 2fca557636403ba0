"""The softmax within each segment."""

from typing import Any

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import TensorLike, as_ids, as_size, as_tensor
from tf_segops._runtime.halves import narrow, widen
from tf_segops._segments.prepared import Segments, entries_of, refuse_beside_segments
from tf_segops._segments.ragged import flatten_ragged


@tf.autograph.experimental.do_not_convert
def segment_softmax(
    logits: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike | None = None,
    name: str | None = None,
) -> Any:
    """Normalises logits within each segment, as attention over a node's edges does.

    >>> so.segment_softmax([1000.0, 5.0, 1000.0], [0, 1, 0], 2).numpy().tolist()
    [0.5, 1.0, 0.5]

    Args:
      logits: Floats whose shape starts with that of `segment_ids`. Any further axes, such as heads,
        are normalised separately, and so is each position of ragged rows.
      segment_ids: Ids below `num_segments`, in any order. An entry with a negative id gives 0.
        Or `Segments`, which stand for `num_segments` too.
      num_segments: The number of segments.
      name: A name for the op.

    Returns:
      A tensor like `logits`. A logit of minus infinity gives 0, even if its segment has no other.
    """
    if isinstance(segment_ids, Segments):
        refuse_beside_segments(num_segments=num_segments)
        entries = entries_of(segment_ids, logits)
        segment_ids, num_segments = entries.segment_ids, entries.num_segments
    elif num_segments is None:
        raise TypeError("num_segments is needed, unless segment_ids are Segments")
    if isinstance(logits, tf.RaggedTensor) or isinstance(segment_ids, tf.RaggedTensor):
        flat = flatten_ragged(logits, segment_ids, num_segments)
        return logits.with_flat_values(segment_softmax(*flat[:3], name))
    logits = as_tensor(logits)
    if not logits.dtype.is_floating:
        raise TypeError(f"logits must be floating-point, got {logits.dtype.name}")
    result = ops.segment_softmax()(
        widen(logits), as_ids(segment_ids), as_size(num_segments), name=name
    )
    return narrow(result, logits.dtype)
