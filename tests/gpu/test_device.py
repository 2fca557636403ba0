"""The ops on a GPU against the same ops on the CPU. Also runs on the emulated GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

import tf_segops as so
from tests.cases import CASES, IDS, X, assert_same, with_gradient
from tests.helpers import (
    FLOATS,
    as_list,
    assert_close,
    on_cpu,
    ragged,
    raises_invalid,
    random_values,
)

pytestmark = pytest.mark.gpu


def run_in_graph(function, *arguments):
    """The result, and the type and device of each of our ops in the graph that ran."""
    context.enable_run_metadata()
    context.export_run_metadata()  # Drops that of earlier ops.
    try:
        result = tf.function(function, autograph=False)(*arguments)
        functions = context.export_run_metadata().function_graphs
    finally:
        context.disable_run_metadata()
    nodes = [node for f in functions for graph in f.partition_graphs for node in graph.node]
    return result, {(n.op, n.device.split(":")[-2]) for n in nodes if n.op.startswith("Segops>")}


@pytest.mark.parametrize("name", CASES)
def test_ops_and_gradients_run_on_the_gpu(name):
    both = with_gradient(CASES[name])
    want = on_cpu(both, X, IDS)
    assert_same(both(X, IDS), want)
    got, ops = run_in_graph(both, X, IDS)
    assert_same(got, want)
    assert {device for _, device in ops} == {"GPU"}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("width", [1, 7, 16])
def test_skewed_bags_match_the_cpu_and_repeat_their_bits(dtype, width):
    rng = np.random.default_rng(0)
    lengths = np.append((rng.pareto(1.2, 500) * 3).astype(np.int64), 20_000)
    bags = on_cpu(tf.RaggedTensor.from_row_lengths, rng.zipf(1.2, lengths.sum()) % 300, lengths)
    table = tf.constant(random_values(rng, (300, width), dtype))

    def step():
        with tf.GradientTape() as tape:
            tape.watch(table)
            means = so.embedding_bag(table, bags)
        grad = tape.gradient(means, table)
        return means, grad.indices, grad.values

    for got, again, want in zip(step(), step(), on_cpu(step), strict=True):
        assert_close(got, want)
        assert got.numpy().tobytes() == again.numpy().tobytes()


def test_large_ordered_and_unordered_sparse_tensors():
    cells = np.arange(2**20)
    for order in (cells, cells[::-1]):
        x = tf.SparseTensor(np.stack(divmod(order, 64), 1), np.float32(order % 5), [2**14, 64])
        assert_close(so.sparse.reduce_sum(x, 1), (cells % 5).reshape(-1, 64).sum(1))


def test_a_variable_is_read_and_updated_where_it_lies():
    table, slot = tf.Variable(tf.ones([4, 2])), tf.Variable(tf.zeros([4, 2]))
    assert "GPU" in table.device
    before = table.read_value()

    def update(rows):
        so._runtime.ops.update_rows()(
            [table.handle, slot.handle], rows, tf.ones([2, 2]), 1.0, np.float64([0, 0, 0]), [], []
        )

    update([3, 3])
    with raises_invalid("indices[1] = 4 is not in [0, 4)"):
        update([0, 4])
    bags, ops = run_in_graph(lambda: so.embedding_bag(table, [[0], [3]]))
    assert ops == {("Segops>ResourceEmbeddingBag", "GPU")}
    assert as_list(bags) == [[1, 1], [0, 0]]
    assert as_list(slot) == [[0, 0]] * 3 + [[4, 4]]
    assert as_list(before) == [[1, 1]] * 4


def test_a_table_on_the_cpu_stays_there():
    table = on_cpu(tf.Variable, [[1.0], [3.0]])
    bags, ops = run_in_graph(lambda: so.embedding_bag(table, [[0, 1]]))
    assert (as_list(bags), ops) == ([[2]], {("Segops>ResourceEmbeddingBag", "CPU")})


def test_types_without_a_gpu_kernel_still_work():
    table = tf.Variable(np.complex64([1j, 2]))
    assert as_list(so.sparse.segment_sum(table, [0, 1], [0, 0])) == [2 + 1j]
    assert as_list(so.gather_nd(["a", "b"], [[1]])) == [b"b"]


def test_a_stray_last_id_is_named_before_it_sizes_the_output():
    with raises_invalid("segment_ids[1] = 0 follows 1"):
        so.math.segment_sum([1.0, 2, 3], np.int64([1, 0, 2**50]))


def test_an_output_too_large_for_the_device_is_refused():
    with pytest.raises(tf.errors.ResourceExhaustedError):
        so.math.unsorted_segment_sum([1.0], [0], np.int64(2**50))


def test_ignoring_bad_ids_gives_no_verdict_on_row_splits():
    bags = ragged([[0, 9], [1]])
    assert as_list(so.embedding_bag([[1.0], [2]], bags, bad_indices_policy="IGNORE")) == [[1], [2]]
    malformed = tf.RaggedTensor.from_row_splits(bags.values, [0, 7, 3], validate=False)
    assert so.embedding_bag([[1.0], [2]], malformed, bad_indices_policy="IGNORE").shape == (2, 1)
    with raises_invalid("ids.row_splits must be sorted"):
        so.embedding_bag(tf.ones([10, 1]), malformed)


def test_threads_get_their_own_sizes():
    def call(last):
        with tf.device("GPU:0"):
            return as_list(so.math.segment_sum([1.0, 2], [0, last]))

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(call, range(1, 100)))
    assert results == [[1] + [0] * (last - 1) + [2] for last in range(1, 100)]


def test_an_unobserved_call_is_placed_as_any_other():
    on_gpu, on_host, ids = tf.identity(X), on_cpu(tf.identity, X), on_cpu(tf.identity, IDS)

    def calls():  # On another thread, out of this test's device scope and op callback.
        reduce = so.math.unsorted_segment_sum
        return reduce(on_host, ids, 4), on_cpu(reduce, on_gpu, ids, 4)

    with ThreadPoolExecutor(1) as pool:
        by_default, by_request = pool.submit(calls).result()
    assert "GPU" in by_default.device
    assert "CPU" in by_request.device
    assert_same(by_default, by_request)


def test_a_constant_that_is_read_on_the_host_keeps_its_gradient():
    @tf.function
    def by_the_filler():
        filler = tf.constant(1.0)
        with tf.GradientTape() as tape:
            tape.watch(filler)
            result = so.segment_reduce([1.0], [0], 4, empty_value=filler)
        return tape.gradient(result, filler)

    assert by_the_filler() == 3


def test_slots_made_in_a_function_lie_beside_their_table():
    table, optimizer = on_cpu(tf.Variable, [[1.0], [1.0]]), so.optimizers.Adagrad(1.0, 0.0, 0.0)
    tf.function(lambda: optimizer.apply([tf.IndexedSlices(tf.ones([1, 1]), [1])], [table]))()
    assert "CPU" in optimizer.variables[-1].value.device
    assert as_list(table) == [[1], [0]]
