"""A gradient that needs a table's values gets those that its lookup saw, and disturbs nothing."""

import functools
import threading
import time

import numpy as np
import pytest
import tensorflow as tf

import tf_segops as so
from tests.helpers import TABLE, assert_close, ragged
from tf_segops._lookup.collection import Feature, look_up_features

IDS, WEIGHTS = [[1, 3], [0, 1]], np.float32([[1, 2], [-3, 4]])
BAGS = ragged([[1, 3], [], [0, 1]])
LOOKUPS = {
    "weighted": lambda t, w: so.embedding_bag(t, IDS, w, padding_id=0),
    "max": lambda t, w: so.embedding_bag(t, IDS, combiner="max") * w,
    "max_norm": lambda t, w: so.embedding_bag(t, IDS, w, max_norm=6),
    "shards": lambda t, w: so.embedding_bag([t, t], np.int16(IDS) + 3, w, combiner="min"),
    "safe": lambda t, w: so.nn.safe_embedding_lookup_sparse(
        t, BAGS, BAGS.with_values(tf.reshape(w, [4]))
    ),
    "default": lambda t, w: so.nn.safe_embedding_lookup_sparse(
        t, BAGS, BAGS.with_values(tf.reshape(w, [4])), default_id=2
    ),
    "segments": lambda t, w: so.segment_reduce(t, [[0, 1], [-1, 0]], 2, indices=IDS, weights=w),
    "product": lambda t, w: so.segment_reduce(t, [[0, 1], [1, 0]], 2, "prod", indices=IDS) * w,
    "collection": lambda t, w: tf.add_n(
        look_up_features([t], [Feature("a", 0, "mean", IDS, w), Feature("b", 0, "max", IDS, None)])
    ),
}
each_lookup = pytest.mark.parametrize("lookup", LOOKUPS.values(), ids=LOOKUPS)


def spoil(table):
    table.scatter_update(tf.IndexedSlices(tf.fill([4, 2], 100.0), tf.range(4)))


def gradients(function, table, between=lambda: None, **options):
    weights = tf.constant(WEIGHTS)
    with tf.GradientTape(**options) as tape:
        tape.watch([table, weights])
        loss = tf.reduce_sum(tf.sin(function(table, weights) / 9))
    between()
    return [tf.convert_to_tensor(grad) for grad in tape.gradient(loss, [table, weights])]


def assert_all_close(got, want):
    for own, expected in zip(got, want, strict=True):
        assert_close(own, expected)


def inner_function(lookup, **options):
    return tf.function(lookup, autograph=False, **options)


def in_a_loop(lookup):
    def run(table, weights):
        body = lambda w, total: (w + 0, total + tf.reduce_sum(lookup(table, w)))  # noqa: E731
        return tf.while_loop(lambda *_: True, body, (weights, 0.0), maximum_iterations=2)[1]

    return run


def in_a_branch(lookup):
    return lambda t, w: tf.cond(w[0, 0] > 0, lambda: lookup(t, w), lambda: -lookup(t, w))


def vectorized(lookup):
    return lambda t, w: tf.vectorized_map(lambda own: lookup(t, own), tf.stack([w, 2 * w]))


@each_lookup
@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("place", [lambda f: f, inner_function, in_a_loop, in_a_branch])
def test_an_update_before_the_gradient_does_not_change_it(lookup, place, traced):
    table = tf.Variable(TABLE)
    step = lambda: gradients(place(lookup), table, lambda: spoil(table))  # noqa: E731
    got = tf.function(step, autograph=False)() if traced else step()
    assert_all_close(got, gradients(place(lookup), tf.constant(TABLE)))


@pytest.mark.parametrize("name", ["weighted", "segments", "collection"])
def test_nor_through_a_vectorized_lookup(name):
    table, function = tf.Variable(TABLE), vectorized(LOOKUPS[name])
    got = gradients(function, table, lambda: spoil(table))
    assert_all_close(got, gradients(function, tf.constant(TABLE)))


@each_lookup
def test_nor_under_xla(lookup):
    table = tf.Variable(TABLE)
    step = inner_function(lambda: gradients(lookup, table, lambda: spoil(table)), jit_compile=True)
    assert_all_close(step(), gradients(lookup, tf.constant(TABLE)))


