"""A compiled function that fails leaves its variables as they were."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_segops as so
from tests.helpers import raises_invalid

GOOD, BAD = tf.constant([1, 2] * 250), tf.constant([1, 64] * 250)
MIX = np.float32(np.eye(16) * 0.1)


def spread(state, rows):
    return tf.tanh(so.segment_reduce(tf.tanh(state @ MIX) @ MIX, rows * 0, 64, indices=rows))


def twice(state, other, rows):
    state.assign(state * 2)
    state.assign(spread(state, rows))


def beside(state, other, rows):
    other.assign(tf.tanh(other @ MIX) @ MIX)
    return spread(state, rows)


def after_a_loop(state, other, rows):
    body = lambda x: [spread(x, rows)]  # noqa: E731
    state.assign(tf.while_loop(lambda _: True, body, [state + 0], maximum_iterations=3)[0])


def in_a_loop(state, other, rows):
    for _ in tf.range(3):
        state.assign(spread(state, rows))


def in_a_branch(state, other, rows):
    if rows[0] > 0:
        state.assign(spread(state, rows))


TRACED = tf.function(spread).get_concrete_function(tf.zeros([64, 16]), GOOD)
STEPS = {
    "assign": lambda state, other, rows: state.assign(spread(state, rows)),
    "assign_add": lambda state, other, rows: state.assign_add(spread(state, rows) @ MIX),
    "as the table": lambda state, other, rows: state.assign(
        so.segment_reduce(state, rows * 0, 64, indices=rows) @ MIX
    ),
    "slice": lambda state, other, rows: state[:].assign(spread(state, rows)),
    "traced before": lambda state, other, rows: state.assign(TRACED(state + 0, rows)),
    "inner": lambda state, other, rows: state.assign(tf.function(spread)(state + 0, rows)),
    **{step.__name__: step for step in (twice, beside, after_a_loop, in_a_loop, in_a_branch)},
}


@pytest.mark.parametrize("route", ["call", "concrete", "from a function"])
@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_a_bad_id_leaves_no_scratch_in_a_variable(step, route):
    def start():
        return [tf.Variable(np.full([64, 16], 5, np.float32)) for _ in range(2)]

    variables, want = start(), start()
    run = compiled = tf.function(lambda rows: step(*variables, rows), jit_compile=True)
    if route == "concrete":
        run = compiled.get_concrete_function(GOOD)
    elif route == "from a function":
        run = tf.function(lambda rows: compiled(rows))
    for variable in variables:
        variable.assign(variable + 0)  # XLA works in place only on memory that nothing shares.
    with raises_invalid("= 64 is not in [0, 64)"):
        run(BAD)
    np.testing.assert_array_equal(variables, want)
    run(GOOD), tf.function(lambda: step(*want, GOOD))()
    np.testing.assert_allclose(variables, want, rtol=1e-5)


def model_with_dense_layers_first(optimizer):
    ids, features = keras.Input([2], dtype="int64"), keras.Input([64])
    hidden = keras.layers.Dense(64, "relu")(keras.layers.Dense(64, "relu")(features))
    bags = so.layers.EmbeddingBag(6007, 64)(ids, keras.layers.Dense(2)(hidden))
    model = keras.Model([ids, features], keras.layers.Dense(1)(keras.layers.Dense(64)(bags)))
    model.compile(optimizer, "mse", jit_compile=True)
    return model, ((tf.constant([[1, 2]] * 32, tf.int64), tf.ones([32, 64])), tf.ones([32, 1]))


@pytest.mark.parametrize("optimizer", [so.optimizers.LazyAdam, keras.optimizers.Adam])
def test_a_bad_batch_leaves_a_keras_model_unchanged(optimizer):
    model, ((ids, features), labels) = model_with_dense_layers_first(optimizer())
    model.train_on_batch((ids, features), labels)
    variables = model.variables + model.optimizer.variables
    before = [variable.numpy() for variable in variables]
    with raises_invalid("ids[0,1] = 8000 is not in [0, 6007)"):
        model.train_on_batch((ids * 4000, features), labels)
    for variable, value in zip(variables, before, strict=True):
        np.testing.assert_array_equal(variable, value)


@pytest.mark.parametrize("scales_loss", [False, True])
def test_a_compiled_step_never_copies_its_table(scales_loss):
    optimizer = so.optimizers.LazyAdam()
    model, batch = model_with_dense_layers_first(
        so.optimizers.LossScaleOptimizer(optimizer) if scales_loss else optimizer
    )
    model.optimizer.build(model.trainable_weights)
    step = tf.function(model.train_step, jit_compile=True)
    lines = step.experimental_get_compiler_ir(batch)("optimized_hlo").splitlines()
    makers = [line for line in lines if " = f32[6007,64]" in line]
    assert makers
    assert not [line for line in makers if " copy(" in line or " fusion(" in line]


def test_an_update_waits_for_a_lookup_that_is_not_in_the_loss():
    table, optimizer = tf.Variable(tf.ones([64, 16]) + 0), so.optimizers.SGD(1.0)
    optimizer.build([table])

    @tf.function(jit_compile=True)
    def step(rows):
        with tf.GradientTape() as tape:
            loss = so.embedding_bag(table, [[1]])
        watched = so.embedding_bag(table, rows[None, :2])
        optimizer.apply([tape.gradient(loss, table)])
        return watched

    lines = step.experimental_get_compiler_ir(GOOD)("optimized_hlo").splitlines()
    assert not [line for line in lines if " = f32[64,16]" in line and " copy(" in line]
    with raises_invalid("ids[0,1] = 64 is not in [0, 64)"):
        step(BAD)
    assert [step(GOOD).numpy()[0, 0] for _ in range(2)] == [1, 0.5]


def test_a_function_without_our_ops_is_compiled_as_it_was():
    variable = tf.Variable(1.0)
    function = tf.function(lambda: variable.assign_add(1), jit_compile=True)
    assert "Segops" not in str(function.get_concrete_function().graph.as_graph_def())


def test_an_output_whose_bytes_cannot_be_counted_is_refused():
    absurd = tf.function(
        lambda x: so.math.unsorted_segment_sum(x, [0], 2**63 - 1), jit_compile=True
    )
    with pytest.raises(tf.errors.ResourceExhaustedError, match="cannot allocate an output"):
        absurd(tf.ones([1]))
