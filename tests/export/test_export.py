import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_segops as so
from tests import models
from tests.cases import CASES, IDS, X, assert_same
from tests.helpers import as_list, ragged, run_python
from tf_segops._export.portable import stock_ops_only


def serving_inputs(features):
    sparse = features["sparse"]
    return {
        "padded": features["padded"],
        **{
            f"{n}_{p}": getattr(features[n], p)
            for n in ("ragged", "weights")
            for p in ("values", "row_splits")
        },
        **{
            f"sparse_{part}": getattr(sparse, part) for part in ("indices", "values", "dense_shape")
        },
    }


def test_ragged_and_sparse_inputs_are_kept(tmp_path):
    model, features = models.functional(), models.features()
    so.export(model, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    assert_same(loaded.serve(features), model(features))
    served = loaded.signatures["serving_default"](**serving_inputs(features))
    assert_same(served["output"], model(features))


def test_a_portable_model_serves_where_we_are_not_imported(tmp_path):
    model, features = models.functional(num_shards=2), models.features()
    so.export(model, tmp_path, portable=True)
    inputs = {name: (as_list(x), x.dtype.name) for name, x in serving_inputs(features).items()}
    result = run_python(f"""
import sys, tensorflow as tf
serve = tf.saved_model.load({str(tmp_path)!r}).signatures["serving_default"]
print(serve(**{{name: tf.constant(*x) for name, x in {inputs}.items()}})["output"].numpy().tolist())
assert "tf_segops" not in sys.modules
""")
    assert result.returncode == 0, result.stderr
    assert_same(np.float32(json.loads(result.stdout)), model(features))
    assert b"Segops>" not in (tmp_path / "saved_model.pb").read_bytes()


def test_a_subclassed_model_needs_a_signature(tmp_path):
    model, features = models.Recommender(), models.features()
    want = model(features)
    with pytest.raises(ValueError, match="needs an input_signature"):
        so.export(model, tmp_path)
    so.export(
        model, tmp_path, input_signature=tf.nest.map_structure(tf.type_spec_from_value, features)
    )
    loaded = tf.saved_model.load(tmp_path)
    assert_same(loaded.serve(features), want)


def test_a_sequential_model_that_guessed_its_input_needs_a_signature(tmp_path):
    model = keras.Sequential([so.layers.EmbeddingBag(4, 2)])
    model(ragged([[1], [2, 3]]))
    with pytest.raises(ValueError, match="needs an input_signature"):
        so.export(model, tmp_path)


def test_a_vocabulary_is_saved_with_a_sequential_model(tmp_path):
    words = keras.layers.TextVectorization(vocabulary=["a", "b"], ragged=True)
    model = keras.Sequential([keras.Input([], dtype="string"), words, so.layers.EmbeddingBag(4, 2)])
    so.export(model, tmp_path, portable=True)
    text = tf.constant(["a b", "", "b c"])
    served = tf.saved_model.load(tmp_path).signatures["serving_default"](input=text)
    assert_same(served["output"], model(text))


def test_a_function_already_traced_with_our_ops_is_not_passed_off_as_portable(tmp_path):
    function = tf.function(lambda x: so.gather_nd(x, [[0]])).get_concrete_function(
        tf.TensorSpec([None])
    )
    model = keras.Sequential([keras.Input([]), keras.layers.Lambda(function, output_shape=())])
    with pytest.raises(ValueError, match=r"already traced with \['Segops>GatherNd'\]"):
        so.export(model, tmp_path, portable=True)


def in_stock_ops(function, *arguments):
    with stock_ops_only():
        concrete = tf.function(function, autograph=False).get_concrete_function(*arguments)
    assert "Segops>" not in str(concrete.graph.as_graph_def())
    return concrete(*arguments)


@pytest.mark.parametrize("name", CASES)
def test_stock_ops_give_our_results(name):
    assert_same(in_stock_ops(CASES[name], X, IDS), CASES[name](X, IDS))


@pytest.mark.parametrize(
    "call",
    [
        lambda: so.strings.unsorted_segment_join(["", "a", "b", ""], [0, 0, 2, 2], 4, "--"),
        lambda: so.math.unsorted_segment_max([-np.inf, np.nan, 1.0], [0, 1, 1], 3),
        lambda: so.math.segment_mean(np.int8([100, 100, -3, -4]), [0, 0, 2, 2]),
        lambda: so.math.segment_sum(tf.ones([4096], tf.bfloat16), tf.zeros([4096], tf.int32)),
        lambda: so.embedding_bag([[np.nan], [1.0]], [[0, 1]], padding_id=0),
        lambda: so.embedding_bag([[2], [3]], ragged([[0, 1], []]), [[2, 1], []], combiner="sum"),
        lambda: so.segment_softmax([-np.inf, -np.inf, 1.0], [0, 1, 1], 2),
        lambda: so.sparse.reduce_min(tf.SparseTensor([[0, 0], [0, 1]], [-(2**31), 4], [2, 2]), 1),
    ],
)
def test_stock_ops_give_our_results_where_stock_functions_differ(call):
    np.testing.assert_array_equal(in_stock_ops(call).numpy().tolist(), call().numpy().tolist())


def test_stock_ops_raise_for_a_bad_id():
    with pytest.raises(tf.errors.InvalidArgumentError, match="is not in"):
        in_stock_ops(lambda ids: so.embedding_bag([X[:2], X[2:]], ids), tf.constant([[6]]))


def test_outputs_must_not_share_a_name(tmp_path):
    class Clashing(keras.Layer):
        def call(self, ids):
            return {"a": ids, "a_values": ids.values + 1}

    layer = Clashing()
    layer(ragged([[1]]))
    with pytest.raises(ValueError, match=r"distinct names, got \['a_values'\] twice"):
        so.export(layer, tmp_path, input_signature=tf.RaggedTensorSpec([None, None], tf.int64))


@pytest.mark.parametrize("name", CASES)
def test_stock_ops_get_no_negative_segment_id(name):
    """ONNX would add those rows to the last segment."""

    def segment_ids(x, ids):
        CASES[name](x, ids)
        ops = tf.compat.v1.get_default_graph().get_operations()
        return [op.inputs[1] for op in ops if op.type.startswith("UnsortedSegment")]

    assert all(np.min(ids) >= 0 for ids in in_stock_ops(segment_ids, X, IDS))


class Lengths(keras.Layer):
    def call(self, ids):
        return tf.cast(ids.row_lengths(), tf.float32)[:, None]

    def compute_output_spec(self, ids):
        return keras.KerasTensor((None, 1))


@pytest.mark.parametrize("portable", [False, True])
def test_a_nested_model_may_call_ragged_methods(portable, tmp_path):
    own, ids = (keras.Input([None], dtype="int64", ragged=True) for _ in range(2))
    inner = keras.Model(own, so.layers.EmbeddingBag(4, 2)(own) * Lengths()(own))
    model, batch = keras.Model(ids, inner(ids)), ragged([[1, 2], [3]])
    so.export(model, tmp_path, portable)
    loaded = tf.saved_model.load(tmp_path)
    assert_same(loaded.serve(batch), model(batch))
    assert len(loaded.trainable_variables) == len(loaded.variables) == 1


@pytest.mark.parametrize("portable", [False, True])
def test_tables_and_features_may_have_any_names(portable, tmp_path):
    names = ["user id", "user_id", "_a/b:c", "größe"]
    features = {f"feature {index}": name for index, name in enumerate(names)}
    ids = {name: keras.Input([1], dtype="int64") for name in features}
    layer = so.layers.EmbeddingBagCollection(dict.fromkeys(names, (4, 2)), features)
    model, batch = keras.Model(ids, layer(ids)), dict.fromkeys(ids, tf.ones([1, 1], tf.int64))
    so.export(model, tmp_path, portable)
    loaded = tf.saved_model.load(tmp_path)
    assert_same(loaded.serve(batch), model(batch))
    served = loaded.signatures["serving_default"](
        **{f"feature_{i}": batch["feature 0"] for i in range(4)}
    )
    assert_same(served["feature 0"], model(batch)["feature 0"])
