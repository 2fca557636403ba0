"""Random cells for the sweep: a function, a pass, an interface, types, sizes and skew."""

import dataclasses
import operator
import re
from collections.abc import Callable

import tensorflow as tf
import torch

import tf_segops as so
from benchmarks import inputs
from examples import stock_layers

FOLDS = ("sum", "mean", "max", "min", "prod")
FUNCTIONS = [
    *(f"math.segment_{fold}" for fold in FOLDS),
    *(f"math.unsorted_segment_{fold}" for fold in (*FOLDS, "sqrt_n")),
    *(f"sparse.segment_{fold}" for fold in ("sum", "mean", "sqrt_n")),
    *("nn.embedding_lookup_sparse", "nn.safe_embedding_lookup_sparse", "embedding_bag"),
    *("segment_reduce", "segment_softmax", "gather_nd", "strings.unsorted_segment_join"),
    *("sparse.reduce_sum", "sparse.reduce_max", "sparse.split"),
]
INTERFACES = ("eager", "tf.function", "XLA", "Keras")
DTYPES = [tf.float32] * 4 + [tf.float64, tf.float16, tf.bfloat16, tf.int32, tf.int64]
MOST_ELEMENTS = 20_000_000


@dataclasses.dataclass
class Cell:
    function: str
    backward: bool
    interface: str
    dtype: tf.DType
    id_type: tf.DType
    width: int
    count: int
    length: int
    skewed: bool
    weighted: bool

    @classmethod
    def draw(cls, rng, fewest_elements=0):
        function = FUNCTIONS[rng.integers(len(FUNCTIONS))]
        is_join = "join" in function
        dtype = tf.string if is_join else DTYPES[rng.integers(len(DTYPES))]
        is_scalar = re.search("sparse.reduce|split|join", function)
        width = 1 if is_scalar else round(1024 ** rng.random())
        most = min(10_000_000, MOST_ELEMENTS // width) // (10 if is_join else 1)
        fewest = min(max(10, fewest_elements // width), most)
        return cls(
            function,
            bool(rng.integers(2)) and dtype.is_floating,
            INTERFACES[rng.integers(len(INTERFACES) - (not dtype.is_floating))],
            dtype,
            (tf.int32, tf.int64)[rng.integers(2)],
            width,
            round(fewest * (most / fewest) ** rng.random()),
            round(2 * 50 ** rng.random()),
            bool(rng.integers(2)),
            bool(rng.integers(2) and re.search("embedding|^segment_reduce", function)),
        )

    def __str__(self):
        return (
            f"{'weighted ' * self.weighted}{self.function}{' with gradient' * self.backward}, "
            f"{self.interface}, {self.dtype.name}, {self.count:,} x {self.width} in segments of "
            f"{self.length}{', skewed' * self.skewed}, {self.id_type.name} ids"
        )


@dataclasses.dataclass
class Job:
    """`call` takes `so` or `tf`, and `data` or something to stand in for it."""

    data: tf.Tensor
    call: Callable
    torch_call: Callable | None = None


def job_of(cell, rng):
    name, size = cell.function, max(cell.count // cell.length, 2)
    ids, picks = (
        tf.constant(inputs.ids(rng, cell.count, limit, cell.skewed), cell.id_type)
        for limit in (size, cell.count)
    )
    ordered = tf.sort(ids)

    def calling(*arguments):
        functions = _namesakes(name)
        return lambda module, data: functions[module](data, *arguments)

    if "join" in name:
        return Job(tf.strings.as_string(picks), calling(ids, size, " "))

    # Floats near 1 keep long products finite.
    noise = inputs.floats(rng, (cell.count, cell.width))
    data = tf.cast(1 + noise / 100 if cell.dtype.is_floating else noise * 100, cell.dtype)
    weights = tf.cast(inputs.floats(rng, cell.count) + 1, cell.dtype) if cell.weighted else None
    if re.search("sparse.reduce|split", name):
        return _sparse_job(cell, rng, tf.stack([ordered, picks], 1), data[:, 0], size)
    if "embedding" in name:
        return _lookup_job(cell, data, tf.RaggedTensor.from_value_rowids(picks, ordered), weights)
    if name == "gather_nd":
        return Job(data, calling(picks[:, None]))
    if name.startswith("sparse"):
        return Job(data, calling(picks, ordered, size))
    if name.startswith("segment"):
        options = {"indices": picks, "weights": weights} if name == "segment_reduce" else {}
        functions = {so: getattr(so, name), tf: getattr(stock_layers, name)}
        return Job(data, lambda module, data: functions[module](data, ids, size, **options))

    job = Job(data, calling(ids, size) if "unsorted" in name else calling(ordered))
    if name.endswith("sum"):
        index, rows = map(inputs.to_torch, (ids if "unsorted" in name else ordered, data))
        job.torch_call = lambda: rows.new_zeros(size, cell.width).index_add_(0, index, rows)
    return job


def _namesakes(name):
    return {module: operator.attrgetter(name)(module) for module in (so, tf)}


def _sparse_job(cell, rng, indices, values, size):
    matrix = tf.SparseTensor(tf.cast(indices, tf.int64), values, [size, cell.count])
    arguments = (*[2] * (cell.function == "sparse.split"), int(rng.integers(2)))
    functions = _namesakes(cell.function)

    def call(module, data):
        source = matrix if data is values else matrix.with_values(data)
        return functions[module](source, *arguments)

    return Job(values, call)


def _lookup_job(cell, table, bags, weights):
    if cell.function == "embedding_bag":
        ids, functions = bags, {so: so.embedding_bag, tf: tf.nn.embedding_lookup_sparse}
    else:
        ids, functions = bags.to_sparse(), _namesakes(cell.function)
    # Stock wants weights of the table's type, which is float64 when values are checked.
    factors = {
        dtype: None if weights is None else ids.with_values(tf.cast(weights, dtype))
        for dtype in (cell.dtype, tf.float64)
    }
    job = Job(table, lambda module, data: functions[module](data, ids, factors[data.dtype]))
    if cell.function == "embedding_bag" and weights is None:  # PyTorch has no weighted mean.
        starts = tf.cast(bags.row_starts(), cell.id_type)
        shared = list(map(inputs.to_torch, (bags.values, table, starts)))
        job.torch_call = lambda: torch.nn.functional.embedding_bag(*shared)
    return job
