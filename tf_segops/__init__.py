"""Fast, correct segment reductions, embedding bags and sparse ops for TensorFlow."""

# isort: off
from tf_segops._runtime.library import build_info  # First: it checks TensorFlow's version.

# isort: on
from tf_segops import _registrations, layers, math, nn, optimizers, sparse, strings  # noqa: F401
from tf_segops._export.saved_model import export
from tf_segops._gather.gather_nd import gather_nd
from tf_segops._gather.scatter_nd import (
    scatter_nd,
    tensor_scatter_nd_add,
    tensor_scatter_nd_max,
    tensor_scatter_nd_min,
    tensor_scatter_nd_sub,
)
from tf_segops._lookup.one_table import embedding_bag
from tf_segops._runtime.accelerate import accelerate
from tf_segops._segments.gather_dot import gather_dot
from tf_segops._segments.prepared import Segments
from tf_segops._segments.reduce import segment_reduce
from tf_segops._segments.softmax import segment_softmax

__all__ = [
    "Segments",
    "accelerate",
    "build_info",
    "embedding_bag",
    "export",
    "gather_dot",
    "gather_nd",
    "layers",
    "math",
    "nn",
    "optimizers",
    "scatter_nd",
    "segment_reduce",
    "segment_softmax",
    "sparse",
    "strings",
    "tensor_scatter_nd_add",
    "tensor_scatter_nd_max",
    "tensor_scatter_nd_min",
    "tensor_scatter_nd_sub",
]
