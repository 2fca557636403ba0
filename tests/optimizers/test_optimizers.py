import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_segops as so
from tests.helpers import FLOATS, as_list, assert_close, ops_that_run, raises_invalid
from tests.reference import widen

ROWS = 20
PAIRS = {
    "sgd": (so.optimizers.SGD, keras.optimizers.SGD),
    "adagrad": (so.optimizers.Adagrad, keras.optimizers.Adagrad),
    "adam": (so.optimizers.LazyAdam, keras.optimizers.Adam),
}
OPTIONS = [
    {},
    {"clipnorm": 0.5},
    {"global_clipnorm": 0.5},
    {"clipvalue": 0.5},
    {"learning_rate": keras.optimizers.schedules.ExponentialDecay(0.1, 1, 0.5)},
    {"weight_decay": 0.1},
    {"loss_scale_factor": 8.0},
    {"gradient_accumulation_steps": 2},
]


def slices(values, rows):
    values = tf.convert_to_tensor(values)
    return tf.IndexedSlices(values, tf.constant(rows), tf.constant([ROWS, *values.shape[1:]]))


def train(optimizer, dense=False, wrap=lambda step: step, dtype="float32", row=(11,)):
    """Four steps on a table and a bias. The same rows occur in each, which makes Adam lazy too."""
    rng = np.random.default_rng(0)
    table = keras.Variable(rng.normal(size=(ROWS, *row)), dtype=dtype)
    bias = keras.Variable(np.ones(3), dtype=dtype)
    optimizer.build([table, bias])

    @wrap
    def step(table_grad, bias_grad):
        optimizer.apply([tf.convert_to_tensor(table_grad) if dense else table_grad, bias_grad])

    for rows in ([2, 7, 19], [19, 2, 7], [2, 2, 7, 19], [7, 19, 7, 2, 7]):
        values = tf.cast(rng.integers(-8, 8, (len(rows), *row)) / 4, dtype)
        step(slices(values, rows), tf.cast(rng.normal(size=3), dtype))
    return np.concatenate([np.ravel(table.value).astype(float), np.float64(bias.value)])


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: next(iter(options), "plain"))
@pytest.mark.parametrize("name", PAIRS)
def test_sparse_steps_equal_dense_steps_in_keras(name, options):
    ours, stock = (kind(**{"learning_rate": 0.1, **options}) for kind in PAIRS[name])
    np.testing.assert_allclose(train(ours), train(stock, dense=True), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("sgd", {"momentum": 0.9, "nesterov": True}),
        ("adagrad", {"epsilon": 0.5, "initial_accumulator_value": 2.0}),
        ("adam", {"amsgrad": True, "beta_1": 0.5, "beta_2": 0.25}),
    ],
)
@pytest.mark.parametrize("row", [(), (2, 35)])
def test_own_options_in_float64(name, options, row):
    ours, stock = (kind(0.125, **options) for kind in PAIRS[name])
    got, want = train(ours, dtype="float64", row=row), train(stock, True, dtype="float64", row=row)
    np.testing.assert_allclose(got, want, rtol=1e-10)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 4e-3), ("bfloat16", 3e-2)])
def test_half_types(dtype, tolerance):
    got = train(so.optimizers.Adagrad(0.1), dtype=dtype)
    np.testing.assert_allclose(got, train(so.optimizers.Adagrad(0.1)), tolerance, tolerance)


@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize("options", [{}, {"global_clipnorm": 0.5}], ids=["plain", "clipped"])
@pytest.mark.parametrize("name", PAIRS)
def test_in_a_function(name, options, jit_compile):
    kind = PAIRS[name][0]
    got = train(kind(0.1, **options), wrap=tf.function(jit_compile=jit_compile))
    np.testing.assert_allclose(got, train(kind(0.1, **options)), rtol=1e-5, atol=1e-6)


def test_many_skewed_rows_across_threads():
    rng = np.random.default_rng(0)
    rows, values = rng.zipf(1.2, 100_000) % 30_000, rng.normal(size=(100_000, 24))
    table, sums = tf.Variable(np.zeros((30_000, 24))), np.zeros((30_000, 24))
    so.optimizers.SGD(1.0).apply(
        [tf.IndexedSlices(tf.constant(values), tf.constant(rows))], [table]
    )
    np.subtract.at(sums, rows, values)
    np.testing.assert_allclose(table, sums, atol=1e-9)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("width", [1, 3, 8, 15, 16, 31, 33, 63, 64, 300])
def test_every_row_width_updates_its_rows_and_no_others(width, dtype):
    rng = np.random.default_rng(0)
    rows, start = rng.permutation(6000)[:5000], rng.uniform(1, 2, (6000, width))
    values = tf.cast(rng.uniform(-1, 1, (5000, width)), dtype)
    table, optimizer = tf.Variable(tf.cast(start, dtype)), so.optimizers.Adagrad(0.5, 0.25, 0)
    want, grad = widen(table), widen(values)
    optimizer.apply([tf.IndexedSlices(values, tf.constant(rows))], [table])
    squares = np.full_like(want, 0.25)
    squares[rows] += grad**2
    want[rows] -= 0.5 * grad / np.sqrt(squares[rows])
    assert_close(table, want)
    assert_close(optimizer.variables[-1], squares)


def lookup_step(ids, upstream, weights=None):
    table, optimizer = tf.Variable(tf.ones([30_000, 24])), so.optimizers.Adagrad(0.1)
    optimizer.build([table])

    def step():
        with tf.GradientTape() as tape:
            bags = so.embedding_bag(table, ids, weights, padding_id=1)
        optimizer.apply([tape.gradient(bags, table, upstream)])

    return table, step


