"""The softmax within each segment."""

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import TensorLike, as_ids, as_size, as_tensor
from tf_segops._runtime.halves import narrow, widen


@tf.autograph.experimental.do_not_convert
def segment_softmax(
    logits: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> tf.Tensor:
    """Normalises logits within each segment, as attention over a node's edges does.

    >>> so.segment_softmax([1000.0, 5.0, 1000.0], [0, 1, 0], 2).numpy().tolist()
    [0.5, 1.0, 0.5]

    Args:
      logits: Floats whose shape starts with that of `segment_ids`. Any further axes, such as heads,
        are normalised separately.
      segment_ids: Ids below `num_segments`, in any order. An entry with a negative id gives 0.
      num_segments: The number of segments.
      name: A name for the op.

    Returns:
      A tensor like `logits`. A logit of minus infinity gives 0, even if its segment has no other.
    """
    logits = as_tensor(logits)
    if not logits.dtype.is_floating:
        raise TypeError(f"logits must be floating-point, got {logits.dtype.name}")
    result = ops.segment_softmax()(
        widen(logits), as_ids(segment_ids), as_size(num_segments), name=name
    )
    return narrow(result, logits.dtype)
