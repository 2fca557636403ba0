"""scatter_nd and its relatives, beside stock's."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_segops as so
from tests.helpers import (
    TABLE,
    as_list,
    assert_close,
    check_derivatives,
    gradient,
    id_types,
    on_cpu,
    raises_invalid,
    random_values,
    rngs,
    with_unknown_shapes,
)

INTO = [f"tensor_scatter_nd_{fold}" for fold in ("add", "sub", "max", "min")]


def call(library, name, tensor, indices, updates, **options):
    if name == "scatter_nd":
        return library.scatter_nd(indices, updates, tf.shape(tensor), **options)
    return getattr(library, name)(tensor, indices, updates, **options)


@given(
    rngs,
    st.sampled_from(["scatter_nd", *INTO]),
    st.sampled_from([tf.float32, tf.float64, tf.int32, tf.int64]),
    id_types,
    st.lists(st.sampled_from([1, 3, 20]), min_size=1, max_size=3),
    st.sampled_from([(0,), (1,), (40,), (2, 3)]),
    st.booleans(),
)
def test_results_and_gradients_are_those_of_stock(rng, name, dtype, ints, shape, outer, ignores):
    depth = int(rng.integers(1, len(shape) + 1))
    indices = rng.integers(shape[:depth], size=(*outer, depth)).astype(ints)
    tensor, updates = (random_values(rng, own, dtype) for own in (shape, (*outer, *shape[depth:])))
    if dtype.is_floating:
        upstream = random_values(rng, shape, dtype)
        got, want = (
            on_cpu(gradient, lambda u, x=x: call(x, name, tensor, indices, u), updates, upstream)
            for x in (so, tf)
        )
        assert_close(got, want, 40)
    arguments = name, tensor, indices - int(ignores), updates
    policy = {"bad_indices_policy": "IGNORE" if ignores else ""}
    assert_close(call(so, *arguments, **policy), on_cpu(lambda: call(tf, *arguments, **policy)), 40)


@pytest.mark.parametrize("name", ["scatter_nd", *INTO])
def test_derivatives(name):
    rng = np.random.default_rng(0)
    check_derivatives(
        lambda tensor, updates: call(so, name, tensor, [[2], [0], [2]], updates),
        rng.normal(size=(4, 2)),
        rng.normal(size=(3, 2)),
    )


@pytest.mark.parametrize("name", ["scatter_nd", *INTO])
def test_bad_input_is_refused(name):
    with raises_invalid("indices[1,0] = 4 is not in [0, 4)"):
        call(so, name, TABLE, [[0], [4]], TABLE[:2])
    for run in lambda function, *arguments: function(*arguments), with_unknown_shapes:
        with raises_invalid("updates must have the shape"):
            run(lambda *own: call(so, name, *own), TABLE, [[0], [1]], np.float32([[1, 2, 3, 4]]))


def test_booleans():
    assert as_list(so.scatter_nd([[2], [2], [0]], [True, False, False], [3])) == [False] * 2 + [
        True
    ]
