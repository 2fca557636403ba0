"""A collection's one op forward and one op for gradient and update, against stock ops."""

import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tf_segops as so
from tests.helpers import as_list, ops_that_run, raises_invalid, rngs

MODES = {
    "eager": lambda step: step,
    "graph": tf.function,
    "xla": tf.function(jit_compile=True),
}
each_mode = pytest.mark.parametrize("mode", MODES)


def pooled_in_stock_ops(table, ids, kept, weights, combiner):
    factors = np.float64(kept) * (1 if weights is None else weights)
    rows = tf.gather(table, ids * kept) * factors[..., None]
    if combiner == "max":
        largest = tf.reduce_max(tf.where(kept[..., None], rows, -1e9), 1)
        return largest * kept.any(1, keepdims=True)
    divisors = {"sum": np.ones(1), "mean": factors.sum(1), "sqrtn": (factors**2).sum(1) ** 0.5}
    return tf.math.divide_no_nan(tf.reduce_sum(rows, 1), divisors[combiner][:, None])


def in_layout(layout, values, kept, fill):
    if layout == "padded":
        return tf.constant(np.where(kept, values, fill).astype(values.dtype))
    if layout == "single":
        return tf.constant(np.where(kept, values, fill).astype(values.dtype)[:, 0])
    ragged = tf.ragged.boolean_mask(values, kept).with_row_splits_dtype(tf.int32)
    return ragged if layout == "ragged" else ragged.to_sparse()


class Problem:
    def __init__(self, rng, batch, concatenate):
        sizes = {name: (rng.choice([3, 50, 900]), rng.choice([1, 7, 16, 40])) for name in "abc"}
        self.start = {name: rng.normal(size=size) for name, size in sizes.items()}
        self.features, self.combiners, self.plain, self.ids, self.weights = {}, {}, {}, {}, {}
        for name in rng.permutation(list("uvwxyz"))[: rng.integers(1, 7)].tolist():
            table = self.features[name] = str(rng.choice(list(sizes)))
            layout = rng.choice(["single", "padded", "ragged", "sparse"])
            shape = (batch, 1 if layout == "single" else rng.choice([1, 4]))
            ids = (rng.zipf(1.3, shape) % sizes[table][0]).astype(rng.choice(["int32", "int64"]))
            kept = rng.random(shape) < rng.choice([0.6, 1])
            weights = rng.uniform(0.5, 2, shape) if rng.random() < 0.3 else None
            self.combiners[name] = str(rng.choice(["sum", "mean", "mean", "sqrtn", "max"]))
            self.plain[name] = ids, kept, weights, self.combiners[name]
            self.ids[name] = in_layout(layout, ids, kept, -1)
            if weights is not None:
                self.weights[name] = in_layout(layout, weights, kept, 0)
        tables = {
            name: so.layers.TableConfig(*size, initializer=self.start[name])
            for name, size in sizes.items()
        }
        self.layer = so.layers.EmbeddingBagCollection(
            tables,
            self.features,
            self.combiners,
            concatenate=concatenate,
            padding_id=-1,
            dtype="float64",
        )
        self.layer.build()

    def ours(self):
        result = self.layer(self.ids, self.weights)
        return result if tf.is_tensor(result) else tf.concat([result[n] for n in self.features], 1)

    def stock(self, tables):
        parts = [pooled_in_stock_ops(tables[t], *self.plain[n]) for n, t in self.features.items()]
        return tf.concat(parts, 1)


def adagrad_step(forward, optimizer, variables, change=lambda grad: grad):
    with tf.GradientTape() as tape:
        result = forward()
        loss = tf.reduce_sum(tf.sin(result))
    optimizer.apply([change(grad) for grad in tape.gradient(loss, variables)], variables)
    return result


def check_steps(problem, wrap, **options):
    used = sorted(set(problem.features.values()))
    tables = {name: keras.Variable(problem.start[name], dtype="float64") for name in used}
    variables = [problem.layer.embeddings[name] for name in used]
    ours, stock = (kind.Adagrad(0.25, **options) for kind in (so.optimizers, keras.optimizers))
    step = wrap(lambda: adagrad_step(problem.ours, ours, variables))
    for _ in range(2):
        want = adagrad_step(
            lambda: problem.stock(tables), stock, [*tables.values()], tf.convert_to_tensor
        )
        np.testing.assert_allclose(step(), want, 1e-7, 1e-9)
    for got, want in zip(variables, tables.values(), strict=True):
        np.testing.assert_allclose(got.numpy(), want.numpy(), 1e-7, 1e-9)


@each_mode
@settings(max_examples=12)
@given(rngs, st.sampled_from([1, 9, 700]), st.booleans())
def test_steps_equal_those_in_stock_ops(mode, rng, batch, concatenate):
    check_steps(Problem(rng, batch, concatenate), MODES[mode])


@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize("options", [{"global_clipnorm": 0.5}, {"loss_scale_factor": 4.0}], ids=str)
def test_clipped_and_scaled_steps(mode, options):
    check_steps(Problem(np.random.default_rng(1), 50, True), MODES[mode], **options)


