"""The engine over DLPack arrays: every instruction set, kernel width, strategy and thread count."""

import numpy as np
import pytest
import tensorflow as tf

from tests import reference
from tests.helpers import FLOATS, INTEGERS, assert_close, random_values, run_python
from tf_segops import _engine

# Each side of every vector and tile size.
WIDTHS = [
    *range(1, 10),
    15,
    16,
    17,
    24,
    31,
    32,
    33,
    40,
    48,
    56,
    63,
    64,
    65,
    80,
    96,
    100,
    128,
    129,
    300,
]


@pytest.fixture(params=_engine.build_info()["instruction_sets"])
def isa(request):
    return request.param


def reduce(data, ids, num_segments, **options):
    data = tf.constant(data)  # NumPy cannot export bfloat16.
    out = tf.constant(np.full((num_segments, *data.shape[1:]), 77, data.dtype.as_numpy_dtype))
    _engine.segment_reduce(data, ids, out, **options)
    return out


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_every_kernel(isa, dtype):
    rng = np.random.default_rng(0)
    ids = np.repeat([0, 1, 3, 4, 5], [1, 5, 2, 70, 9])
    for width in WIDTHS:
        data = random_values(rng, (len(ids), width), dtype)
        for combiner in ("sum", "mean", "max", "min", "prod"):
            for weights in [None, rng.integers(1, 5, len(ids)) / 4][: 1 + dtype.is_floating]:
                want = reference.segment_reduce(data, ids, 7, combiner, weights=weights)
                factors = (
                    None
                    if weights is None
                    else weights.astype("f8" if dtype == tf.float64 else "f4")
                )
                options = {"combiner": combiner, "instruction_set": isa}
                assert_close(reduce(data, ids, 7, weights=factors, sorted=True, **options), want)
                backwards = None if factors is None else factors[::-1].copy()
                for num_segments in (7, 100):  # More segments than entries changes the strategy.
                    got = reduce(
                        data[::-1], ids[::-1].copy(), num_segments, weights=backwards, **options
                    )
                    assert_close(got[:7], want)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
@pytest.mark.parametrize("width", [1, 2, 32])
@pytest.mark.parametrize("ordered", [False, True])
def test_half_results_round_to_nearest_even(isa, dtype, width, ordered):
    """Every value of the type, plus a random other: subnormals, overflow and NaN too."""
    every = np.arange(2**16, dtype=np.uint16).view(dtype.as_numpy_dtype).reshape(-1, width)
    other = np.random.default_rng(0).permuted(every)
    pairs = np.stack([every, other], 1).reshape(-1, width)
    ids = np.arange(len(pairs)) // 2
    if not ordered:
        pairs, ids = pairs[::-1], ids[::-1].copy()
    got = reduce(pairs, ids, len(every), instruction_set=isa)
    with np.errstate(all="ignore"):
        want = (every.astype(np.float32) + other.astype(np.float32)).astype(every.dtype)
    np.testing.assert_array_equal(np.asarray(got).astype(np.float32), want.astype(np.float32))


@pytest.mark.parametrize("dtype", FLOATS)
def test_max_norm(isa, dtype):
    rng = np.random.default_rng(0)
    ids = rng.integers(20, size=(3, 400))
    for width in WIDTHS:
        table = random_values(rng, (20, width), dtype)
        out = tf.constant(np.ones((3, width), table.dtype))
        _engine.embedding_bag(
            tf.constant(table), ids, out, combiner="mean", max_norm=1, instruction_set=isa
        )
        assert_close(out, reference.embedding_bag(table, ids, max_norm=1))


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64])
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    ("width", "num_segments"), [(1, 50), (1, 400_000), (5, 50), (12, 20_000), (70, 3000)]
)
def test_identical_bits_on_any_number_of_threads(isa, width, num_segments, ordered, dtype):
    rng = np.random.default_rng(0)
    size = 300_000 // (1 + width // 20)
    data = random_values(rng, (size, width), dtype)
    ids = rng.zipf(1.3, size) * 7919 % num_segments  # A few segments span many tasks.
    ids = np.sort(ids) if ordered else ids - (rng.random(size) < 0.01) * num_segments
    for combiner in ("sum", "mean", "max"):
        one, *more = (
            reduce(data, ids, num_segments, combiner=combiner, threads=threads, instruction_set=isa)
            for threads in (1, 2, 7)
        )
        assert all(result.numpy().tobytes() == one.numpy().tobytes() for result in more)
        assert_close(one, reference.segment_reduce(data, ids, num_segments, combiner), scale=100)


def test_ops_give_identical_bits_on_any_number_of_threads():
    code = """
import hashlib, os, numpy as np, tensorflow as tf, tf_segops as so
tf.config.threading.set_intra_op_parallelism_threads(int(os.environ["THREADS"]))
rng = np.random.default_rng(0)
ids = rng.zipf(1.2, 200_000) % 5000
table = tf.Variable(rng.random((5000, 24), np.float32))
weights = tf.Variable(rng.random(200_000, np.float32))
bags = tf.RaggedTensor.from_value_rowids(ids, np.sort(rng.zipf(1.2, 200_000) % 900))
pairs = np.stack([ids, ids[::-1] % 24], 1)
matrix = lambda: tf.SparseTensor(pairs, weights, [5000, 24])
for run in (
    lambda: so.embedding_bag(table, bags, bags.with_values(weights), padding_id=1),
    lambda: so.embedding_bag(table, bags, combiner="max", max_norm=2),
    lambda: so.sparse.segment_sqrt_n(table, ids, bags.value_rowids()),
    lambda: so.math.unsorted_segment_sum(weights * 1e-38, ids, 5000),
    lambda: so.gather_nd(table, pairs),
    lambda: so.sparse.reduce_sum(matrix(), 0),
    lambda: so.sparse.reduce_sum(matrix(), 1, output_is_sparse=True).values,
    lambda: so.sparse.split(matrix(), 5, 1)[0].values,
):
    with tf.GradientTape() as tape:
        output = run()
    grads = tape.gradient(output, [table, weights], output, "zero")
    results = [tf.convert_to_tensor(x).numpy().tobytes() for x in [output, *grads]]
    print(hashlib.sha1(b"".join(results)).hexdigest())
"""
    one, *more = (run_python(code, THREADS=threads) for threads in "127")
    assert len(one.stdout.split()) == 8, one.stderr
    assert [result.stdout for result in more] == [one.stdout] * 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"segment_ids": np.array([0, 2])}, r"segment_ids\[1\] = 2 is not in \[0, 2\)"),
        ({"segment_ids": np.zeros(2)}, "must be int16, int32 or int64"),
        ({"segment_ids": None}, "must be an array"),
        ({"data": np.ones((3, 2)).T}, "contiguous"),
        ({"out": np.ones((2, 4))}, "out has shape"),
        ({"out": np.ones((2, 3), np.float32)}, "dtype"),
        ({"weights": np.ones(2, np.float32)}, "weights must be float64"),
        ({"instruction_set": "mmx"}, "'mmx' is not one this processor runs"),
    ],
)
def test_bad_arguments(changes, message):
    arguments = {"data": np.ones((2, 3)), "segment_ids": np.arange(2), "out": np.ones((2, 3))}
    with pytest.raises(ValueError, match=message):
        _engine.segment_reduce(**arguments | changes)
