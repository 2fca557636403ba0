"""Hashed keys."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_segops as so
from tests.helpers import as_list
from tf_segops._export.portable import stock_ops_only
from tf_segops._tables.keys import hash_keys

KEYS = np.int64([0, -1, 1, 2**63 - 1, -(2**63), 2**32, 1234567])


def row_of_key(key, rows):
    bits = (int(key) + 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return (bits ^ bits >> 31) * rows >> 64


def numbered(kind, rows, **options):
    """A layer whose row i holds i."""
    return kind(rows, 1, weights=np.arange(rows)[:, None], keys="hashed", **options)


@pytest.mark.parametrize("rows", [1, 1000, 2**31 - 1])
@pytest.mark.parametrize("jit_compile", [False, True])
def test_the_hash_of_integers_is_fixed(rows, jit_compile):
    keys = np.concatenate([KEYS, np.random.default_rng(0).integers(-(2**63), 2**63, 100)])
    want = [row_of_key(key, rows) for key in keys]

    def find(keys):
        return hash_keys([keys], [rows], None)[0]

    assert as_list(find(tf.constant(keys))) == want
    assert as_list(tf.function(find, jit_compile=jit_compile)(keys)) == want
    with stock_ops_only():
        assert as_list(tf.function(find)(tf.constant(keys))) == want


def test_int32_and_int64_keys_agree():
    layer = numbered(so.layers.Embedding, 1000)
    want = [[row_of_key(key, 1000)] for key in (-5, 7)]
    assert as_list(layer(np.int32([-5, 7]))) == as_list(layer(np.int64([-5, 7]))) == want


@pytest.mark.parametrize("stride", [1, 2**32])
def test_clustered_keys_spread_evenly(stride):
    counts = np.bincount(hash_keys([tf.constant(np.arange(100_000) * stride)], [100], None)[0])
    assert 850 < counts.min() < counts.max() < 1150


def test_strings_land_where_keras_puts_them():
    strings = tf.constant([[b"", b"a", b"\xff\x00b"], ["é".encode(), b"long" * 50, b"7"]])
    got = numbered(so.layers.Embedding, 977)(strings)[..., 0]
    assert as_list(got) == as_list(keras.layers.Hashing(977)(strings))


def test_padding_is_a_key_and_not_a_row():
    key = next(key for key in range(1, 99) if row_of_key(key, 4) == 0)
    layer = so.layers.EmbeddingBagCollection(
        {"h": so.layers.TableConfig(4, 1, keys="hashed"), "i": (4, 1)},
        {"numbers": "h", "words": "h", "rows": "i"},
        "sum",
        concatenate=True,
        padding_id=0,
        embeddings_initializer="ones",
    )
    ids = {"numbers": [[key, 0, key]], "words": [["", "a", ""]], "rows": [[0, 0, 0]]}
    assert as_list(layer(ids)) == [[2, 1, 0]]
    assert as_list(layer(ids, mask={"numbers": [[False, True, True]]})) == [[1, 1, 0]]


def test_floats_are_refused():
    with pytest.raises(TypeError, match="keys must be integers or strings, got float32"):
        so.layers.EmbeddingBag(9, 1, keys="hashed")(keras.Input([3]))
