"""Fast, correct segment reductions, embedding bags and sparse ops for TensorFlow."""

# isort: off
from tf_segops._runtime.library import build_info  # First: it checks TensorFlow's version.

# isort: on
from tf_segops import _registrations, layers, math, nn, optimizers, sparse, strings  # noqa: F401
from tf_segops._export.saved_model import export
from tf_segops._gather.gather_nd import gather_nd
from tf_segops._lookup.one_table import embedding_bag
from tf_segops._runtime.accelerate import accelerate
from tf_segops._segments.reduce import segment_reduce
from tf_segops._segments.softmax import segment_softmax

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
