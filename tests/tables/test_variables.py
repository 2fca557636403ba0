"""Tables that are variables: never copied, and ordered against their updates."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_segops as so
from tests.helpers import (
    TABLE,
    as_list,
    assert_close,
    check_derivatives,
    gradient,
    ragged,
    run_python,
)
from tf_segops._lookup.collection import Feature, look_up_features

BAGS = ragged([[0, 2], [3]])
WEIGHTS = BAGS.with_values([1.0, 2, 3])
READERS = {
    "sparse.segment_sum": lambda t: so.sparse.segment_sum(t, [0, 2], [0, 0], sparse_gradient=True),
    "segment_reduce": lambda t: so.segment_reduce(t, [1, 0], 2, "prod", indices=[0, 2]),
    "lookup": lambda t: so.nn.embedding_lookup_sparse(t, BAGS.to_sparse(), None),
    "weighted": lambda t: so.nn.safe_embedding_lookup_sparse(t, BAGS, WEIGHTS, default_id=1),
    "max": lambda t: so.embedding_bag(t, BAGS, combiner="max"),
    "max_norm": lambda t: so.embedding_bag(t, BAGS, max_norm=3),
    "shards": lambda t: so.embedding_bag([t, t], BAGS),
    "gather_nd": lambda t: so.gather_nd(t, [[2], [0]]),
}


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
@pytest.mark.parametrize("kind", [tf.Variable, keras.Variable])
def test_variables_act_as_tensors(kind, reader):
    variable = kind(TABLE)

    def step():
        with tf.GradientTape() as tape:  # Nothing is watched by hand.
            output = reader(variable)
        return output, tape.gradient(output, variable)

    for output, grad in (step(), tf.function(step)()):
        assert_close(output, reader(TABLE))
        assert isinstance(grad, tf.IndexedSlices)
        assert grad.shape == TABLE.shape
        assert_close(grad, tf.convert_to_tensor(gradient(reader, TABLE)))


def test_a_table_is_never_copied():
    """In its own process, where the peak of memory in use can be watched."""
    result = run_python("""
import resource, keras, tensorflow as tf
from tests.tables.test_variables import READERS, BAGS, so

def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10

def trained_weights(table):
    return so.embedding_bag(table, BAGS, BAGS.with_values(tf.convert_to_tensor(weights)))

def mixed_precision(table):
    with keras.src.backend.common.AutocastScope("bfloat16"):
        return so.embedding_bag(table, BAGS)

def run_all(variable):
    for table in (variable, keras.Variable(variable)):
        for reader in (*READERS.values(), trained_weights, mixed_precision):
            def step():
                with tf.GradientTape() as tape:
                    loss = tf.square(reader(table))
                grad, weights_grad = tape.gradient(loss, [table, weights])
                variable.scatter_sub(grad)
                return weights_grad
            for run in (step, step, tf.function(step), lambda: reader(table)):
                run()