@pytest.mark.parametrize("weighted", [False, True])
def test_in_a_graph_the_step_sums_a_lookups_gradient_itself(weighted):
    rng = np.random.default_rng(0)
    ids, upstream = rng.zipf(1.2, (5000, 9)) % 30_000, np.float32(rng.normal(size=(5000, 24)))
    weights = rng.uniform(1, 2, ids.shape) if weighted else None
    (got, step), (want, eager_step) = (lookup_step(ids, upstream, weights) for _ in range(2))
    function = tf.function(step).get_concrete_function()
    function(), eager_step()
    assert "Segops>SparseTransposedSum" not in ops_that_run(function)
    np.testing.assert_allclose(got, want, rtol=1e-6)


def test_lazy_adam_leaves_rows_without_a_gradient():
    table, optimizer = keras.Variable(tf.zeros([ROWS])), so.optimizers.LazyAdam(1.0)
    optimizer.apply([slices([1.0], [0])], [table])
    before = [variable.numpy()[0] for variable in (table, *optimizer.variables[2:])]
    optimizer.apply([slices([1.0], [1])], [table])
    assert [variable.numpy()[0] for variable in (table, *optimizer.variables[2:])] == before
    assert before[0] == pytest.approx(-1, abs=1e-4)


@pytest.mark.parametrize("bad", [-1, ROWS])
@pytest.mark.parametrize("jit_compile", [False, True])
@pytest.mark.parametrize("name", PAIRS)
def test_a_bad_index_changes_nothing(name, jit_compile, bad):
    table, optimizer = keras.Variable(tf.ones([ROWS])), PAIRS[name][0]()
    optimizer.build([table])
    before = [as_list(variable) for variable in (table, *optimizer.variables[2:])]
    with raises_invalid(f"indices[2] = {bad} is not in [0, {ROWS})"):
        tf.function(optimizer.apply, jit_compile=jit_compile)([slices([1.0] * 3, [0, 1, bad])])
    assert [as_list(variable) for variable in (table, *optimizer.variables[2:])] == before


@pytest.mark.parametrize(
    "options", [{"momentum": 0.5}, {"gradient_accumulation_steps": 2}], ids=str
)
def test_a_negative_row_is_refused_where_the_step_is_dense(options):
    with raises_invalid(f"indices[1] = -1 is not in [0, {ROWS})"):
        so.optimizers.SGD(**options).apply(
            [slices([1.0] * 2, [0, -1])], [tf.Variable([0.0] * ROWS)]
        )


@pytest.mark.parametrize(
    "options", [{}, {"global_clipnorm": 1.0}, {"loss_scale_factor": 8.0}], ids=str
)
@pytest.mark.parametrize("scales_loss", [False, True])
def test_no_step_builds_a_tensor_as_large_as_the_table(options, scales_loss):
    table, optimizer = tf.Variable(tf.zeros([ROWS])), so.optimizers.LazyAdam(**options)
    optimizer = so.optimizers.LossScaleOptimizer(optimizer) if scales_loss else optimizer
    optimizer.build([table])
    too_large_to_densify = tf.IndexedSlices(tf.ones([2]), tf.constant([3, 3]), tf.constant([2**50]))
    tf.function(optimizer.apply)([too_large_to_densify], [table])
    assert np.flatnonzero(table).tolist() == [3]


def test_loss_scaling_skips_a_step_that_is_not_finite():
    table, optimizer = (
        tf.Variable(tf.zeros([ROWS])),
        so.optimizers.LossScaleOptimizer(so.optimizers.SGD()),
    )
    optimizer.apply([slices([1.0, np.inf], [0, 1])], [table])
    assert (np.count_nonzero(table), as_list(optimizer.dynamic_scale)) == (0, 2**14)


def test_a_gradient_of_the_wrong_shape_is_refused():
    with raises_invalid("values has shape [1,3], which must match a row for each index"):
        so.optimizers.SGD().apply([slices([[1.0] * 3], [0])], [tf.Variable(tf.ones([ROWS, 2]))])


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_value_read_earlier_is_not_changed(jit_compile):
    initial = tf.ones([ROWS])
    table, optimizer = tf.Variable(initial), so.optimizers.SGD(1.0)
    optimizer.build([table])
    earlier = table.read_value()
    tf.function(optimizer.apply, jit_compile=jit_compile)([slices([1.0], [0])])
    assert (as_list(table)[0], as_list(earlier)[0], as_list(initial)[0]) == (0, 1, 1)


@pytest.mark.parametrize("name", PAIRS)
def test_a_checkpoint_resumes_training(name, tmp_path):
    def start():
        table, optimizer = tf.Variable(tf.ones([ROWS])), PAIRS[name][0](0.1)
        optimizer.build([table])
        return tf.train.Checkpoint(table=table, optimizer=optimizer)

    first, second = start(), start()
    first.optimizer.apply([slices([3.0, 1.0], [4, 5])])
    second.restore(first.save(tmp_path / "checkpoint")).assert_consumed()
    for run in first, second:
        run.optimizer.apply([slices([-1.0], [4])])
    assert as_list(first.table) == as_list(second.table) != [1] * ROWS


@pytest.mark.parametrize("wrap", [lambda step: step, tf.function], ids=["eager", "traced"])
def test_a_setting_may_be_a_variable(wrap):
    got = train(so.optimizers.LazyAdam(0.1, beta_1=tf.Variable(0.5)), wrap=wrap)
    np.testing.assert_allclose(got, train(so.optimizers.LazyAdam(0.1, beta_1=0.5)), rtol=1e-6)


def test_a_complex_variable():
    table = keras.Variable(np.zeros((ROWS, 1)), dtype="complex64")
    so.optimizers.SGD(0.5).apply([slices(np.complex64([[2j], [2]]), [1, 1])], [table])
    assert as_list(table[:2]) == [[0], [-1 - 1j]]
