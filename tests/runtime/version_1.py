"""Tests that turn version 2 behaviour off, and so get a process to themselves."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf

import tf_segops as so
from tests.cases import CASES, IDS, X, assert_same, with_gradient
from tests.helpers import TABLE
from tf_segops._export.portable import stock_ops_only

v1 = tf.compat.v1


@pytest.fixture(scope="module", autouse=True)
def expected():
    results = {name: with_gradient(case)(X, IDS) for name, case in CASES.items()}
    v1.disable_v2_behavior()
    return tf.nest.map_structure(np.asarray, results)


@pytest.fixture(autouse=True)
def run():
    with tf.Graph().as_default(), v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as own:

        def initialised(*arguments):
            own.run(v1.global_variables_initializer())
            return own.run(*arguments)

        yield initialised


@pytest.mark.parametrize("rows", [6, None])
@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_every_op(name, portable, rows, run, expected):
    x, ids = v1.placeholder(tf.float32, [rows, 2]), v1.placeholder(tf.int64, [rows])
    with stock_ops_only() if portable else contextlib.nullcontext():
        results = [CASES[name](x, ids)]
    if not portable:
        loss = tf.reduce_sum(tf.sin(tf.clip_by_value(results[0], -9, 9)))
        results.append(tf.convert_to_tensor(*tf.gradients(loss, x)))
    got = run(results, {x: X.numpy(), ids: IDS.numpy()})
    assert_same(got, expected[name][: len(got)])


@pytest.mark.parametrize("shape", [[3, 2], [None, 2], [None, None], None], ids=str)
def test_sparse_results_have_their_shapes(shape, run):
    x = v1.sparse_placeholder(tf.float32, shape)
    results = [
        *so.sparse.split(x, 2, 0),
        *so.sparse.split(x, axis=-2, sizes=[1, -1]),
        so.sparse.reduce_sum(x, 1, keepdims=True, output_is_sparse=True),
        so.sparse.reduce_max(x, 0, output_is_sparse=True),
    ]
    got = run(results, {x: v1.SparseTensorValue([[0, 0], [2, 0]], [1.0, 3.0], [3, 2])})
    assert [x.dense_shape.tolist() for x in got] == [[2, 2], [1, 2], [1, 2], [2, 2], [3, 1], [2]]


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize(
    "read",
    [
        lambda data: so.math.segment_sum(data, [0, 0]),
        lambda data: so.segment_reduce(data, [0, 0], 1),
        lambda data: so.sparse.segment_sum(data, [0, 1], [0, 0]),
        lambda data: so.embedding_bag(data, [[0, 1]], [[1.0, 1.0]], combiner="sum"),
        lambda data: 30 * tf.round(so.segment_softmax(data, [0, 0], 1)[1:]),
        lambda data: 1.5 * so.segment_reduce(data, [0, 0], 1, "max", empty_value=1),
        lambda data: 1.5 * so.gather_nd(data, [[1]]),
    ],
)
def test_an_assignment_runs_before_it_is_read(read, use_resource, run):
    variable = v1.Variable([1.0, 2.0], use_resource=use_resource)
    assert run(read(variable.assign([10.0, 20.0]))).tolist() == [30]


def test_values_that_a_session_returned_are_taken(run):
    bags = v1.ragged.constant_value([[0, 2], [1]])
    weights = v1.ragged.constant_value([[1.0, 3], [1]])
    sparse = v1.SparseTensorValue([[0, 0]], [1], [1, 1])
    assert run(so.embedding_bag(TABLE, bags, weights)).tolist() == [[4, 5], [3, 4]]
    assert run(so.nn.embedding_lookup_sparse(TABLE, bags, None)).tolist() == [[3, 4], [3, 4]]
    assert run(so.nn.safe_embedding_lookup_sparse(TABLE, sparse)).tolist() == [[3, 4]]
    assert run(so.math.unsorted_segment_sum(bags, [0, 0], 1)).to_list() == [[1, 2]]
    assert run(so.gather_nd(bags, [[1], [0]])).to_list() == [[1], [0, 2]]


def test_ragged_gathers_with_unknown_sizes(run):
    indices = v1.placeholder(tf.int32, [None, None, 1])
    result = so.gather_nd(tf.ragged.constant([[0, 2], [1]]), indices)
    assert run(result, {indices: [[[1], [0]]]}).to_list() == [[[1], [0, 2]]]


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("num_shards", [1, 2])
@pytest.mark.parametrize("combiner", ["sum", "max"])
def test_tables_are_read_and_trained_on_their_servers(combiner, num_shards, use_resource, run):
    def place(op):
        is_variable = op.type in ("VariableV2", "VarHandleOp")
        return op.device or f"/device:CPU:{int(not is_variable or 'part_0' not in op.name)}"

    with v1.device(place):
        table = v1.get_variable(
            "table",
            TABLE.shape,
            initializer=lambda shape, dtype, partition_info: tf.slice(
                TABLE, partition_info.var_offset, shape
            ),
            partitioner=v1.fixed_size_partitioner(num_shards),
            use_resource=use_resource,
        )
        weights = v1.get_variable("weights", initializer=[[1.0, 2.0]], use_resource=use_resource)
        before = set(v1.get_default_graph().get_operations())
        bags = so.embedding_bag(table, [[0, 3]], weights, combiner=combiner)
        added = set(v1.get_default_graph().get_operations()) - before
        step = v1.train.GradientDescentOptimizer(1.0).minimize(bags)
    lookups = [op for op in added if op.type.endswith("EmbeddingBag")]
    assert sorted(op.device for op in lookups) == [shard.device for shard in table]
    assert not any(x.shape.as_list()[:1] == [4] for op in added for x in op.outputs if x.shape.rank)
    with tf.control_dependencies([step]):
        after = weights.read_value(), tf.concat([shard.read_value() for shard in table], 0)
    first = float(combiner == "sum")
    assert [x.tolist() for x in run(after)] == [
        [[1 - 3 * first, -13]],
        [[1 - first, 2 - first], [3, 4], [5, 6], [5, 6]],
    ]


def test_a_variable_partitioned_by_columns_is_one_table(run):
    table = v1.get_variable(
        "table",
        TABLE.shape,
        initializer=v1.ones_initializer(),
        partitioner=v1.fixed_size_partitioner(2, axis=1),
    )
    assert run(so.embedding_bag([table], [[3]])).tolist() == [[1, 1]]