@each_lookup
@pytest.mark.parametrize("persistent", [False, True])
def test_nor_through_a_saved_model(lookup, persistent, tmp_path):
    module = tf.Module()
    module.table = tf.Variable(TABLE)
    module.run = tf.function(lambda w: lookup(module.table, w), [tf.TensorSpec([2, 2])])
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    got = gradients(
        lambda _, w: loaded.run(w), loaded.table, lambda: spoil(loaded.table), persistent=persistent
    )
    assert_all_close(got, gradients(lookup, tf.constant(TABLE)))


def test_an_update_after_an_inner_function_waits_for_its_rows():
    table = tf.Variable(TABLE)
    inner = inner_function(LOOKUPS["weighted"])

    @tf.function
    def step():
        _, weights_grad = gradients(inner, table)
        table.assign_sub(tf.fill([4, 2], 100.0))
        return weights_grad

    _, want = gradients(inner, tf.constant(TABLE))
    for attempt in range(300):  # A race.
        table.assign(TABLE)
        time.sleep(attempt % 3 * 2e-4)
        assert_close(step(), want)


def second_order(function, table, outer):
    weights = tf.constant(WEIGHTS)
    if outer == "forward":
        with tf.autodiff.ForwardAccumulator(weights, weights + 1) as accumulator:
            with tf.GradientTape() as tape:
                tape.watch(weights)
                loss = tf.sin(function(table, weights) / 9)
            grad = tape.gradient(loss, weights)
        return [accumulator.jvp(grad)]
    with tf.GradientTape() as again:
        again.watch([table, weights])
        with tf.GradientTape() as tape:
            tape.watch(weights)
            loss = tf.sin(function(table, weights) / 9)
        size = tf.square(tape.gradient(loss, weights))
    return again.gradient(size, [table, weights])


@each_lookup
def test_a_function_under_a_persistent_tape(lookup):
    table = tf.Variable(TABLE)
    got = gradients(inner_function(lookup), table, lambda: spoil(table), persistent=True)
    assert_all_close(got, gradients(lookup, tf.constant(TABLE)))


@each_lookup
@pytest.mark.parametrize("outer", ["tape", "forward"])
@pytest.mark.parametrize("function_of", ["nothing", "the lookup", "everything"])
def test_second_derivatives_of_a_variable(lookup, outer, function_of):
    want = second_order(lookup, tf.constant(TABLE), outer)
    table = tf.Variable(TABLE)
    inner = inner_function(lookup) if function_of == "the lookup" else lookup
    run = functools.partial(second_order, inner, table, outer)
    got = inner_function(run)() if function_of == "everything" else run()
    assert_all_close(got, map(tf.convert_to_tensor, want))


def test_forward_mode_by_the_empty_value_alone():
    fill = tf.constant(1.0)
    with tf.autodiff.ForwardAccumulator(fill, fill) as accumulator:
        result = so.segment_reduce(tf.Variable(TABLE), [0], 2, indices=[1], empty_value=fill)
    assert accumulator.jvp(result).numpy().tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize("read", ["segments", "max", "snapshot"])
def test_reading_a_variable_does_not_let_stock_scatters_into_other_tensors(read):
    table = tf.Variable(tf.zeros([4, 4096]))
    update, is_done = tf.IndexedSlices(tf.ones([4, 4096]), tf.range(4)), threading.Event()
    readers = {
        "segments": lambda: so.math.segment_sum(table, [0] * 4),
        "max": lambda: so.embedding_bag(table, [[0, 1]], combiner="max"),
        "snapshot": lambda: so._runtime.library.generated.segops_snapshot(table.handle, tf.float32),
    }

    def write():
        while not is_done.is_set():
            table.scatter_add(update)

    writers = [threading.Thread(target=write) for _ in range(3)]
    for writer in writers:
        writer.start()
    try:
        for _ in range(300):  # A race.
            with tf.GradientTape():
                readers[read]()
            constant = tf.zeros([4, 4096])
            table.assign(constant)
            time.sleep(0)
            assert not constant.numpy().any()
    finally:
        is_done.set()
        for writer in writers:
            writer.join()
