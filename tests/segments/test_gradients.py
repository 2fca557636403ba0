"""Derivatives of the segment ops and lookups."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_segops as so
from tests.helpers import (
    HALVES,
    as_list,
    assert_close,
    check_derivatives,
    gradient,
    ragged,
    random_values,
    rngs,
    sparse,
    with_unknown_shapes,
)

RNG = np.random.default_rng(0)
DATA = random_values(RNG, (6, 3))
WEIGHTS = RNG.uniform(0.5, 2, 6)
SORTED, UNSORTED, ROWS = [0, 0, 0, 2, 3, 3], [3, 0, -1, 3, 0, 3], [4, 1, 99, 1, 0, 2]
BAGS = ragged([[4, 1, 2], [], [1], [0, 5]])
COMBINERS = ["sum", "mean", "sqrtn", "max", "min", "prod"]


def hessian_sums(function, x):
    return gradient(lambda y: tf.convert_to_tensor(gradient(function, y)), tf.constant(x))


@pytest.mark.parametrize("combiner", ["sum", "mean", "max", "min", "prod"])
def test_sorted(combiner):
    check_derivatives(lambda x: getattr(so.math, f"segment_{combiner}")(x, SORTED), DATA)


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrt_n", "max", "min", "prod"])
def test_unsorted_with_ids_of_rank_two(combiner):
    ids = [[1, 0, -1], [1, 0, 1]]
    check_derivatives(
        lambda x: getattr(so.math, f"unsorted_segment_{combiner}")(x, ids, 2), DATA.reshape(2, 3, 3)
    )


@pytest.mark.parametrize("combiner", ["sum", "mean", "prod"])
def test_complex(combiner):
    check_derivatives(
        lambda x: so.segment_reduce(x, UNSORTED, 4, combiner),
        random_values(RNG, (6, 2), tf.complex128),
    )


@pytest.mark.parametrize("sparse_gradient", [False, True])
@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrt_n"])
def test_sparse_segments(combiner, sparse_gradient):
    def reduce(x):
        return getattr(so.sparse, f"segment_{combiner}")(
            x, BAGS.values, SORTED, 5, sparse_gradient=sparse_gradient
        )

    check_derivatives(reduce, DATA)
    assert isinstance(gradient(reduce, DATA), tf.IndexedSlices) == sparse_gradient


@pytest.mark.parametrize("indices", [None, ROWS])
@pytest.mark.parametrize("combiner", COMBINERS)
def test_segment_reduce(combiner, indices):
    def reduce(x, weights=None, empty=0):
        return so.segment_reduce(
            x, UNSORTED, 4, combiner, indices=indices, weights=weights, empty_value=empty
        )

    check_derivatives(reduce, DATA)
    check_derivatives(reduce, DATA, WEIGHTS, np.float64(2))


@pytest.mark.parametrize("max_norm", [None, np.float64(1.3)])
@pytest.mark.parametrize("combiner", COMBINERS[:4])
def test_embedding_bag_over_shards(combiner, max_norm):
    def look_up(top, bottom, weights=None, limit=max_norm):
        weights = None if weights is None else BAGS.with_values(tf.reshape(weights, [6]))
        return so.embedding_bag(
            [top, bottom], BAGS, weights, combiner=combiner, max_norm=limit, padding_id=2
        )

    check_derivatives(look_up, DATA[:2], DATA[2:])
    check_derivatives(
        look_up, DATA[:2], DATA[2:], WEIGHTS, *([] if max_norm is None else [max_norm])
    )


@pytest.mark.parametrize("combiner", COMBINERS[:3])
def test_safe_lookup_with_a_default(combiner):
    ids = sparse(
        [[1, 1, 0], [0, 0, 1], [0, 0, 0], [1, 0, 0], [0, 1, 0], [1, 1, 1]],
        [1, 2, 3, -1, 4, 1],
        [3, 2, 2],
    )

    def look_up(table, weights):
        weights = ids.with_values(tf.reshape(weights, [6]))
        return so.nn.safe_embedding_lookup_sparse(table, ids, weights, combiner, default_id=5)

    check_derivatives(look_up, DATA, WEIGHTS * [1, 1, 1, 1, -1, 1])


@pytest.mark.parametrize("combiner", ["mean", "max"])
def test_padded_bags_with_ids_of_unknown_rank(combiner):
    ids = np.int32([[[1, 9, 3]], [[-1, 1, 0]]])

    def look_up(ids, table):
        return so.embedding_bag(table, ids, combiner=combiner, bad_indices_policy="IGNORE")

    check_derivatives(lambda table: look_up(ids, table), DATA)
    got = with_unknown_shapes(lambda ids: gradient(lambda table: look_up(ids, table), DATA), ids)
    assert_close(got, tf.convert_to_tensor(gradient(lambda table: look_up(ids, table), DATA)))


def test_ragged_data():
    check_derivatives(
        lambda x: (
            so.math.unsorted_segment_mean(
                BAGS.with_values(tf.reshape(x, [6])), [1, 0, -1, 1], 2
            ).values
        ),
        WEIGHTS,
    )


@given(
    rng=rngs,
    size=st.sampled_from([0, 1, 30, 3000, 50_000]),
    rows=st.sampled_from([1, 100, 2**20]),
    width=st.sampled_from([1, 5]),
    weighs=st.booleans(),
)
def test_table_gradient_has_sorted_unique_rows(rng, size, rows, width, weighs):
    ids = (rng.zipf(1.2, (size, 2)) * 7919 % rows).astype(np.int32)
    weights = rng.random((size, 2)) if weighs else None
    upstream = rng.random((size, width))
    got = gradient(
        lambda table: so.embedding_bag(table, ids, weights, combiner="sum"),
        np.zeros((rows, width)),
        tf.constant(upstream),
    )
    want = np.zeros((rows, width))
    np.add.at(want, ids, upstream[:, None] * (weights[..., None] if weighs else 1))
    np.testing.assert_array_equal(got.indices, np.unique(ids))
    assert as_list(got.dense_shape) == [rows, width]
    assert_close(got.values, want[got.indices])


def test_ties_share_the_gradient():
    assert as_list(
        gradient(lambda x: so.math.segment_max(x, [0, 0, 0]), np.float32([5, 5, 1]))
    ) == [0.5, 0.5, 0]
    table = np.float32([[1], [1], [7]])
    assert as_list(
        gradient(lambda x: so.embedding_bag(x, [[0, 1, 0, 0, 2]], combiner="min"), table)
    ) == [[0.75], [0.25], [0]]


def test_a_nan_extremum_takes_the_gradient():
    assert as_list(
        gradient(lambda x: so.math.segment_max(x, [0, 0, 1]), np.float32([1, np.nan, 2]))
    ) == [0, 1, 1]


def test_product_gradient_survives_underflow():
    grad = gradient(lambda x: so.math.segment_prod(x, [0, 0]), np.float32([1e-30, 2e-30]))
    assert as_list(grad) == np.float32([2e-30, 1e-30]).tolist()


@pytest.mark.parametrize(("x", "want"), [([0.0, 2, 3], [5, 3, 2]), ([0.0, 0, 3], [3, 3, 0])])
def test_product_hessian_with_zeros(x, want):
    assert (
        as_list(hessian_sums(lambda y: so.math.unsorted_segment_prod(y, [0, 0, 0], 1), x)) == want
    )


def test_sparse_segment_second_derivative():
    assert as_list(
        hessian_sums(lambda x: so.sparse.segment_sum(x, [2, 0, 2], [0, 0, 1]) ** 2, [1.0, 2, 3])
    ) == [4, 0, 6]


def test_forward_mode_is_zero_in_a_gap():
    x = tf.constant([1.0, 2, 3])
    with tf.autodiff.ForwardAccumulator(x, tf.ones(3)) as accumulator:
        y = so.math.segment_mean(x, [0, 2, 2])
    assert as_list(accumulator.jvp(y)) == [1, 0, 1]


@pytest.mark.parametrize("combiner", COMBINERS)
@pytest.mark.parametrize("shape", [(64, 16), (64, 0), (0, 3)])
def test_no_entries_give_a_zero_gradient(combiner, shape):
    for _ in range(8):
        tf.fill(shape, 7.0)  # Leaves other values where the gradient will be allocated.
    grad = gradient(lambda x: so.segment_reduce(x, [], 2, combiner, indices=[]), tf.ones(shape))
    assert_close(grad, np.zeros(shape))


@pytest.mark.parametrize("dtype", HALVES)
def test_half_gradients_accumulate_in_float32(dtype):
    ids, table = ragged([[0] * 4096]), tf.ones([1, 1], dtype)
    weights = ids.with_values(tf.ones(4096, dtype))
    assert as_list(
        gradient(lambda x: so.nn.embedding_lookup_sparse(x, ids, weights, "sum"), table)
    ) == [[4096]]
    for combiner in ("mean", "max"):
        assert as_list(
            gradient(lambda x, c=combiner: so.embedding_bag(x, ids, combiner=c), table)
        ) == [[1]]
    assert as_list(gradient(lambda x: so.sparse.segment_sum(x, ids.values, ids.values), table)) == [
        [4096]
    ]
    for reduce in (so.math.segment_mean, so.math.segment_max):
        assert set(as_list(gradient(lambda x, f=reduce: f(x, ids.values), weights.values))) == {
            1 / 4096
        }


def test_weights_of_any_float_type_get_a_gradient_of_that_type():
    grad = gradient(
        lambda w: so.embedding_bag(tf.ones([1, 3], tf.bfloat16), [[0]], w, combiner="sum"),
        tf.ones([1, 1], tf.bfloat16),
    )
    assert grad.dtype == tf.bfloat16
    assert as_list(grad) == [[3]]


def test_gradient_through_a_traced_function_stays_sparse():
    grad = gradient(tf.function(lambda table: so.embedding_bag(table, BAGS)), tf.Variable(DATA))
    assert as_list(grad.indices) == [0, 1, 2, 4, 5]


@pytest.mark.parametrize("odd", [3.0, 0.0, np.inf, 1e-30])
def test_product_gradient_beside_a_factor_that_cannot_be_divided_out(odd):
    x = np.float32([odd, 1e-10, 2, 5, 7])
    got = gradient(lambda x: so.math.unsorted_segment_prod(x, [1, 1, 1, -1, 0], 3), x)
    np.testing.assert_allclose(got, [2e-10, 2 * odd, np.float32(odd * 1e-10), 0, 1], 1e-6, 1e-38)


SPARSE_GRADIENTS = {
    "bag": lambda x: so.embedding_bag(x, [[2, 0, 2]], combiner="sum"),
    "segments": lambda x: so.sparse.segment_sum(x, [2, 0, 2], [0, 0, 0], sparse_gradient=True),
    "gather": lambda x: so.gather_nd(x, [[2], [0], [2]]),
}


@pytest.mark.parametrize("name", SPARSE_GRADIENTS)
def test_a_sparse_gradient_through_a_conditional(name):
    @tf.function(input_signature=[tf.TensorSpec([None, 1]), tf.TensorSpec([], tf.bool)])
    def run(x, picks):
        def branches(x):
            return tf.cond(picks, lambda: SPARSE_GRADIENTS[name](x), lambda: x)

        return tf.convert_to_tensor(gradient(branches, x))

    assert as_list(run(tf.ones([3, 1]), True)) == [[1], [0], [2]]
    assert as_list(run(tf.ones([3, 1]), False)) == [[1], [1], [1]]


@pytest.mark.parametrize("name", SPARSE_GRADIENTS)
def test_our_kernels_make_a_sparse_gradient_dense(name):
    def run(x):
        return gradient(lambda x: SPARSE_GRADIENTS[name](3 * x), x)

    graph = tf.function(run).get_concrete_function(tf.ones([3, 1])).graph
    assert "UnsortedSegmentSum" not in {op.type for op in graph.get_operations()}
    assert (
        as_list(run(tf.ones([3, 1])))
        == as_list(tf.function(run)(tf.ones([3, 1])))
        == [[3], [0], [6]]
    )


def test_a_dense_gradient_follows_from_watched_slices():
    @tf.function
    def run():
        slices = gradient(SPARSE_GRADIENTS["bag"], tf.ones([3, 1]))
        return gradient(lambda _: tf.convert_to_tensor(slices) ** 2, slices.values)

    assert as_list(run()) == [[2], [4]]
