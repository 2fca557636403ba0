"""What tf_segops._runtime and tf_segops._keras rely on.

The tests of variables, transformations, optimizers and accelerate() cover the rest.
"""

import re
from pathlib import Path

import keras
import pytest
import tensorflow as tf

import tf_segops as so
from tests.helpers import as_list, gradient, traced
from tf_segops._keras.variables import unwrap_keras
from tf_segops._runtime.binding import bind_op
from tf_segops._runtime.sparse_tensors import eager_sparse_tensor
from tf_segops._runtime.tapes import may_be_differentiated
from tf_segops._runtime.tracing import is_tracing_for_xla


@pytest.mark.parametrize(
    ("pattern", "folder"),
    [(r"tensorflow\.python", "_runtime"), (r"keras\.src|\nimport keras", "_keras")],
)
def test_one_folder_has_each_dependency(pattern, folder):
    users = [
        path.relative_to(Path(so.__file__).parent).parts[0]
        for path in Path(so.__file__).parent.rglob("*.py")
        if re.search(pattern, path.read_text())
    ]
    assert set(users) == {folder}


def test_eager_calls_skip_the_generated_wrapper():
    call = bind_op("Segops>SortedSegmentReduce", pytest.fail, {"combiner": "max"})
    assert as_list(call(tf.constant([1, 2]), tf.constant([0, 0]))) == [2]
    with pytest.raises(tf.errors.InvalidArgumentError):
        call(tf.constant([1, 2]), tf.constant([1, 0]))


def test_constant_weights_get_no_gradient_op():
    def operations(step):
        return {op.type for op in tf.function(step).get_concrete_function().graph.get_operations()}

    table = tf.Variable([[1.0]])
    types = operations(lambda: gradient(lambda t: so.embedding_bag(t, [[0]], [[2.0]]), table))
    assert "Segops>ResourceEmbeddingBag" in types
    assert "Segops>EntryDots" not in types


def test_may_be_differentiated():
    x = tf.constant(1.0)
    assert not may_be_differentiated(x)
    assert traced(lambda: may_be_differentiated(x))
    with tf.GradientTape():
        assert may_be_differentiated(x)
    with tf.autodiff.ForwardAccumulator(x, x):
        assert not may_be_differentiated(x)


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
    value, dtype = unwrap_keras(variable)
    assert value is variable.value
    assert dtype is None


def test_eager_sparse_tensor_is_a_whole_sparse_tensor():
    parts = tf.constant([[0, 1]], tf.int64), tf.constant([2.0]), tf.constant([3, 4], tf.int64)
    ours, stock = eager_sparse_tensor(*parts), tf.SparseTensor(*parts)
    assert vars(ours).keys() == vars(stock).keys()
    assert ours.shape == [3, 4]
    assert as_list(tf.sparse.to_dense(ours)) == as_list(tf.sparse.to_dense(stock))


def test_knows_a_function_traced_for_xla():
    def report():
        return tf.constant(is_tracing_for_xla())

    assert [bool(tf.function(report, jit_compile=xla)()) for xla in (False, True)] == [False, True]


def test_a_renamed_list_of_slots_changes_nothing():
    table, optimizer = keras.Variable([0.0]), so.optimizers.Adagrad(1.0, 0.0, 0.0)
    optimizer.build([table])
    del optimizer._accumulators
    optimizer.apply([tf.IndexedSlices(tf.constant([4.0]), tf.constant([0]))])
    assert as_list(table) == [-1]


def test_a_renamed_slot_is_an_error():
    class Renamed(so.optimizers.Adagrad):
        def add_optimizer_variables(self, variables, name, initializer):
            return super().add_optimizer_variables(variables, "squares", initializer)

    with pytest.raises(RuntimeError, match="made no 'accumulator'"):
        Renamed().apply([tf.IndexedSlices(tf.ones([1]), tf.constant([0]))], [keras.Variable([0.0])])


def test_a_renamed_step_is_an_error(monkeypatch):
    inner = so.optimizers.SGD()
    for base in keras.optimizers.LossScaleOptimizer.__mro__:
        for name in vars(base).keys() & {"_apply_weight_decay", "_unscale_grads"}:
            monkeypatch.delattr(base, name)
    with pytest.raises(RuntimeError, match=r"need Optimizer\._apply_weight_decay"):
        so.optimizers.LazyAdam()
    with pytest.raises(RuntimeError, match=r"need LossScaleOptimizer\._unscale_grads"):
        so.optimizers.LossScaleOptimizer(inner)
