"""Fast, correct segment reductions, embedding bags and sparse ops for TensorFlow."""

# isort: off
from tf_segops._library import build_info  # First: it checks TensorFlow's version.

# isort: on
from tf_segops import _gradients, math, nn, sparse, strings  # noqa: F401
from tf_segops._accelerate import accelerate
from tf_segops._embedding_bag import embedding_bag
from tf_segops._gather_nd import gather_nd
from tf_segops._segment_reduce import segment_reduce

__all__ = [
    "accelerate",
    "build_info",
    "embedding_bag",
    "gather_nd",
    "math",
    "nn",
    "segment_reduce",
    "sparse",
    "strings",
]
