"""Each rule against its formula in NumPy, on the rows that a step touches."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tf_segops as so
from tests.helpers import rngs

ROWS, RATE = 30, 0.125


def row_wise_adagrad(value, grad, slots, step):
    slots[0] += np.mean(grad**2, tuple(range(1, grad.ndim)), keepdims=True)
    return value - RATE * grad / np.sqrt(slots[0] + 1e-7)


def ftrl(power):
    def rule(value, grad, slots, step):
        before = slots[0] ** power
        slots[0] += grad**2
        slots[1] += grad + 2 * 0.25 * value - (slots[0] ** power - before) / RATE * value
        quadratic = (slots[0] ** power + 0.5) / RATE + 2 * 0.125
        return (np.clip(slots[1], -0.75, 0.75) - slots[1]) / quadratic

    options = {
        "learning_rate_power": -power,
        "l1_regularization_strength": 0.75,
        "l2_regularization_strength": 0.125,
        "l2_shrinkage_regularization_strength": 0.25,
        "beta": 0.5,
    }
    return lambda: so.optimizers.Ftrl(RATE, **options), rule, [0.1, 0]


def adam_w(amsgrad):
    def rule(value, grad, slots, step):
        slots[0] += (grad - slots[0]) * 0.25
        slots[1] += (grad**2 - slots[1]) * 0.5
        slots[2] = np.maximum(slots[1], slots[2]) if amsgrad else slots[1]
        size = RATE * np.sqrt(1 - 0.5**step) / (1 - 0.75**step)
        return value * (1 - RATE * 0.5) - size * slots[0] / (np.sqrt(slots[2]) + 1e-3)

    return lambda: so.optimizers.LazyAdamW(RATE, 0.5, 0.75, 0.5, 1e-3, amsgrad), rule, [0, 0, 0]


RULES = {
    "row_wise_adagrad": (lambda: so.optimizers.RowWiseAdagrad(RATE), row_wise_adagrad, [0.1]),
    "ftrl": ftrl(0.5),
    "ftrl_with_power": ftrl(0.25),
    "adam_w": adam_w(False),
    "amsgrad_w": adam_w(True),
}
each_rule = pytest.mark.parametrize("name", RULES)


def batches(rng, row, count=4):
    return [(rng.zipf(1.5, 12) % ROWS, rng.integers(-8, 8, (12, *row)) / 4) for _ in range(count)]


def expected(name, start, steps):
    _, rule, initial = RULES[name]
    table, slots = np.float64(start).copy(), [np.full(start.shape, float(x)) for x in initial]
    for step, (rows, values) in enumerate(steps, 1):
        grad, rows = np.zeros_like(table), np.asarray(rows)
        np.add.at(grad, rows, values)
        rows = np.unique(rows)
        own = [slot[rows] for slot in slots]
        table[rows] = rule(table[rows], grad[rows], own, step)
        for slot, updated in zip(slots, own, strict=True):
            slot[rows] = updated
    return table


def apply(optimizer, table, rows, values):
    optimizer.apply([tf.IndexedSlices(tf.cast(values, table.dtype), tf.identity(rows))], [table])


@each_rule
@settings(max_examples=15)
@given(rngs, st.sampled_from([(), (1,), (7,), (16,), (100,), (2, 3)]))
def test_a_step_follows_the_formula(name, rng, row):
    start, steps = rng.normal(size=(ROWS, *row)), batches(rng, row)
    table, optimizer = keras.Variable(start, dtype="float64"), RULES[name][0]()
    for batch in steps:
        apply(optimizer, table, *batch)
    np.testing.assert_allclose(table.numpy(), expected(name, start, steps), 1e-6, 1e-7)


@each_rule
@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float32", 1e-5), ("float16", 8e-3), ("bfloat16", 6e-2)]
)
def test_a_step_on_a_lookups_gradient(name, jit_compile, dtype, tolerance):
    rng = np.random.default_rng(0)
    start, steps = rng.integers(-8, 8, (ROWS, 20)) / 8, batches(rng, (20,))
    table, optimizer = keras.Variable(start, dtype=dtype), RULES[name][0]()

    @tf.function(jit_compile=jit_compile)
    def step(rows, values):
        with tf.GradientTape() as tape:
            bags = so.embedding_bag(table, rows[:, None], combiner="sum")
        optimizer.apply([tape.gradient(bags, table.value, tf.cast(values, dtype))], [table])

    for batch in steps:
        step(*map(tf.constant, batch))
    got = table.numpy().astype(float)
    np.testing.assert_allclose(got, expected(name, start, steps), tolerance, tolerance)


@each_rule
@pytest.mark.parametrize("built", [False, True])
def test_a_checkpoint_resumes_training(name, built, tmp_path):
    rng = np.random.default_rng(0)
    start, steps = rng.normal(size=(ROWS, 5)), batches(rng, (5,))
    first, second = (
        tf.train.Checkpoint(table=tf.Variable(np.float32(start)), optimizer=RULES[name][0]())
        for _ in range(2)
    )
    for batch in steps[:2]:
        apply(first.optimizer, first.table, *batch)
    if built:
        second.optimizer.build([second.table])
    second.restore(first.save(tmp_path / "checkpoint"))
    for batch in steps[2:]:
        apply(second.optimizer, second.table, *batch)
    np.testing.assert_allclose(second.table, expected(name, start, steps), 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("ours", "stock"),
    [
        (so.optimizers.RowWiseAdagrad, keras.optimizers.Adagrad),
        (so.optimizers.Ftrl, keras.optimizers.Ftrl),
        (so.optimizers.LazyAdamW, keras.optimizers.AdamW),
    ],
)
@pytest.mark.parametrize("built", [False, True])
def test_a_dense_gradient_gets_the_rule_of_keras(ours, stock, built):
    def train(optimizer):
        rng = np.random.default_rng(0)
        kernel = keras.Variable(rng.normal(size=(4, 3)), dtype="float32")
        if built:
            optimizer.build([kernel])
        for _ in range(3):
            optimizer.apply([tf.constant(rng.normal(size=(4, 3)), tf.float32)], [kernel])
        return kernel.numpy()

    got, want = (train(kind(0.1, weight_decay=0.25)) for kind in (ours, stock))
    np.testing.assert_allclose(got, want, 1e-6)


def test_an_excluded_table_does_not_decay():
    tables = [keras.Variable(tf.ones([2, 1]), name=name) for name in ("plain", "spared")]
    optimizer = so.optimizers.LazyAdamW(0.5, weight_decay=1.0)
    optimizer.exclude_from_weight_decay(var_names=["spared"])
    optimizer.apply([tf.IndexedSlices(tf.zeros([1, 1]), tf.constant([1]))] * 2, tables)
    assert [table.numpy().tolist() for table in tables] == [[[1], [0.5]], [[1], [1]]]


def test_an_unknown_rule_is_refused():
    table = tf.Variable([1.0])
    with pytest.raises(tf.errors.InvalidArgumentError, match="rule = 'lion' is none of sgd"):
        so._runtime.ops.update_rows(rule="lion")([table.handle], [0], [1.0], 1.0, [], [], [])
