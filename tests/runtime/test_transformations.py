"""Every op under TensorFlow's loops, vectorisation and saving."""

import numpy as np
import pytest
import tensorflow as tf

import tf_segops as so
from tests.cases import CASES, IDS, X, assert_same, with_gradient
from tests.helpers import as_list, raises_invalid, run_python, with_unknown_shapes

XS = tf.stack([X, X[::-1], X * 0.9])
ALL_IDS = tf.stack([IDS, tf.zeros_like(IDS), 3 - IDS])


def vectorized(function, elements):
    return tf.vectorized_map(function, elements, fallback_to_while_loop=False)


def looped(function, *elements):
    results = map(function, *elements)
    return tf.nest.map_structure(lambda *each: tf.stack(each), *results)


@pytest.mark.parametrize("name", CASES)
def test_vectorized_over_data(name):
    both = with_gradient(CASES[name])
    assert_same(vectorized(lambda x: both(x, IDS), XS), looped(lambda x: both(x, IDS), XS))


@pytest.mark.parametrize("name", CASES)
def test_vectorized_over_data_and_ids(name):
    # A sharded table's gradient has another size for each example, which nothing can stack.
    function = CASES[name] if name == "sharded_bag" else with_gradient(CASES[name])
    got = vectorized(lambda pair: function(*pair), (XS, ALL_IDS))
    assert_same(got, looped(function, XS, ALL_IDS))


@pytest.mark.parametrize("name", ["padded_bag", "ragged_bag", "gather_rows", "collection"])
def test_vectorized_over_ids_of_a_variable(name):
    both, table = with_gradient(CASES[name]), tf.Variable(X)
    got = vectorized(lambda ids: both(table, ids), ALL_IDS)
    assert_same(got, looped(lambda ids: both(table, ids), ALL_IDS))


def test_vectorized_join():
    words, ids = (
        tf.constant([["a", "b", "c"], ["d", "e", "f"]]),
        tf.constant([[0, 1, 0], [1, 1, 0]]),
    )
    join = so.strings.unsorted_segment_join
    assert as_list(vectorized(lambda w: join(w, ids[0], 2), words)) == [
        [b"ac", b"b"],
        [b"df", b"e"],
    ]
    assert as_list(vectorized(lambda p: join(*p, 2), (words, ids))) == [
        [b"ac", b"b"],
        [b"f", b"de"],
    ]


def test_a_vectorized_bad_id_does_not_reach_the_next_example():
    with raises_invalid("segment_ids[0] = 3 is not in [0, 3)"):
        vectorized(lambda pair: so.math.unsorted_segment_sum(*pair, 3), (XS, ALL_IDS))


@pytest.mark.parametrize("name", CASES)
def test_jacobian(name):
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(X)
        result = tf.reshape(CASES[name](X, IDS), [-1])
    rows = [tape.gradient(result, X, unit) for unit in tf.eye(result.shape[0])]
    assert_same(tape.jacobian(result, X), tf.stack([tf.convert_to_tensor(row) for row in rows]))


@pytest.mark.parametrize("name", CASES)
def test_while_loop_and_unknown_ranks(name):
    def step(x, ids):
        return x + 0.01 * tf.reduce_sum(tf.clip_by_value(CASES[name](x, ids), -9, 9))

    def loop(x, ids):
        return tf.while_loop(lambda i, x: i < 2, lambda i, x: (i + 1, step(x, ids)), (0, x))[1]

    want = with_gradient(lambda x, ids: step(step(x, ids), ids))(X, IDS)
    assert_same(with_unknown_shapes(with_gradient(loop), X, IDS), want)


def test_a_saved_model_trains_in_a_new_process_that_asks_for_determinism(tmp_path):
    module = tf.Module()
    module.table = tf.Variable(X)
    module.run = tf.function(
        lambda ids: {name: case(module.table, ids) for name, case in CASES.items()},
        input_signature=[tf.TensorSpec([6], tf.int64)],
        autograph=False,
    )
    tf.saved_model.save(module, str(tmp_path))
    result = run_python(f"""
import tensorflow as tf, tf_segops
tf.config.experimental.enable_op_determinism()
loaded = tf.saved_model.load({str(tmp_path)!r})
with tf.GradientTape() as tape:
    results = loaded.run(tf.constant({as_list(IDS)}, tf.int64)).values()
    loss = sum(tf.reduce_sum(tf.sin(tf.clip_by_value(r, -9, 9))) for r in results)
tf_segops.optimizers.SGD(1.0).apply([tape.gradient(loss, loaded.table)], [loaded.table])
print(*loaded.table.numpy().ravel())
""")
    assert result.returncode == 0, result.stderr
    want = X - sum(with_gradient(case)(X, IDS)[1] for case in CASES.values())
    np.testing.assert_allclose(np.float32(result.stdout.split()), np.ravel(want), atol=1e-4)
