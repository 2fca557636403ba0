"""The catalog of raw ops, each called as `op(**attributes)(*inputs)`.

An optional input is a list of at most one tensor, and a list attribute is a tuple.
"""

import functools
import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.framework import auto_control_deps_utils, op_def_registry

from tf_segops._runtime import library
from tf_segops._runtime.binding import bind_op
from tf_segops._runtime.devices import may_use_a_gpu, with_host_constants

Op = Callable[..., Callable[..., Any]]


class Twins(NamedTuple):
    """An op on tensors, and the same op on variable handles."""

    on_tensors: Op
    on_handles: Op


class Traits(NamedTuple):
    """What `tf.vectorized_map` must know of an op. By default it runs each example in turn."""

    # Inputs whose trailing axes pass through to the first output, each column by itself.
    columns: tuple[str, ...] = ()
    mixes_columns_with: str | None = None  # An optional input.
    # Examples can become one call: with more "tuples" of indices, more "bags" or more "segments".
    batches_as: str | None = None
    # The output that lists distinct rows, and any with a value for each.
    distinct_rows: tuple[int, ...] = ()
    unread: tuple[str, ...] = ()  # Inputs whose values the kernel ignores.


CATALOG: dict[str, Traits] = {}  # By op type.

# While set, builds each op of a graph in our place, given its type, inputs and attributes.
substitute: ContextVar[Callable[..., Any] | None] = ContextVar("substitute", default=None)

# Set during the gradient of an op that is sure to run, and so to report bad ids itself.
ids_are_checked: ContextVar[bool] = ContextVar("ids_are_checked", default=False)


def _op(name: str, *columns: str, has_gradient: bool = True, **traits: Any) -> Op:
    op_type = f"Segops>{name}"
    generated = getattr(library.generated, "segops" + re.sub("(?=[A-Z])", "_", name).lower())
    CATALOG[op_type] = Traits(columns, **traits)
    takes_checked = any(attr.name == "checked" for attr in op_def_registry.get(op_type).attr)
    if not has_gradient:
        tf.no_gradient(op_type)

    def wrapper(*inputs: Any, **attrs: Any) -> Any:
        if (build := substitute.get()) is not None:
            return build(op_type, inputs, attrs)
        if not may_use_a_gpu():
            return generated(*inputs, **attrs)
        if takes_checked and ids_are_checked.get():
            attrs["checked"] = True
        given = inputs if tf.executing_eagerly() else with_host_constants(op_type, inputs)
        return generated(*given, **attrs)

    @functools.lru_cache(maxsize=1024)
    def with_attributes(**attrs: Any) -> Callable[..., Any]:
        return bind_op(op_type, wrapper, attrs)

    return with_attributes


def _reading_op(name: str, *columns: str, **traits: Any) -> Op:
    """A function may run such ops on one variable side by side, and prune unused ones."""
    auto_control_deps_utils.register_read_only_resource_op(f"Segops>{name}")
    return _op(name, *columns, **traits)


def _twins(name: str, *columns: str, **traits: Any) -> Twins:
    return Twins(_op(name, *columns, **traits), _reading_op(f"Resource{name}", *columns, **traits))


sorted_segment_reduce = _op("SortedSegmentReduce", "data")
unsorted_segment_reduce = _op("UnsortedSegmentReduce", "data", batches_as="segments")
unsorted_integer_mean = _op(
    "UnsortedIntegerMean", "data", batches_as="segments", has_gradient=False
)
sparse_segment_reduce = _twins("SparseSegmentReduce", "data")
segment_reduce = _twins("SegmentReduce", "data")
embedding_bag = _twins("EmbeddingBag", "params", mixes_columns_with="max_norm", batches_as="bags")
embedding_bag_collection = _twins("EmbeddingBagCollection")
gather_nd = _twins("GatherNd", "params", batches_as="tuples")
segment_softmax = _op("SegmentSoftmax", "logits")
sparse_reduce = _op("SparseReduce")
sparse_reduce_to_sparse = _op("SparseReduceToSparse")
sparse_split = _op("SparseSplit")
unsorted_segment_join = _op("UnsortedSegmentJoin", "inputs", has_gradient=False)
convert = _op("Convert", "data")
plan = _op("Plan", has_gradient=False)
planned_reduce = _op("PlannedReduce", "data")
gather_dot = _op("GatherDot")
sparse_order = _op("SparseOrder", has_gradient=False)
hash_keys = _op("HashKeys", has_gradient=False)
update_tables = _op("UpdateTables")

# These serve gradients.
bag_of_each_id = _op("BagOfEachId", has_gradient=False)
transposed_sum = _op("TransposedSum", "grad")
sparse_transposed_sum = _op("SparseTransposedSum", "grad", distinct_rows=(1, 0))
unique_rows = _op("UniqueRows", distinct_rows=(0,), has_gradient=False)
rows_in_use = _twins("RowsInUse", distinct_rows=(0, 2), unread=("result",))
divide_by_counts = _op("DivideByCounts", "grad")
entry_dots = _op("EntryDots")
extrema_gradient = _op("ExtremaGradient", "data", "extrema", "grad")
weighted_extrema_gradient = _op("WeightedExtremaGradient")
exclusive_product = _op("ExclusiveProduct", "data", "directions")
softmax_gradient = _op("SoftmaxGradient", "probabilities", "grad")
slice_numbers = _op("SliceNumbers", has_gradient=False)
sparse_reduce_targets = _op("SparseReduceTargets", has_gradient=False)

# Only SavedModels of 0.3.1 and earlier hold these.
_reading_op("Snapshot")
update_rows = _op("UpdateRows")
