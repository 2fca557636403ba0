import numpy as np
import pytest
import tensorflow as tf

import tf_segops as so
from tests.cases import CASES, IDS, X, assert_same, with_gradient
from tests.helpers import as_list, ragged, raises_invalid, run_python
from tf_segops._runtime.devices import placed_on


def compiled(function):
    return tf.function(function, jit_compile=True, autograph=False)


@pytest.mark.parametrize("name", CASES)
def test_ops_and_gradients_compile(name):
    both = with_gradient(CASES[name])
    assert_same(compiled(both)(X, IDS), both(X, IDS))


def test_the_compiled_code_calls_our_kernel():
    function = compiled(CASES["unsorted_sum"])
    assert 'custom_call_target="segops_kernel"' in function.experimental_get_compiler_ir(X, IDS)()


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float64, tf.int8, tf.complex64])
def test_other_dtypes(dtype):
    function = compiled(lambda x: so.math.unsorted_segment_sum(x, [1, 0, 1], 2))
    with placed_on("CPU:0" * dtype.is_complex):  # A GPU has no complex arithmetic.
        total = function(tf.cast([1.0, 2.0, 4.0], dtype))
    assert (total.dtype, as_list(total)) == (dtype, [2, 5])


def test_empty_inputs():
    both = compiled(with_gradient(lambda x, ids: so.embedding_bag(x, tf.reshape(ids, [3, 0]))))
    assert_same(both(X, IDS[:0]), (tf.zeros([3, 2]), tf.zeros_like(X)))


@pytest.mark.parametrize("combiner", ["mean", "max"])
def test_a_table_gradient_stays_sparse(combiner):
    table = tf.Variable(tf.ones([1000, 1]))

    @compiled
    def gradient(ids):
        with tf.GradientTape() as tape:
            bags = so.embedding_bag(table, ids, combiner=combiner)
        return tape.gradient(bags, table)

    slices = gradient(ragged([[900, 7], [], [7]]))
    assert (as_list(slices.indices), as_list(slices.values)) == ([7, 900], [[1.5], [0.5]])


@pytest.mark.parametrize("options", [{}, {"combiner": "max"}, {"max_norm": 1.0}], ids=str)
def test_gradients_of_shards_for_any_number_of_unique_rows(options):
    def lookup(x, ids):
        return so.embedding_bag([x[:7], x[7:30], x[30:]], ids, x[:9, :5], **options)

    rng, both = np.random.default_rng(0), with_gradient(lookup)
    table, function = tf.constant(rng.uniform(0.1, 1, (50, 6))), compiled(both)
    for limit in (1, 2, 3, 5, 9, 14, 31, 50):
        ids = tf.constant(rng.permutation(50)[rng.integers(limit, size=(9, 5))])
        assert_same(function(table, ids), both(table, ids))


