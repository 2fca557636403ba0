"""The raw ops, called as `op(**attributes)(*inputs)`.

An optional input is a list of at most one tensor, and a list attribute is a tuple.
"""

import functools
import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from tf_segops import _library, _private

Op = Callable[..., Callable[..., Any]]


class Twins(NamedTuple):
    """An op on tensors, and the same op on variable handles."""

    on_tensors: Op
    on_handles: Op


NAMES: list[str] = []

# While set, builds each op of a graph in our place, given its name, inputs and attributes.
substitute: ContextVar[Callable[..., Any] | None] = ContextVar("substitute", default=None)


def _op(name: str) -> Op:
    generated = getattr(_library.generated, "segops" + re.sub("(?=[A-Z])", "_", name).lower())
    NAMES.append(name)

    def wrapper(*inputs: Any, **attrs: Any) -> Any:
        build = substitute.get()
        return generated(*inputs, **attrs) if build is None else build(name, inputs, attrs)

    @functools.lru_cache(maxsize=1024)
    def with_attributes(**attrs: Any) -> Callable[..., Any]:
        return _private.bind_op(f"Segops>{name}", wrapper, attrs)

    return with_attributes


def _reading_op(name: str) -> Op:
    _private.declare_read_only(f"Segops>{name}")
    return _op(name)


def _twins(name: str) -> Twins:
    return Twins(_op(name), _reading_op(f"Resource{name}"))


sorted_segment_reduce = _op("SortedSegmentReduce")
unsorted_segment_reduce = _op("UnsortedSegmentReduce")
unsorted_integer_mean = _op("UnsortedIntegerMean")
sparse_segment_reduce = _twins("SparseSegmentReduce")
segment_reduce = _twins("SegmentReduce")
embedding_bag = _twins("EmbeddingBag")
embedding_bag_collection = _twins("EmbeddingBagCollection")
gather_nd = _twins("GatherNd")
segment_softmax = _op("SegmentSoftmax")
sparse_reduce = _op("SparseReduce")
sparse_reduce_to_sparse = _op("SparseReduceToSparse")
sparse_split = _op("SparseSplit")
unsorted_segment_join = _op("UnsortedSegmentJoin")
convert = _op("Convert")
update_rows = _op("UpdateRows")

# These serve gradients.
bag_of_each_id = _op("BagOfEachId")
transposed_sum = _op("TransposedSum")
sparse_transposed_sum = _op("SparseTransposedSum")
unique_rows = _op("UniqueRows")
rows_in_use = _twins("RowsInUse")
divide_by_counts = _op("DivideByCounts")
entry_dots = _op("EntryDots")
extrema_gradient = _op("ExtremaGradient")
exclusive_product = _op("ExclusiveProduct")
softmax_gradient = _op("SoftmaxGradient")
slice_numbers = _op("SliceNumbers")
sparse_reduce_targets = _op("SparseReduceTargets")

_reading_op("Snapshot")  # Only SavedModels of 0.3.1 and earlier hold it.
