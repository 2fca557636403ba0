"""Random cells for the sweep: a function, a pass, an interface, types, sizes and skew."""

import dataclasses
import re

import tensorflow as tf

from benchmarks import inputs

FOLDS = ("sum", "mean", "max", "min", "prod")
FUNCTIONS = [
    *(f"math.segment_{fold}" for fold in FOLDS),
    *(f"math.unsorted_segment_{fold}" for fold in (*FOLDS, "sqrt_n")),
    *(f"sparse.segment_{fold}" for fold in ("sum", "mean", "sqrt_n")),
    *("nn.embedding_lookup_sparse", "nn.safe_embedding_lookup_sparse", "embedding_bag"),
    *("segment_reduce", "segment_softmax", "gather_nd", "strings.unsorted_segment_join"),
    *("sparse.reduce_sum", "sparse.reduce_max", "sparse.reduce_min", "sparse.split"),
    *(f"layers.{name}" for name in ("EmbeddingBag", "EmbeddingBagCollection", "SegmentReduce")),
    *(f"optimizers.{name}" for name in ("SGD", "Adagrad", "LazyAdam", "LossScaleOptimizer")),
]
INTERFACES = ("eager", "tf.function", "XLA", "Keras")
FLOATS = [tf.float32] * 4 + [tf.float64, tf.float16, tf.bfloat16]
DTYPES = [*FLOATS, tf.int32, tf.int64]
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
        is_optimizer = function.startswith("optimizers")
        dtypes = FLOATS if is_optimizer or function.startswith("layers") else DTYPES
        dtype = tf.string if is_join else dtypes[rng.integers(len(dtypes))]
        is_scalar = re.search("sparse.reduce|split|join", function)
        width = 1 if is_scalar else round(1024 ** rng.random())
        most = min(10_000_000, MOST_ELEMENTS // width) // (10 if is_join else 1)
        fewest = min(max(10, fewest_elements // width), most)
        return cls(
            function,
            bool(rng.integers(2)) and dtype.is_floating and not is_optimizer,
            INTERFACES[rng.integers(len(INTERFACES) - (not dtype.is_floating))],
            dtype,
            (tf.int32, tf.int64)[rng.integers(2)],
            width,
            round(fewest * (most / fewest) ** rng.random()),
            round(2 * 50 ** rng.random()),
            bool(rng.integers(2)),
            bool(rng.integers(2) and re.search("embedding|^segment_reduce|layers", function)),
        )

    def __str__(self):
        return (
            f"{'weighted ' * self.weighted}{self.function}{' with gradient' * self.backward}, "
            f"{self.interface}, {self.dtype.name}, {self.count:,} x {self.width} in segments of "
            f"{self.length}{', skewed' * self.skewed}, {self.id_type.name} ids"
        )


class Arrays:
    """A cell's inputs: `ids` and `ordered` name `size` segments, and `picks` rows of `data`."""

    def __init__(self, cell, rng):
        self.size = max(cell.count // cell.length, 2)
        self.ids, self.picks = (
            tf.constant(inputs.ids(rng, cell.count, limit, cell.skewed), cell.id_type)
            for limit in (self.size, cell.count)
        )
        self.ordered = tf.sort(self.ids)
        self.axis = int(rng.integers(2))
        self.weights = None
        if cell.dtype is tf.string:
            self.data = tf.strings.as_string(self.picks)
            return
        # Floats near 1 keep long products finite.
        noise = inputs.floats(rng, (cell.count, cell.width))
        self.data = tf.cast(1 + noise / 100 if cell.dtype.is_floating else noise * 100, cell.dtype)
        if cell.weighted:
            self.weights = tf.cast(inputs.floats(rng, cell.count) + 1, cell.dtype)

    def bags(self):
        return tf.RaggedTensor.from_value_rowids(self.picks, self.ordered)

    def weights_like(self, bags, dtype):
        """Stock wants weights of the table's type, which is float64 when values are checked."""
        return None if self.weights is None else bags.with_values(tf.cast(self.weights, dtype))
