"""Drop-in replacements for functions in `tf.sparse`."""

from tf_segops._segments.gathered import segment_mean, segment_sqrt_n, segment_sum
from tf_segops._sparse.reduce import reduce_max, reduce_min, reduce_sum
from tf_segops._sparse.split import split

__all__ = [
    "reduce_max",
    "reduce_min",
    "reduce_sum",
    "segment_mean",
    "segment_sqrt_n",
    "segment_sum",
    "split",
]
