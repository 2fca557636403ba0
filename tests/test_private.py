"""What tf_segops._private relies on.

The tests of variables, transformations, optimizers and accelerate() cover the rest.
"""

import re
from pathlib import Path

import keras
import pytest
import tensorflow as tf

import tf_segops as so
from tests.helpers import as_list, gradient, traced
from tf_segops import _private


def test_no_other_module_uses_private_api():
    users = [
        path.relative_to(Path(so.__file__).parent).parts[0]
        for path in Path(so.__file__).parent.rglob("*.py")
        if re.search(r"tensorflow\.python|keras\.src", path.read_text())
    ]
    assert set(users) == {"_private.py", "_runtime", "_keras"}


def test_eager_calls_skip_the_generated_wrapper():
    call = _private.bind_op("Segops>SortedSegmentReduce", None, {"combiner": "max"})
    assert as_list(call(tf.constant([1, 2]), tf.constant([0, 0]))) == [2]
    with pytest.raises(tf.errors.InvalidArgumentError):
        call(tf.constant([1, 2]), tf.constant([1, 0]))


def test_attributes_left_out_read_as_their_defaults():
    class Recorded:
        type = "Segops>EmbeddingBag"
        attrs = ("layout", b"padded")

    names = ("layout", "combiner", "padding_id", "drop_negative_ids")
    assert [_private.get_attr(Recorded(), name) for name in names] == ["padded", "sum", (), False]


def test_constant_weights_get_no_gradient_op():
    def operations(step):
        return {op.type for op in tf.function(step).get_concrete_function().graph.get_operations()}

    table = tf.Variable([[1.0]])
    types = operations(lambda: gradient(lambda t: so.embedding_bag(t, [[0]], [[2.0]]), table))
    assert "Segops>ResourceEmbeddingBag" in types
    assert "Segops>EntryDots" not in types


def test_may_be_differentiated():
    x = tf.constant(1.0)
    assert not _private.may_be_differentiated(x)
    assert traced(lambda: _private.may_be_differentiated(x))
    with tf.GradientTape():
        assert _private.may_be_differentiated(x)
    with tf.autodiff.ForwardAccumulator(x, x):
        assert not _private.may_be_differentiated(x)


def test_recomputed_functions_see_their_variables():
    table = tf.Variable([[1.0], [2.0]])
    recomputed = tf.recompute_grad(
        lambda weights: so.embedding_bag(table, [[1]], weights, combiner="sum")
    )
    assert as_list(gradient(lambda _: recomputed(tf.constant([[3.0]])), table)) == [[0], [3]]


def test_lookups_of_one_variable_are_not_chained():
    table = tf.Variable([[1.0]])
    _, second = traced(lambda: [so.embedding_bag(table, [[0]]) for _ in range(2)])
    assert not second.op.control_inputs


def test_keras_variable_outside_mixed_precision():
    variable = keras.Variable([1.0])
    value, dtype = _private.unwrap_keras(variable)
    assert value is variable.value
    assert dtype is None


def test_eager_sparse_tensor_is_a_whole_sparse_tensor():
    parts = tf.constant([[0, 1]], tf.int64), tf.constant([2.0]), tf.constant([3, 4], tf.int64)
    ours, stock = _private.eager_sparse_tensor(*parts), tf.SparseTensor(*parts)
    assert vars(ours).keys() == vars(stock).keys()
    assert ours.shape == [3, 4]
    assert as_list(tf.sparse.to_dense(ours)) == as_list(tf.sparse.to_dense(stock))


def test_knows_a_function_traced_for_xla():
    def report():
        return tf.constant(_private.is_tracing_for_xla())

    assert [bool(tf.function(report, jit_compile=xla)()) for xla in (False, True)] == [False, True]


def test_slots_come_in_the_order_of_the_update_rule():
    variables, optimizer = (
        [keras.Variable([1.0]) for _ in range(2)],
        so.optimizers.LazyAdam(amsgrad=True),
    )
    optimizer.build(variables)
    names = [slot.name for slot in optimizer.slots_of(variables[1])]
    for name, kind in zip(names, ["momentum", "velocity", "velocity_hat"], strict=True):
        assert name.endswith(f"{variables[1].name}_{kind}:0")


def test_autograph_leaves_our_functions_alone():
    assert tf.autograph.experimental.do_not_convert(len).autograph_info__ is None
    assert so.math.segment_sum.autograph_info__ is None
