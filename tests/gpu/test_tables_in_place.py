"""Beside a GPU, only ids, results and rows in use cross between it and the host."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import op_callbacks

import tf_segops as so
from tests.helpers import as_list, assert_close, raises_invalid
from tf_segops._lookup.collection import Feature, look_up_features

pytestmark = pytest.mark.gpu

ROWS = 1000
TABLE = np.float32(np.arange(2 * ROWS).reshape(ROWS, 2))
IDS, WEIGHTS = np.int64([[7, 900], [7, 3]]), np.float32([[1, 2], [3, 4]])
READERS = {
    "plain": lambda table, w: so.embedding_bag(table, IDS, padding_id=3),
    "weighted": lambda table, w: so.embedding_bag(table, IDS, w),
    "max": lambda table, w: so.embedding_bag(table, IDS, combiner="max"),
    "max_norm": lambda table, w: so.embedding_bag(table, IDS, max_norm=20),
    "collection": lambda table, w: look_up_features([table], [Feature("a", 0, "max", IDS, w)]),
    "segments": lambda table, w: so.segment_reduce(table, IDS % 2, 2, indices=IDS, weights=w),
    "sparse_segments": lambda table, w: so.sparse.segment_mean(
        table, IDS[0], [0, 0], sparse_gradient=True
    ),
    "gather_nd": lambda table, w: so.gather_nd(table, [[7], [ROWS]], bad_indices_policy="IGNORE"),
}


@pytest.fixture
def without_cuda(monkeypatch):
    for module in ("_tables.placement", "_tables.table", "optimizers._base"):
        monkeypatch.setattr(f"tf_segops.{module}.gpu_table_types", frozenset)


def step(reader, table):
    weights = tf.constant(WEIGHTS)
    with tf.GradientTape() as tape:
        tape.watch([table, weights])
        result = reader(table, weights)
    grad, weights_grad = tape.gradient(result, [table, weights], unconnected_gradients="zero")
    return result, grad.indices, grad.values, weights_grad


def assert_as_on_the_cpu(got, reader):
    with tf.device("CPU:0"):
        want = step(reader, tf.Variable(TABLE))
    for own, expected in zip(tf.nest.flatten(got), tf.nest.flatten(want), strict=True):
        assert_close(own, expected)


def eagerly(function):
    """The result, and the type, output device and output size of each op."""
    ops = []

    def watch(op_type, inputs, attrs, outputs, *_, **__):
        ops.extend((tf.compat.as_str(op_type), x.device, x.shape.num_elements()) for x in outputs)

    op_callbacks.add_op_callback(watch)
    try:
        return function(), ops
    finally:
        op_callbacks.remove_op_callback(watch)


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_a_table_on_the_cpu_is_read_and_differentiated_there(reader):
    with tf.device("CPU:0"):
        table = tf.Variable(TABLE)
    got, ops = eagerly(lambda: step(reader, table))
    assert_as_on_the_cpu(got, reader)
    assert all("CPU" in device for op, device, _ in ops if op.startswith("Segops>"))
    assert max(size for *_, size in ops) < ROWS

    context.enable_run_metadata()
    context.export_run_metadata()  # Drops that of earlier ops.
    try:
        got = tf.function(lambda: step(reader, table), autograph=False)()
        functions = context.export_run_metadata().function_graphs
    finally:
        context.disable_run_metadata()
    assert_as_on_the_cpu(got, reader)
    nodes = [node for f in functions for graph in f.partition_graphs for node in graph.node]
    assert all("CPU" in node.device for node in nodes if node.op.startswith("Segops>"))
    assert "ReadVariableOp" not in {node.op for node in nodes}


@pytest.mark.usefixtures("without_cuda")
@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_without_cuda_only_the_rows_in_use_leave_the_gpu(reader):
    table = tf.Variable(TABLE)
    assert "GPU" in table.device
    got, ops = eagerly(lambda: step(reader, table))
    assert_as_on_the_cpu(got, reader)
    assert "ResourceGather" in {op for op, *_ in ops}
    assert max(size for *_, size in ops) < ROWS


@pytest.mark.usefixtures("without_cuda")
def test_without_cuda_a_bad_id_is_still_named():
    with raises_invalid("ids[0,1] = 1000 is not in [0, 1000)"):
        so.embedding_bag(tf.Variable(TABLE), [[0, ROWS]])


@pytest.mark.usefixtures("without_cuda")
def test_without_cuda_layers_keep_their_tables_and_slots_on_the_cpu():
    layer = so.layers.EmbeddingBag(4, 1, "sum", embeddings_initializer="ones", num_shards=2)
    optimizer = so.optimizers.Adagrad(1.0, initial_accumulator_value=0.0)
    with tf.GradientTape() as tape:
        bags = layer(tf.constant([[3]]))
    optimizer.apply(tape.gradient(bags, layer.weights), layer.weights)
    assert all("CPU" in x.value.device for x in (*layer.weights, *optimizer.variables[2:]))
    assert as_list(keras.ops.round(layer.weights[1])) == [[1], [0]]
