"""After accelerate(), graphs in stock ops give stock's results without building gathered rows."""

import pickle

import numpy as np
import tensorflow as tf

from tests.helpers import run_python

NODES, EDGES = 9, 40


def pooled(reduce, x, sources, targets, factors=lambda rows: rows):
    return reduce(factors(tf.gather(x, sources)), targets, NODES)


def sorted_pool(reduce):
    return lambda x, w, s, t: reduce(tf.gather(x, s) * w[:, :1, :1], tf.sort(tf.abs(t)))


def used_twice(x, w, s, t):
    rows = tf.gather(x, s) * w[:, :, :1]
    return tf.math.unsorted_segment_sum(rows, t, NODES) + tf.reduce_sum(tf.tanh(rows))


def attention(x, w, s, t):
    logits = tf.reduce_sum(tf.gather(x, s) * tf.gather(x, tf.abs(t)), -1, keepdims=True)
    return pooled(tf.math.unsorted_segment_sum, x, s, t, lambda rows: tf.sigmoid(logits) * rows)


def masked(x, w, s, t):
    rows = tf.where(w[:, :1, :1] > 0, tf.gather(x, s), tf.zeros([]))
    return tf.math.unsorted_segment_sum(rows * tf.math.log(tf.abs(w[:, :1, :1])), t, NODES)


def in_a_loop(x, w, s, t):
    step = lambda i, x: (i + 1, tf.tanh(pooled(tf.math.unsorted_segment_sum, x, s, t)))  # noqa: E731
    return tf.while_loop(lambda i, _: i < 2, step, (0, x), (None, tf.TensorShape(None)))[1]


def padded(x, w, s, t):
    return tf.RaggedTensor.from_value_rowids(w, tf.sort(s)).to_tensor(
        x[0, 0, 0], shape=[None, 5, 2, 3]
    )


MODELS = [
    *(
        lambda x, w, s, t, fold=fold, pick=pick: pooled(
            getattr(tf.math, f"unsorted_segment_{fold}"), x, s, t, lambda rows: pick(rows, w)
        )
        for fold in ("sum", "mean", "max", "min")
        for pick in (
            lambda rows, w: rows,
            lambda rows, w: rows * w,
            lambda rows, w: w[:, :, :1] * rows,
            lambda rows, w: rows * w[:, :1],
            lambda rows, w: rows * w[0],
        )
    ),
    *(sorted_pool(getattr(tf.math, f"segment_{fold}")) for fold in ("sum", "mean", "max")),
    used_twice,
    attention,
    masked,
    in_a_loop,
    padded,
]


def run_models():
    """Results and gradients, with known and unknown shapes, and with values that are not finite."""
    rng, results = np.random.default_rng(0), []
    x, w = rng.normal(size=(NODES, 2, 3)), rng.normal(size=(EDGES, 2, 3))
    sources, targets = rng.integers(NODES, size=EDGES), rng.integers(-1, NODES - 1, EDGES)
    inputs = np.float32(x), np.float32(w), sources, targets
    spoiled = inputs[1].copy()
    spoiled[targets < 0], spoiled[3] = np.inf, 0
    for model in MODELS:

        def step(x, w, *ids, model=model):
            with tf.GradientTape() as tape:
                tape.watch([x, w])
                result = model(x, w, *ids)
                loss = tf.sin(tf.clip_by_value(result, -9, 9))
            grads = tape.gradient(loss, [x, w], unconnected_gradients="zero")
            return [result, *map(tf.convert_to_tensor, grads)]

        known = tf.function(step, autograph=False)
        specs = [tf.TensorSpec([None] * own.ndim, own.dtype) for own in inputs]
        unknown = tf.function(step, specs, autograph=False)
        for function in known, unknown:
            for weights in inputs[1], spoiled:
                results += [own.numpy() for own in function(inputs[0], weights, *inputs[2:])]
    return results


def test_results_and_gradients_are_those_of_stock(tmp_path):
    path = tmp_path / "results"
    run = run_python(f"""
import pickle, tf_segops
from tests.runtime.test_fusion import run_models
tf_segops.accelerate()
pickle.dump(run_models(), open({str(path)!r}, "wb"))
""")
    assert run.returncode == 0, run.stderr
    pairs = zip(pickle.loads(path.read_bytes()), run_models(), strict=True)
    for i, (got, want) in enumerate(pairs):
        np.testing.assert_allclose(got, want, 1e-4, 1e-4, err_msg=f"model {i // 12}", strict=True)


def test_no_row_is_built_errors_are_kept_and_saved_models_stay_stock(tmp_path):
    run = run_python(f"""
import resource, tensorflow as tf, tf_segops
tf_segops.accelerate()
module = tf.Module()
specs = tf.TensorSpec([None, 1024]), tf.TensorSpec([None, 1]), tf.TensorSpec([None], tf.int32)
@tf.function(input_signature=specs)
def step(x, w, ids):
    with tf.GradientTape() as tape:
        tape.watch([x, w])
        sums = tf.math.unsorted_segment_sum(tf.gather(x, ids) * w, ids, 2)
        loss = tf.square(sums)
    dx, dw = tape.gradient(loss, [x, w])
    return sums[0, 0], tf.convert_to_tensor(dx)[0, 0], dw[0, 0]
module.step = step
def run(edges, last=0):
    ids = tf.pad(tf.zeros([edges - 1], tf.int32), [[0, 1]], constant_values=last)
    return [float(own) for own in step(tf.ones([2, 1024]), tf.ones([edges, 1]), ids)]
run(2)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
assert run(2**17) == [2**17, 2**35, 2**28]
assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 2**17  # A quarter of the rows.
try:
    run(5, last=2)
except tf.errors.InvalidArgumentError as error:
    print("indices[4] = 2" in error.message)
tf.saved_model.save(module, {str(tmp_path)!r})
""")
    assert run.stdout == "True\n", run.stderr
    assert b"Segops" not in (tmp_path / "saved_model.pb").read_bytes()


def test_rows_of_a_reference_variable_are_read_before_it_changes():
    run = run_python("""
import tensorflow.compat.v1 as tf, tf_segops
tf.disable_v2_behavior()
tf_segops.accelerate()
table, ids = tf.Variable([1.0, 2.0]), tf.placeholder(tf.int32)
rows = tf.gather(tf.expand_dims(table, 1), ids)
with tf.control_dependencies([rows]):
    update = table.assign_add([100.0, 100.0])
with tf.control_dependencies([update]):
    sums = tf.math.unsorted_segment_sum(rows, ids, 2)
with tf.Session() as session:
    session.run(table.initializer)
    print(session.run(sums, {ids: [0, 1]}).tolist())
""")
    assert run.stdout == "[[1.0], [2.0]]\n", run.stderr
