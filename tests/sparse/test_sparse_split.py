import itertools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_segops as so
from tests.helpers import (
    as_list,
    check_derivatives,
    gradient,
    on_cpu,
    raises_invalid,
    rngs,
    sparse,
    traced,
)

X = sparse([[1, 0], [0, 2], [0, 1]], [1.0, 2, 3], [2, 3])
dtypes = st.sampled_from(["bool", "int8", "float16", "float32", "int64", "complex128", "bytes"])


def unpack(parts):
    return [[as_list(x) for x in (part.indices, part.values, part.dense_shape)] for part in parts]


def random_sparse(rng, shape, count, dtype):
    return sparse(
        rng.integers(shape, size=(count, len(shape))),
        rng.integers(99, size=count).astype(dtype),
        shape,
    )


@given(
    draw=st.data(),
    rng=rngs,
    shape=st.lists(st.integers(1, 9), min_size=1, max_size=4),
    count=st.integers(0, 30),
    dtype=dtypes,
)
def test_matches_stock(draw, rng, shape, count, dtype):
    axis = draw.draw(st.integers(-len(shape), len(shape) - 1))
    arguments = (
        random_sparse(rng, shape, count, dtype),
        draw.draw(st.integers(1, shape[axis])),
        axis,
    )
    assert unpack(so.sparse.split(*arguments)) == unpack(on_cpu(tf.sparse.split, *arguments))


@given(
    rng=rngs,
    sizes=st.lists(st.sampled_from([0, 1, 2, 1000, 2**40, 2**59]), min_size=1, max_size=9).filter(
        any
    ),
    count=st.sampled_from([0, 1, 50, 40_000]),
)
def test_sizes_match_reference(rng, sizes, count):
    bounds = np.cumsum([0, *sizes])
    near_bounds = np.clip(rng.choice(bounds, count) + rng.integers(-2, 3, count), 0, bounds[-1] - 1)
    indices = np.stack([rng.integers(3, size=count), near_bounds], 1)
    parts = so.sparse.split(sparse(indices, np.arange(count), [3, bounds[-1]]), axis=1, sizes=sizes)
    for part, (low, high) in zip(parts, itertools.pairwise(bounds), strict=True):
        (members,) = np.nonzero((near_bounds >= low) & (near_bounds < high))
        np.testing.assert_array_equal(part.values, members)
        np.testing.assert_array_equal(part.indices, indices[members] - [0, low])
        assert as_list(part.dense_shape) == [3, high - low]


def test_uneven_parts_keep_input_order():
    assert unpack(so.sparse.split(X, 2, -1)) == [
        [[[1, 0], [0, 1]], [1, 3], [2, 2]],
        [[[0, 0]], [2], [2, 1]],
    ]


def test_hashed_feature_shape():
    parts = so.sparse.split(
        sparse([[3, 2**63 - 2], [0, 5]], [b"\xff" * 40, b"\0"], [4, 2**63 - 1]), 2, 1
    )
    assert unpack(parts) == [
        [[[0, 5]], [b"\0"], [4, 2**62]],
        [[[3, 2**62 - 2]], [b"\xff" * 40], [4, 2**62 - 1]],
    ]


def test_one_size_may_be_left_open():
    assert [part.shape for part in so.sparse.split(X, axis=1, sizes=[-1, 1])] == [(2, 2), (2, 1)]


def test_derivatives():
    def split(values):
        return so.sparse.split(X.with_values(tf.reshape(values, [3])), 2, 1)

    check_derivatives(
        lambda values: tf.concat([part.values for part in split(values)], 0), np.float64([1, 2, 3])
    )
    assert as_list(gradient(lambda values: split(values)[1].values, X.values)) == [0, 1, 0]


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (X, {"num_split": 2, "axis": -3}, "axis = -3 is not in [-2, 2)"),
        (X, {"num_split": 2, "axis": [0]}, "axis must have rank 0"),
        (X, {"num_split": 4, "axis": 1}, "num_split = 4 is more than the size of the axis, 3"),
        (X, {"sizes": [1, 1], "axis": 1}, "sizes add up to 2"),
        (X, {"sizes": [1, 2**63 - 1], "axis": 1}, "sizes[1] = 9223372036854775807"),
        (X, {"sizes": [-1, -1], "axis": 1}, "sizes[1] = -1"),
        (sparse([[0, 3]], [1], [2, 3]), {"num_split": 2, "axis": 1}, "indices[0,1] = 3"),
        (sparse([[-1, 0]], [1], [2, 3]), {"num_split": 2, "axis": 1}, "indices[0,0] = -1"),
    ],
)
def test_bad_input_is_named(x, options, message):
    with raises_invalid(message):
        so.sparse.split(x, **options)


def test_missing_or_impossible_counts():
    with pytest.raises(ValueError, match="exactly one of num_split and sizes"):
        so.sparse.split(X, axis=0)
    for count in (0, -1, 2**31):
        with pytest.raises(tf.errors.InvalidArgumentError, match="num_split"):
            so.sparse.split(X, count, 0)


def test_static_shapes():
    def shapes(**options):
        return [
            part.shape.as_list()
            for part in traced(
                lambda x: so.sparse.split(x, **options), tf.SparseTensorSpec([None, 5])
            )
        ]

    assert shapes(num_split=2, axis=-1) == [[None, 3], [None, 2]]
    assert shapes(num_split=2, axis=0) == [[None, 5], [None, 5]]
    assert shapes(sizes=[4, -1], axis=1) == [[None, 4], [None, 1]]
    assert shapes(sizes=[4, -1], axis=0) == [[4, 5], [None, 5]]


def test_in_a_dataset():
    lefts = tf.data.Dataset.from_tensors(X).map(lambda x: so.sparse.split(x, 2, 1)[0].values)
    assert as_list(lefts.get_single_element()) == [1, 3]