@pytest.mark.parametrize("seed", range(3))
def test_a_batch_large_enough_to_sort(seed):
    check_steps(Problem(np.random.default_rng(seed), 40_000, True), tf.function)


def many(count=5, **options):
    tables = {f"t{i}": (10, 4) for i in range(count)}
    layer = so.layers.EmbeddingBagCollection(tables, embeddings_initializer="ones", **options)
    layer.build()
    return layer, {name: tf.constant([7, 2, 7]) for name in tables}


@pytest.mark.parametrize("concatenate", [False, True])
def test_a_step_is_two_ops(concatenate):
    (layer, ids), optimizer = many(concatenate=concatenate), so.optimizers.RowWiseAdagrad()

    def step(ids):
        with tf.GradientTape() as tape:
            loss = tf.add_n([tf.reduce_sum(tf.sin(x)) for x in tf.nest.flatten(layer(ids))])
        optimizer.apply(tape.gradient(loss, layer.weights), layer.weights)

    counts = ops_that_run(tf.function(step).get_concrete_function(ids))
    assert {name: count for name, count in counts.items() if name.startswith("Segops>")} == {
        "Segops>ResourceEmbeddingBagCollection": 1,
        "Segops>UpdateTables": 1,
    }
    assert not counts.keys() & {"ConcatV2", "Slice", "StridedSlice", "ExpandDims"}


@each_mode
def test_a_gradient_that_is_read_has_sorted_unique_rows(mode):
    layer, ids = many(2, concatenate=True)

    def gradients():
        with tf.GradientTape() as tape:
            result = layer(ids) * tf.range(8.0)
        return [(grad.indices, grad.values) for grad in tape.gradient(result, layer.weights)]

    rows, values = MODES[mode](gradients)()[1]
    assert (as_list(rows), as_list(values)) == ([2, 7], [[4, 5, 6, 7], [8, 10, 12, 14]])


def test_an_eager_gradient_can_be_pickled():
    layer, ids = many(1)
    with tf.GradientTape() as tape:
        result = layer(ids)
    (grad,) = pickle.loads(pickle.dumps(tape.gradient(result, layer.weights)))
    assert (as_list(grad.indices), as_list(grad.values)) == ([2, 7], [[1] * 4, [2] * 4])


@each_mode
def test_a_bad_id_in_any_table_changes_none(mode):
    (layer, ids), optimizer = many(concatenate=True), so.optimizers.Adagrad()
    ids["t3"] = tf.constant([7, 10, 7])
    step = MODES[mode](lambda ids: adagrad_step(lambda: layer(ids), optimizer, layer.weights))
    with raises_invalid("feature 't3': ids[1] = 10 is not in [0, 10)"):
        step(ids)
    grads = [tf.IndexedSlices(tf.ones([3, 4]), rows) for rows in ids.values()]
    with raises_invalid("t3: indices[1] = 10 is not in [0, 10)"):
        MODES[mode](lambda grads: optimizer.apply(grads, layer.weights))(grads)
    assert all((table.numpy() == 1).all() for table in layer.weights)


def test_trained_weights_use_the_rows_that_their_feature_read():
    layer = so.layers.EmbeddingBagCollection(
        {"t": so.layers.TableConfig(3, 1, initializer=[[1.0], [2.0], [4.0]])},
        {"a": "t", "b": "t"},
        "sum",
        concatenate=True,
    )
    for wrap in (lambda call: call, tf.function):
        weights = {"a": tf.Variable([[1.0]]), "b": tf.Variable([[1.0]])}
        layer.build()
        layer.embeddings["t"].assign([[1.0], [2.0], [4.0]])
        with tf.GradientTape() as tape:
            result = wrap(layer.call)({"a": tf.constant([[2]]), "b": tf.constant([[1]])}, weights)
        layer.embeddings["t"].assign(tf.zeros([3, 1]))
        grads = tape.gradient(result, weights)
        assert (as_list(grads["a"]), as_list(grads["b"])) == ([[4]], [[2]])


def test_features_that_cannot_be_concatenated_are_named():
    layer, ids = many(2, combiner={"t0": "sum", "t1": None}, concatenate=True)
    with raises_invalid("feature 't1': its array of bags has shape [3,1]"):
        layer({**ids, "t1": ids["t1"][:, None]})
    with pytest.raises(ValueError, match="feature 't1' gives shape"):
        layer({name: keras.Input([5], dtype="int32") for name in ids})


def test_keys_that_all_collide_are_still_merged():
    # Multiples of a Fibonacci number fall on few places of a table with Fibonacci hashing.
    rows = np.random.default_rng(0).permutation(np.arange(600) % 300) * 28657
    table = tf.Variable(tf.zeros([300 * 28657]))
    so.optimizers.Adagrad(1.0, 0.0, 0.0).apply([tf.IndexedSlices(tf.ones([600]), rows)], [table])
    assert (table.numpy()[::28657] == -1).all()
