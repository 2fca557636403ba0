"""Drop-in replacements for functions in `tf.sparse`."""

from tf_segops._segments.gathered import segment_mean, segment_sqrt_n, segment_sum
from tf_segops._sparse.by_rows import softmax, sparse_dense_matmul
from tf_segops._sparse.ordering import concat, reorder, transpose
from tf_segops._sparse.reduce import reduce_max, reduce_min, reduce_sum
from tf_segops._sparse.split import split

__all__ = [
    "concat",
    "reduce_max",
    "reduce_min",
    "reduce_sum",
    "reorder",
    "segment_mean",
    "segment_sqrt_n",
    "segment_sum",
    "softmax",
    "sparse_dense_matmul",
    "split",
    "transpose",
]
