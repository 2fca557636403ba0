"""An eager call may skip TensorFlow's runtime, but only where no user could tell."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python import pywrap_tfe

import tf_segops as so
from tests.cases import CASES, IDS, X
from tests.helpers import as_list, run_python


@pytest.fixture
def dispatched(monkeypatch):
    """The names of our ops that went through the runtime."""
    names, execute = [], pywrap_tfe.TFE_Py_FastPathExecute

    def record(context, op_type, *arguments):
        names.extend([op_type] * op_type.startswith("Segops>"))
        return execute(context, op_type, *arguments)

    monkeypatch.setattr(pywrap_tfe, "TFE_Py_FastPathExecute", record)
    return names


def add_up(data=(1.0, 2.0, 4.0), ids=(1, 0, 1), **options):
    return so.math.unsorted_segment_sum(tf.constant(data), tf.constant(ids), 2, **options)


def test_plain_calls_skip_the_runtime(dispatched):
    result = add_up()
    assert as_list(result) == [2, 5]
    assert result.device == tf.add(1, 1).device
    assert as_list(so.embedding_bag(tf.Variable([[1.0], [3.0]]), [[0, 1]])) == [[2]]
    assert not dispatched


@pytest.mark.parametrize("name", CASES)
def test_both_routes_give_the_same_bits(name, dispatched):
    direct = CASES[name](X, IDS)
    assert not dispatched
    with tf.GradientTape():
        assert as_list(CASES[name](X, IDS)) == as_list(direct)
    assert dispatched


def test_a_tape_records_the_call(dispatched):
    data = tf.Variable([1.0, 2.0])
    with tf.GradientTape() as tape:
        result = so.sparse.segment_sum(data, [1, 1], [0, 0])
    assert as_list(tape.gradient(result, data)) == [0, 2]
    assert dispatched == ["Segops>ResourceSparseSegmentReduce"]


def test_a_device_scope_places_the_call(dispatched):
    with tf.device("CPU:0"):
        assert add_up().device.endswith("CPU:0")
    assert not dispatched
    with tf.device("CPU:1"):
        assert add_up().device.endswith("CPU:1")


def test_a_variable_on_another_device_is_read_there():
    with tf.device("CPU:1"):
        table = tf.Variable([[1.0], [3.0]])
    assert as_list(so.embedding_bag(table, [[1]])) == [[3]]


def test_check_numerics_sees_the_call():
    tf.debugging.enable_check_numerics()
    try:
        with pytest.raises(tf.errors.InvalidArgumentError, match="Segops>UnsortedSegmentReduce"):
            add_up([3e38, 0.0, 3e38])
    finally:
        tf.debugging.disable_check_numerics()


def test_an_asynchronous_call_waits_for_earlier_updates(dispatched):
    table = tf.Variable(tf.zeros([1_000_000, 1]))
    ones, ids = tf.ones_like(table), tf.constant([[999_999]])
    tf.config.experimental.set_synchronous_execution(False)
    try:
        for _ in range(10):
            table.assign_add(ones, read_value=False)
        assert as_list(so.embedding_bag(table, ids)) == [[10]]
    finally:
        tf.config.experimental.set_synchronous_execution(True)
    assert dispatched


def test_both_routes_flush_denormals():
    direct = add_up(np.float32([1e-40] * 3))
    with tf.GradientTape():
        assert as_list(add_up(np.float32([1e-40] * 3))) == as_list(direct)


def test_an_error_names_the_value_and_the_op():
    message = r"segment_ids\[2\] = 7 .*Op:Segops>UnsortedSegmentReduce\] name: mine"
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        add_up(ids=[0, 1, 7], name="mine")


def test_a_type_that_the_op_lacks_gets_tensorflows_error():
    with pytest.raises(tf.errors.InvalidArgumentError, match="bool is not in the list of allowed"):
        add_up([True, False, True])


def test_a_result_is_an_ordinary_tensor():
    variable = tf.Variable(result := add_up())
    variable.assign_add([1.0, 1.0])
    assert as_list(result) == [2, 5]
    assert as_list(tf.function(lambda x: x + result)(result)) == [4, 10]


def test_the_package_works_without_the_module():
    code = """
import sys
sys.modules["tf_segops._eager"] = None
import tf_segops as so
print(so.embedding_bag([[1.0], [3.0]], [[0, 1]]).numpy())
so.embedding_bag([[1.0]], [[1]])
"""
    result = run_python(code)
    assert result.stdout == "[[2.]]\n"
    assert "ids[0,0] = 1 is not in [0, 1)" in result.stderr