weights = tf.Variable([1.0, 2, 3])
run_all(tf.Variable(tf.ones([4, 2])))
size = 1 << 29
variable = tf.Variable(tf.ones([size // 8, 2]))
variable.scatter_add(tf.IndexedSlices([[1.0, 1]], [0]))
before = peak()
ballast = tf.ones([size // 4])  # Brings memory in use up to the peak so far.
before = max(before, peak())
run_all(variable)
print((peak() - before) / size)
""")
    assert result.returncode == 0, result.stderr
    assert float(result.stdout) < 0.25


def test_lookups_are_ordered_against_updates():
    variable = tf.Variable(tf.zeros([1000, 64]))
    ids = tf.zeros([2000, 50], tf.int32)
    read = tf.function(lambda: so.embedding_bag(variable, ids)[-1, 0])

    @tf.function
    def alternate():
        seen = []
        for _ in range(5):
            seen.append(read())
            variable.scatter_add(tf.IndexedSlices(tf.ones([1, 64]), [0]))
        return seen

    assert as_list(alternate()) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("wrap", [lambda function: function, tf.function], ids=["eager", "traced"])
def test_gradients_use_the_values_that_the_lookup_saw(wrap):
    variable, weights = tf.Variable(TABLE), tf.Variable([[1.0]])
    with tf.GradientTape(persistent=True) as tape:
        weighted = wrap(lambda: so.embedding_bag(variable, [[1]], weights, combiner="sum"))()
        largest = wrap(lambda: so.embedding_bag(variable, [[0, 1]], combiner="max"))()
    variable.scatter_update(tf.IndexedSlices([[0.0, 0]], [1]))
    assert as_list(tape.gradient(weighted, weights)) == [[7]]
    assert as_list(tape.gradient(largest, variable)) == [[0, 0], [1, 1], [0, 0], [0, 0]]


@pytest.mark.parametrize("reader", READERS.values(), ids=READERS)
def test_forward_mode_through_a_variable(reader):
    def derivative(table):
        with tf.autodiff.ForwardAccumulator(table, tf.constant(TABLE[::-1])) as accumulator:
            output = reader(table)
        return accumulator.jvp(output)

    want = derivative(tf.constant(TABLE))
    assert_close(derivative(tf.Variable(TABLE)), want)
    variable = tf.Variable(TABLE)
    assert_close(tf.function(lambda: derivative(variable))(), want)


def test_forward_mode_through_one_shard():
    shards = [tf.Variable(TABLE[:2]), tf.Variable(TABLE[2:])]
    with tf.autodiff.ForwardAccumulator(shards[0], tf.ones([2, 2])) as accumulator:
        output = so.embedding_bag(shards, BAGS)
    assert as_list(accumulator.jvp(output)) == [[0.5, 0.5], [0, 0]]


def test_derivatives_by_the_weights_of_a_variable_table():
    table = tf.Variable(TABLE, dtype=tf.float64)
    check_derivatives(
        lambda weights: so.embedding_bag(table, [[0, 2]], weights), np.float64([[1, 2]])
    )


def test_mixed_precision_casts_the_result():
    class Bag(keras.Layer):
        def build(self):
            self.table = self.add_weight((4, 2), keras.initializers.Constant(TABLE))

        def call(self, ids):
            return so.embedding_bag(self.table, ids)

    output = Bag(dtype="mixed_bfloat16")(tf.constant([[0, 1]]))
    assert output.dtype == tf.bfloat16
    assert as_list(output) == [[2, 3]]


def test_shards_on_two_devices_and_beside_tensors():
    with tf.device("CPU:1"):
        far = tf.Variable(TABLE[2:])
    for near in (tf.Variable(TABLE[:2]), tf.constant(TABLE[:2])):
        for run in (so.embedding_bag, tf.function(so.embedding_bag)):
            assert as_list(run([near, far], BAGS)) == [[3, 4], [7, 8]]


def test_mirrored_variable():
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with strategy.scope():
        variable = tf.Variable(TABLE)

    def step():
        with tf.GradientTape() as tape:
            output = so.embedding_bag(variable, BAGS)
        return tape.gradient(output, variable).indices

    assert as_list(so.embedding_bag(variable, BAGS)) == [[3, 4], [7, 8]]
    for rows in strategy.experimental_local_results(tf.function(lambda: strategy.run(step))()):
        assert as_list(rows) == [0, 2, 3]


def test_saved_model_round_trip(tmp_path):
    module = tf.Module()
    module.table = tf.Variable(TABLE)
    module.look_up = tf.function(
        lambda ids: so.embedding_bag(module.table, ids, padding_id=1),
        [tf.TensorSpec([None, None], tf.int32)],
    )
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    assert as_list(loaded.look_up([[0, 1, 2]])) == [[3, 4]]
    assert as_list(gradient(lambda _: loaded.look_up([[0, 1, 2]]), loaded.table)) == [
        [0.5, 0.5],
        [0, 0],
        [0.5, 0.5],
        [0, 0],
    ]


WEIGHERS = {
    "bag": lambda table, w: so.embedding_bag(table, [[1]], w[None], combiner="sum"),
    "segments": lambda table, w: so.segment_reduce(table, [0], 1, indices=[1], weights=w),
    "collection": lambda table, w: look_up_features(
        [table], [Feature("a", 0, "sum", [[1]], w[None])]
    )[0],
}


@pytest.mark.parametrize("name", WEIGHERS)
@pytest.mark.parametrize("place", ["function", "updating function", "loop"])
def test_gradients_through_an_inner_graph_use_the_values_that_it_saw(name, place):
    table = tf.Variable(TABLE)

    def clear():
        table.scatter_update(tf.IndexedSlices([[0.0, 0]], [1]))

    def look_up(weights):
        result = WEIGHERS[name](table, weights)
        if place == "updating function":
            clear()
        return result

    def in_a_loop(weights):
        def body(weights, total):
            return weights + 0, total + look_up(weights)

        start = weights, tf.zeros([1, 2])
        return tf.while_loop(lambda *_: True, body, start, maximum_iterations=1)[1]

    def run():
        weights = tf.constant([1.0])
        with tf.GradientTape() as tape:
            tape.watch(weights)
            result = (in_a_loop if place == "loop" else tf.function(look_up))(weights)
        clear()
        return tape.gradient(result, weights)

    assert as_list(tf.function(run)() if place == "loop" else run()) == [7]


def test_a_variable_that_may_be_placed_on_a_gpu_without_our_kernel_is_read(monkeypatch):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: ["GPU:0"])
    with tf.Graph().as_default() as graph:
        so.embedding_bag(tf.Variable(np.complex64(TABLE)), [[0]])
    assert "Segops>EmbeddingBag" in {op.type for op in graph.get_operations()}
