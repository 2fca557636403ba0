"""Fast, correct segment reductions, embedding bags and sparse ops for TensorFlow."""

# isort: off
from tf_segops._library import build_info  # First: it checks TensorFlow's version.

# isort: on
from tf_segops import _gradients, _vectorize, layers, math, nn, optimizers, sparse, strings  # noqa: F401
from tf_segops._accelerate import accelerate
from tf_segops._embedding_bag import embedding_bag
from tf_segops._export import export
from tf_segops._gather_nd import gather_nd
from tf_segops._runtime import commit as _commit  # noqa: F401
from tf_segops._segment_reduce import segment_reduce
from tf_segops._segment_softmax import segment_softmax

__all__ = [
    "accelerate",
    "build_info",
    "embedding_bag",
    "export",
    "gather_nd",
    "layers",
    "math",
    "nn",
    "optimizers",
    "segment_reduce",
    "segment_softmax",
    "sparse",
    "strings",
]