DYNAMIC = {
    "rows": lambda x, ids: so.math.unsorted_segment_max(x, ids, 4),
    "count": lambda x, ids: so.segment_reduce(x, ids, tf.shape(x)[0], "mean", indices=ids),
    "softmax": lambda x, ids: so.segment_softmax(x, ids, 4),
    "bags": lambda x, ids: so.embedding_bag(x, tf.stack([ids, ids // 2], 1)),
    "bag_length": lambda x, ids: so.embedding_bag(x, tf.stack([ids, ids // 2])),
    "weights": lambda x, ids: so.segment_reduce(x, ids, 4, "mean", weights=x[:, 0]),
    "ragged": lambda x, ids: so.embedding_bag(
        x, tf.RaggedTensor.from_row_splits(ids, tf.range(tf.size(ids) + 1), validate=False)
    ),
    "other_bound": lambda x, ids: so.sparse.segment_mean(x, ids, [0, 0, 1, 2]),
    "sparse_ids": lambda x, ids: so.embedding_bag(
        x, tf.SparseTensor([[0, 0], [0, 1], [2, 0], [2, 1]], ids, [3, 2])
    ),
    "columns": lambda x, ids: so.math.unsorted_segment_sum(tf.transpose(x), [1, 1], 3),
    "inner_axes": lambda x, ids: so.gather_nd(
        tf.transpose(x[:, None] * x[None] + x[:, None], [2, 0, 1]), [[1], [0], [1]]
    ),
}


@pytest.mark.parametrize("name", DYNAMIC)
def test_dynamic_dimensions(name):
    both = with_gradient(DYNAMIC[name])

    def masked(x, ids):
        return both(tf.boolean_mask(x, ids != 0), tf.boolean_mask(ids, ids != 0))

    assert_same(compiled(masked)(X, IDS), masked(X, IDS))


def test_bad_indices_raise():
    with raises_invalid("ids[1,0] = 6 is not in [0, 6)"):
        compiled(so.embedding_bag)(X, tf.constant([[0], [6]]))
    with raises_invalid("segment_ids must be sorted, but segment_ids[1] = 0 follows 3"):
        compiled(lambda ids: so.sparse.segment_sum(X, ids, ids, 4))(IDS)


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda ids: so.sparse.segment_sum(X, ids, ids), "Pass num_segments"),
        (lambda ids: so.math.segment_sum(X, ids), "which take num_segments"),
        (
            lambda ids: so.segment_reduce(X, ids, tf.random.uniform([], 4, 9, tf.int32)),
            "Pass a constant num_segments",
        ),
    ],
)
def test_what_cannot_compile_names_the_argument_that_would_let_it(function, advice):
    with pytest.raises(tf.errors.UnimplementedError, match=advice):
        compiled(function)(tf.sort(IDS))


def test_large_input_gives_the_bits_of_the_uncompiled_op():
    rng = np.random.default_rng(0)
    data, ids = tf.constant(rng.random((60_000, 40))), tf.constant(rng.zipf(1.3, 60_000) % 5000)
    arguments = (data, ids, 5000)
    reduce = so.math.unsorted_segment_sum
    np.testing.assert_array_equal(compiled(reduce)(*arguments), reduce(*arguments))


def test_compiles_when_imported_after_xla_has_run():
    result = run_python("""
import tensorflow as tf
tf.function(lambda x: x + 1, jit_compile=True)(tf.ones([]))
import tf_segops as so
reduce = tf.function(so.math.unsorted_segment_sum, jit_compile=True)
print(reduce(tf.constant([1, 2, 4]), tf.constant([1, 0, 1]), tf.constant(2)).numpy())
""")
    assert result.stdout == "[2 5]\n", result.stderr


def test_automatic_clustering_leaves_out_what_cannot_compile():
    code = """
import tensorflow as tf, tf_segops as so
table = tf.Variable([1.0, 2.0, 4.0])
@tf.function
def run(ids, words):
    sums = so.math.segment_sum(2 * tf.abs(table) + 1, ids * 1 + 0)
    return tf.abs(so.gather_nd(-sums, [[1]])) + 1, so.gather_nd(words, ids[:1, None])
for _ in range(4):
    print(*(x.numpy() for x in run(tf.constant([0, 1, 1], tf.int64), tf.constant(["a"]))))
"""
    flags = "--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit --tf_xla_min_cluster_size=1"
    result = run_python(code, TF_XLA_FLAGS=flags)
    assert result.stdout == "[15.] [b'a']\n" * 4, result.stderr


@pytest.mark.parametrize("shape", [[2, 5], [None, None]], ids=str)
def test_a_sparse_result_feeds_ops_that_need_its_shape(shape):
    def run(x):
        first, _ = so.sparse.split(x, 2, -1)
        _, last = so.sparse.split(x, axis=1, sizes=[-1, 2])
        rows = so.sparse.reduce_sum(x, 1, keepdims=True, output_is_sparse=True)
        return [so.sparse.reduce_sum(part, 0) for part in (first, last, rows)]

    x = tf.SparseTensor([[0, 1], [1, 1], [1, 4]], [1.0, 2.0, 4.0], [2, 5])
    compiled = tf.function(run, [tf.SparseTensorSpec(shape)], jit_compile=True)
    assert [result.numpy().tolist() for result in compiled(x)] == [[0, 3, 0], [0, 4], [7]]


def test_a_lookup_reports_bad_input_even_if_only_its_gradient_is_used():
    table = tf.Variable(X)

    def by_table(bounds):
        ids = tf.RaggedTensor.from_row_splits(tf.constant([0, 1]), bounds, validate=False)
        with tf.GradientTape() as tape:
            bags = so.embedding_bag(table, ids)
        return tf.convert_to_tensor(tape.gradient(bags, table))

    with raises_invalid("row_splits must be sorted"):
        compiled(by_table)(tf.constant([0, 3, 2]))
