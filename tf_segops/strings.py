"""Drop-in replacement for the segment join in `tf.strings`."""

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import TensorLike, as_ids, as_size, as_tensor

__all__ = ["unsorted_segment_join"]


@tf.autograph.experimental.do_not_convert
def unsorted_segment_join(
    inputs: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike,
    separator: str | bytes | None = "",
    name: str | None = None,
) -> tf.Tensor:
    """As `tf.strings.unsorted_segment_join`, keeping leading empty strings.

    >>> so.strings.unsorted_segment_join(["", "a", "b"], [1, 1, 0], 2, "-").numpy().tolist()
    [b'b', b'-a']
    """
    join = ops.unsorted_segment_join(separator=separator or "")
    return join(as_tensor(inputs, tf.string), as_ids(segment_ids), as_size(num_segments), name=name)
