"""The product, the softmax and the functions that order entries, beside stock's."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_segops as so
from tests.helpers import (
    assert_close,
    check_derivatives,
    on_cpu,
    raises_invalid,
    random_values,
    rngs,
    sparse,
    traced,
    with_unknown_shapes,
)

shapes = st.lists(st.sampled_from([1, 2, 5, 9]), min_size=1, max_size=4)
dtypes = st.sampled_from([tf.float32, tf.float64, tf.int32, tf.complex64])
X = sparse([[1, 2], [0, 1], [1, 0]], [1.0, 2.0, 3.0], [2, 3])


def random_sparse(rng, shape, dtype=tf.float64):
    indices = rng.permutation(np.argwhere(rng.random(shape) < rng.choice([0, 0.3, 1])))
    return sparse(indices, random_values(rng, len(indices), dtype), shape)


def assert_same(got, want):
    for own, expected in zip(*(tf.nest.flatten(x, True) for x in (got, want)), strict=True):
        assert_close(own, expected, 10)


@given(rngs, dtypes, st.tuples(*[st.sampled_from([1, 4, 35])] * 3), st.tuples(*[st.booleans()] * 3))
def test_matmul(rng, dtype, sizes, flags):
    (rows, inner, columns), (adjoint_a, adjoint_b, sparse_first) = sizes, flags
    own = (inner, rows) if adjoint_a else (rows, inner)
    other = (columns, inner) if adjoint_b else (inner, columns)
    if sparse_first:
        a, b = random_sparse(rng, own, dtype), random_values(rng, other, dtype)
    else:
        a, b = random_values(rng, own, dtype), random_sparse(rng, other, dtype)
    dense = [
        on_cpu(lambda x=x: tf.sparse.to_dense(tf.sparse.reorder(x)).numpy())
        if isinstance(x, tf.SparseTensor)
        else x
        for x in (a, b)
    ]
    left, right = (x.conj().T if flag else x for x, flag in zip(dense, flags, strict=False))
    assert_close(so.sparse.sparse_dense_matmul(a, b, adjoint_a, adjoint_b), left @ right, 35)


@given(rngs, shapes, dtypes)
def test_reorder_and_transpose(rng, shape, dtype):
    x = random_sparse(rng, shape, dtype)
    assert_same(so.sparse.reorder(x), on_cpu(tf.sparse.reorder, x))
    for perm in None, rng.permutation(len(shape)):
        assert_same(so.sparse.transpose(x, perm), on_cpu(tf.sparse.transpose, x, perm))


@given(rngs, shapes, dtypes, st.booleans())
def test_concat(rng, shape, dtype, expands):
    axis, parts = int(rng.integers(-len(shape), len(shape))), []
    for _ in range(rng.integers(2, 4)):
        own = np.add(shape, rng.integers(2, size=len(shape)) * expands)
        own[axis] = rng.integers(4)
        parts.append(random_sparse(rng, own, dtype))
    want = on_cpu(lambda: tf.sparse.concat(axis, list(map(tf.sparse.reorder, parts)), expands))
    assert_same(so.sparse.concat(axis, parts, expands), want)


@given(rngs, shapes)
def test_softmax(rng, shape):
    x = random_sparse(rng, [3, *shape])
    want = on_cpu(lambda: tf.sparse.softmax(tf.sparse.reorder(x)))
    got = so.sparse.softmax(x)
    np.testing.assert_array_equal(got.indices, x.indices)
    assert_same(so.sparse.reorder(got), want)


def test_strings_and_shapes_too_large_to_number():
    x = sparse([[2**62, 1], [5, 2**61], [5, 3]], [b"\xff", b"b", b""], [2**62 + 1, 2**62])
    assert so.sparse.reorder(x).values.numpy().tolist() == [b"", b"b", b"\xff"]


CALLS = {
    "matmul": lambda x: so.sparse.sparse_dense_matmul(x, tf.stack([x.values[:3]] * 2, 1)),
    "adjoint": lambda x: so.sparse.sparse_dense_matmul(x, x.values[None, :2], True, True),
    "softmax": lambda x: so.sparse.softmax(x).values,
    "reorder": lambda x: so.sparse.reorder(x).values,
    "transpose": lambda x: so.sparse.transpose(x).values,
    "concat": lambda x: so.sparse.concat(1, [x, x.with_values(x.values**2)]).values,
}


@pytest.mark.parametrize("name", CALLS)
def test_derivatives(name):
    check_derivatives(lambda values: CALLS[name](X.with_values(values)), np.float64([1, 2, 3]))


@pytest.mark.parametrize("name", CALLS)
def test_unknown_shapes(name):
    parts = X.indices, X.values, X.dense_shape
    got = with_unknown_shapes(lambda *parts: CALLS[name](tf.SparseTensor(*parts)), *parts)
    assert_close(got, CALLS[name](X))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("index", [[1, 3], [-1, 0], [2, 0]])
def test_an_index_outside_the_shape_is_refused(name, index):
    with raises_invalid("indices[1"):
        CALLS[name](sparse([[0, 0], index, [1, 1]], [1.0, 2.0, 3.0], [2, 3]))


def test_other_bad_input_is_refused():
    with raises_invalid("inner size"):
        so.sparse.sparse_dense_matmul(X, np.ones((4, 2), np.float32))
    with raises_invalid("perm must hold each axis once"):
        so.sparse.transpose(X, [0, 0])
    with raises_invalid("the dense shapes must be equal but for axis 0"):
        so.sparse.concat(0, [X, so.sparse.transpose(X)])
    with raises_invalid("axis = 2 is out of range"):
        so.sparse.concat(2, [X, X])


def test_static_shapes():
    spec = tf.SparseTensorSpec([None, 3])
    assert traced(so.sparse.transpose, spec).shape.as_list() == [3, None]
    assert traced(lambda x: so.sparse.concat(1, [x, x]), spec).shape.as_list() == [None, 6]
    product = traced(lambda x: so.sparse.sparse_dense_matmul(x, tf.ones([3, 7])), spec)
    assert product.shape.as_list() == [None, 7]
