"""embedding_bag and the nn lookups."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_segops as so
from tests import reference
from tests.helpers import (
    FLOATS,
    TABLE,
    as_list,
    assert_close,
    gradient,
    id_types,
    on_cpu,
    ragged,
    raises_invalid,
    random_values,
    rngs,
    row_shapes,
    sparse,
    traced,
)

ROWS = 7
max_norms = st.sampled_from([None, 1.25])
linear_combiners = st.sampled_from(["sum", "mean", "sqrtn"])


def bag_lists(lowest=0, highest=ROWS - 1, shortest=0):
    bag = st.lists(st.integers(lowest, highest), min_size=shortest, max_size=5)
    return st.lists(bag, min_size=shortest, max_size=5)


def weights_for(rng, bags):
    return [(rng.integers(-2, 8, len(bag)) / 4).tolist() for bag in bags]


def shuffled(rng, *ragged_tensors):
    order = rng.permutation(ragged_tensors[0].values.shape[0])
    parts = [tensor.to_sparse() for tensor in ragged_tensors]
    return [
        tf.SparseTensor(p.indices.numpy()[order], p.values.numpy()[order], p.dense_shape)
        for p in parts
    ]


def padded(rng, ids, weights):
    shape = [None, 5]
    return ids.to_tensor(-7, shape=shape), weights.to_tensor(np.nan, shape=shape)


LAYOUTS = {
    "ragged": lambda rng, *tensors: tensors,
    "int32 splits": lambda rng, ids, weights: (ids.with_row_splits_dtype(tf.int32), weights),
    "sparse": lambda rng, *tensors: [tensor.to_sparse() for tensor in tensors],
    "unordered": shuffled,
    "padded": padded,
}


@pytest.mark.parametrize("layout", LAYOUTS)
@given(
    rng=rngs,
    bags=bag_lists(),
    row=row_shapes,
    dtype=st.sampled_from(FLOATS),
    id_type=id_types,
    combiner=st.sampled_from(["sum", "mean", "sqrtn", "max", "min"]),
    weighs=st.booleans(),
    max_norm=max_norms,
    cuts=st.lists(st.integers(0, ROWS), max_size=3),
)
def test_embedding_bag_matches_reference(
    layout, rng, bags, row, dtype, id_type, combiner, weighs, max_norm, cuts
):
    table, weights = random_values(rng, (ROWS, *row), dtype), weights_for(rng, bags)
    ids, factors = LAYOUTS[layout](rng, ragged(bags, id_type), ragged(weights, tf.float32))
    got = so.embedding_bag(
        np.split(table, sorted(cuts)),
        ids,
        factors if weighs else None,
        combiner=combiner,
        max_norm=max_norm,
        padding_id=-7 if layout == "padded" else None,
    )
    assert got.dtype == dtype
    assert_close(
        got, reference.embedding_bag(table, bags, weights if weighs else None, combiner, max_norm)
    )


def check_against_stock(name, rng, bags, is_sparse, weighs, shards, **options):
    table = random_values(rng, (ROWS, 3))
    variables = [tf.Variable(part) for part in np.array_split(table, shards)]
    ids, weights = ragged(bags), ragged(weights_for(rng, bags), tf.float64)
    if is_sparse:
        ids, weights = ids.to_sparse(), weights.to_sparse()
    upstream = tf.constant(random_values(rng, (len(bags), 3)))

    def results(module, tables):
        with tf.GradientTape() as tape:
            output = getattr(module.nn, name)(tables, ids, weights if weighs else None, **options)
        return [output, *map(tf.convert_to_tensor, tape.gradient(output, tables, upstream))]

    stock = on_cpu(lambda: results(tf, [tf.Variable(shard.numpy()) for shard in variables]))
    for got, want in zip(results(so, variables), stock, strict=True):
        assert_close(got, want, scale=10)


@given(
    rng=rngs,
    bags=bag_lists(shortest=1),
    is_sparse=st.booleans(),
    weighs=st.booleans(),
    shards=st.integers(1, 3),
    combiner=linear_combiners,
    max_norm=max_norms,
)
def test_lookup_and_gradient_match_stock(rng, bags, is_sparse, weighs, shards, combiner, max_norm):
    check_against_stock(
        "embedding_lookup_sparse",
        rng,
        bags,
        is_sparse,
        weighs,
        shards,
        combiner=combiner,
        max_norm=max_norm,
    )


@given(
    rng=rngs,
    bags=bag_lists(lowest=-3),
    is_sparse=st.booleans(),
    weighs=st.booleans(),
    shards=st.integers(1, 3),
    combiner=linear_combiners,
    max_norm=max_norms,
    default_id=st.sampled_from([None, 0, 4]),
)
def test_safe_lookup_and_gradient_match_stock(
    rng, bags, is_sparse, weighs, shards, combiner, max_norm, default_id
):
    check_against_stock(
        "safe_embedding_lookup_sparse",
        rng,
        [*bags, [1]],
        is_sparse,
        weighs,
        shards,
        combiner=combiner,
        max_norm=max_norm,
        default_id=default_id,
    )


def test_lookup_keeps_trailing_empty_rows():
    ids = ragged([[1, 2], [], [3], []])
    for form in (ids, ids.to_sparse()):
        assert as_list(so.nn.embedding_lookup_sparse(TABLE, form, None, "sum")) == [
            [8, 10],
            [0, 0],
            [7, 8],
            [0, 0],
        ]


def test_safe_lookup_prunes_ids_and_weights():
    ids, weights = ragged([[1, 2], [], [-1], []]), ragged([[2, -1], [], [1], []], tf.float32)
    assert (
        as_list(so.nn.safe_embedding_lookup_sparse(TABLE, ids, weights, default_id=0))
        == TABLE[[1, 0, 0, 0]].tolist()
    )
    assert as_list(so.nn.safe_embedding_lookup_sparse(TABLE, ids, weights, "sum"))[0] == [1, 2]


def test_a_zero_divisor_gives_zeros():
    table = [[np.inf], [1.0]]
    assert as_list(so.embedding_bag(table, [[0, 1]], [[1.0, -1]], combiner="mean")) == [[0]]
    assert as_list(so.embedding_bag(table, [[0] * 300], [[0.0] * 300], combiner="sqrtn")) == [[0]]


def test_skipped_ids_read_nothing_and_do_not_count():
    table = [[np.nan], [2.0], [4.0]]
    assert as_list(so.embedding_bag(table, [[0, 1, 2], [0, 0, 0]], padding_id=0)) == [[3], [0]]
    assert as_list(so.embedding_bag(table, [[-1, 1, 3, 2]], bad_indices_policy="IGNORE")) == [[3]]


def test_sparse_ids_of_rank_three():
    ids = sparse([[1, 0, 1], [0, 1, 0], [1, 0, 0]], [0, 1, 2], [2, 2, 2])
    by_last_axis = [[[0, 0], [3, 4]], [[6, 8], [0, 0]]]
    assert as_list(so.embedding_bag(TABLE, ids, combiner="sum")) == by_last_axis
    assert as_list(so.nn.safe_embedding_lookup_sparse(TABLE, ids, combiner="sum")) == by_last_axis
    assert as_list(so.nn.embedding_lookup_sparse(TABLE, ids, None, "sum")) == [[3, 4], [6, 8]]


def test_nested_and_listed_bags():
    nested = tf.ragged.constant([[[0, 1], []], [[3]]])
    assert so.embedding_bag(
        TABLE, nested, nested.with_flat_values([1.0, 2, 3]), combiner="sum"
    ).to_list() == [[[7, 10], [0, 0]], [[21, 24]]]
    assert as_list(so.embedding_bag(TABLE.tolist(), [[0, 1], [3]], [[1, 3], [2]])) == [
        [2.5, 3.5],
        [7, 8],
    ]
    assert as_list(so.embedding_bag(TABLE, [0, 1])) == [2, 3]
    assert as_list(so.embedding_bag(TABLE, [[], []])) == [[0, 0], [0, 0]]
    assert as_list(so.embedding_bag(TABLE, np.uint8([[[0, 1]]]))) == [[[2, 3]]]


def test_hashed_feature_shape():
    ids = sparse([[0, 2**62], [3, 5]], [1, 2], [4, 2**63 - 1])
    for lookup in (
        lambda table: so.nn.safe_embedding_lookup_sparse(table, ids),
        lambda table: so.embedding_bag(table, ids),
    ):
        assert as_list(tf.function(lookup)(TABLE)) == [[3, 4], [0, 0], [0, 0], [5, 6]]
        assert as_list(gradient(lookup, TABLE).indices) == [1, 2]


@pytest.mark.parametrize("dtype", [tf.int32, tf.complex64])
def test_weighted_sum_of_a_non_float_table_matches_stock(dtype):
    ids = ragged([[1, 2], [], [3]]).to_sparse()
    arguments = (tf.cast(TABLE, dtype), ids, ids.with_values(tf.cast([2, -1, 3], dtype)), "sum")
    assert_close(
        so.nn.embedding_lookup_sparse(*arguments), on_cpu(tf.nn.embedding_lookup_sparse, *arguments)
    )


def unchecked(values, splits):
    return tf.RaggedTensor.from_row_splits(values, tf.constant(splits, tf.int64), validate=False)


@pytest.mark.parametrize(
    ("ids", "weights", "message"),
    [
        ([[0, 1], [4, 9]], None, "ids[1,0] = 4 is not in [0, 4)"),
        (ragged([[0], [-1]]), None, "ids.values[1] = -1 is not in [0, 4)"),
        (unchecked([0, 1], [0, 5, 2]), None, "ids.row_splits[2] = 2 follows 5"),
        (unchecked([0, 1], [1, 2]), None, "ids.row_splits[0] = 1 must be 0"),
        (unchecked([0, 1], [0, 3]), None, "must be the number of values, 2"),
        (sparse([[0, 0], [2, 0]], [0, 1], [2, 2]), None, "ids.indices[1,0] = 2 is not in [0, 2)"),
        (sparse([[-1, 0]], [0], [2, 2]), None, "ids.indices[0,0] = -1"),
        (sparse([[0, -1]], [0], [2, 2]), None, "ids.indices[0,1] = -1"),
        (ragged([[1, 2]]), ragged([[10]], tf.float32), "weights has shape [1]"),
        (ragged([[1], [2]]), ragged([[1, 2], []], tf.float32), "weights.row_splits[1] = 2"),
        (
            sparse([[0, 0]], [1], [2, 2]),
            sparse([[1, 0]], [1.0], [2, 2]),
            "weights.indices[0,0] = 1",
        ),
        (0, None, "ids must have rank at least 1"),
    ],
)
def test_bad_bags_are_named(ids, weights, message):
    with raises_invalid(message):
        so.embedding_bag(TABLE, ids, weights)


def test_other_bad_arguments():
    ids = ragged([[-1, 9]])
    with raises_invalid("ids.values[1] = 9 is not in [0, 4)"):
        so.nn.safe_embedding_lookup_sparse(TABLE, ids)
    with raises_invalid("default_id = 4 is not in [0, 4)"):
        so.nn.safe_embedding_lookup_sparse(TABLE, ragged([[]]), default_id=4)
    with raises_invalid("params[1] has shape [4,1]"):
        so.embedding_bag([TABLE, TABLE[:, :1]], [[0]])
    with raises_invalid("ids[0,0] = 8 is not in [0, 8)"):
        so.embedding_bag([TABLE, TABLE], [[8]])
    with pytest.raises(ValueError, match="combiner must be one of"):
        so.nn.embedding_lookup_sparse(TABLE, ids, None, "max")
    with pytest.raises(ValueError, match="at least one shard"):
        so.embedding_bag([], ids)
    with pytest.raises(TypeError, match="sp_ids must be a SparseTensor"):
        so.nn.embedding_lookup_sparse(TABLE, [[0]], None)
    with pytest.raises(TypeError, match="weights must be a RaggedTensor"):
        so.embedding_bag(TABLE, ids, tf.ones([1, 2]))


def test_static_shapes():
    def shape(spec):
        return traced(lambda ids: so.embedding_bag(TABLE, ids), spec).shape.as_list()

    assert shape(tf.TensorSpec([None, 3, 9], tf.int32)) == [None, 3, 2]
    assert shape(tf.RaggedTensorSpec([6, None], tf.int32)) == [6, 2]
    assert shape(tf.SparseTensorSpec([None, 3, None], tf.int32)) == [None, 3, 2]


@pytest.mark.parametrize("dtype", [tf.int8, tf.int64, tf.uint32])
def test_a_weighted_mean_of_integers(dtype):
    ids, table = tf.ragged.constant([[0, 1], [], [1]]), tf.constant([[100], [120]], dtype)
    weights = ids.with_values(tf.constant([1, 2, 0], dtype))
    assert as_list(so.embedding_bag(table, ids, weights)) == [[113], [0], [0]]
