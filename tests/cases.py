"""A call of every op, for the tests of each way to run one. Eager results are the reference.

A case is a function of `x`, a 6 x 2 float matrix, and `ids`, six integers in [0, 4).
"""

import numpy as np
import tensorflow as tf

import tf_segops as so
from tf_segops._lookup.collection import Feature, look_up_features
from tf_segops._lookup.description import IdFilter
from tf_segops._tables.keys import hash_keys

X = tf.constant(np.random.default_rng(0).uniform(0.5, 1.5, (6, 2)) * [1, -1], tf.float32)
IDS = tf.constant([3, 0, 3, 1, 0, 3], tf.int64)
SORTED = [0, 0, 2, 2, 2, 3]


def as_ragged(values):
    return tf.RaggedTensor.from_row_splits(values, [0, 2, 2, 6], validate=False)


def as_sparse(values):
    return tf.SparseTensor([[0, 0], [0, 1], [2, 0], [2, 1], [2, 2], [2, 3]], values, [3, 4])


def as_padded(values):
    return tf.reshape(values, [2, 3])


def scattered(x, ids):
    return tf.SparseTensor(tf.stack([ids, SORTED], 1), x[:, 0], [4, 5])


def collection(x, ids):
    features = [
        Feature("a", 0, "mean", as_ragged(ids), None),
        Feature("b", 1, "sum", as_padded(tf.cast(ids, tf.int32)), as_padded(x[:, 0])),
        Feature("c", 0, "sqrtn", as_sparse(ids), as_sparse(x[:, 1])),
        Feature("d", 0, "max", as_padded(ids), None),
    ]
    return tf.concat(look_up_features([x, x * x], features, IdFilter((1,))), 0)


def concatenation(x, ids):
    (rows,) = hash_keys([ids[:3] * 2**40], [6], padding_id=0)
    features = [
        Feature("a", 0, "mean", as_ragged(ids), as_ragged(x[:, 1])),
        Feature("b", 1, None, rows, None, is_keyed=True),
        Feature("c", 0, "max", as_sparse(ids), None),
        Feature("d", 1, "sqrtn", tf.reshape(ids, [3, 2]), None),
    ]
    return look_up_features([x, x[:, :1] * 3], features, IdFilter((1,)), concatenate=True)[0]


def lookup(layout, weighted=False, **options):
    def case(x, ids):
        return so.embedding_bag(x, layout(ids), layout(x[:, 0]) if weighted else None, **options)

    return case


def reduction(name, *arguments):
    if name.startswith("unsorted"):
        return lambda x, ids: getattr(so.math, name)(x, ids - 1, *arguments)
    return lambda x, ids: getattr(so.math, name)(x, SORTED)


def general(combiner):
    return lambda x, ids: so.segment_reduce(
        x, ids, 4, combiner, indices=ids[::-1], weights=x[:, 0], empty_value=x[0, 0]
    )


def prepared(x, ids):
    return so.Segments(ids - 1, 4, ids[::-1], 6, x[:, 1])


CASES = {
    **{f"segment_{c}": reduction(f"segment_{c}") for c in ("mean", "max", "prod")},
    **{
        f"unsorted_{c}": reduction(f"unsorted_segment_{c}", 4)
        for c in ("sum", "sqrt_n", "min", "prod")
    },
    "integer_mean": lambda x, ids: (
        x[0, 0] * so.math.unsorted_segment_mean(tf.cast(x * 50, tf.int8), ids, 4)
    ),
    "sparse_segment_mean": lambda x, ids: so.sparse.segment_mean(x, ids, SORTED, 5),
    "sparse_segment_sum": lambda x, ids: so.sparse.segment_sum(x, ids, SORTED, None, None, True),
    "segment_reduce_mean": general("mean"),
    "segment_reduce_max": general("max"),
    **{c: general(c) for c in ("std", "logsumexp")},
    "argmax": lambda x, ids: x[:4] * tf.cast(so.segment_reduce(x, ids, 4, "argmax"), x.dtype),
    "prepared_sum": lambda x, ids: so.segment_reduce(x, prepared(x, ids)),
    "prepared_max": lambda x, ids: so.segment_reduce(x, prepared(x, ids), "max", weights=x),
    "from_row_splits": lambda x, ids: so.segment_reduce(
        x, so.Segments.from_row_splits([0, 2, 2, 6], ids)
    ),
    "gather_dot": lambda x, ids: so.gather_dot(x, ids[::-1], x * x, ids - 1),
    "prepared_dot": lambda x, ids: so.gather_dot(x * x, prepared(x, ids), x[:4]),
    "scatter_nd": lambda x, ids: so.scatter_nd(ids[:, None], x, [5, 2]),
    "scatter_max": lambda x, ids: so.tensor_scatter_nd_max(x, ids[:, None], x[::-1] * 0.9),
    "matmul": lambda x, ids: so.sparse.sparse_dense_matmul(scattered(x, ids), x[:5]),
    "sparse_softmax": lambda x, ids: so.sparse.softmax(scattered(x, ids)).values,
    "transpose": lambda x, ids: so.sparse.transpose(scattered(x, ids)).values,
    "concat": lambda x, ids: so.sparse.concat(1, [scattered(x, ids), scattered(-x, ids)]).values,
    "heads": lambda x, ids: so.segment_reduce(
        tf.stack([x, x * x], 2), ids, 4, "mean", indices=ids[::-1], weights=x
    ),
    "softmax": lambda x, ids: so.segment_softmax(x, ids - 1, 3),
    "half_softmax": lambda x, ids: tf.cast(
        so.segment_softmax(tf.cast(x, tf.float16), ids, 4), tf.float32
    ),
    "padded_bag": lookup(as_padded, padding_id=0),
    "ragged_bag": lookup(as_ragged, True, combiner="sqrtn"),
    "sparse_bag": lookup(as_sparse, combiner="max"),
    "clipped_bag": lookup(as_padded, True, max_norm=1.2),
    "ignoring_bag": lambda x, ids: so.embedding_bag(
        x, as_padded(ids * 3 - 1), bad_indices_policy="IGNORE"
    ),
    "sharded_bag": lambda x, ids: so.embedding_bag([x[:2], x[2:]], as_ragged(ids)),
    "safe_lookup": lambda x, ids: so.nn.safe_embedding_lookup_sparse(
        x, as_sparse(ids - 1), as_sparse(x[:, 0] - 0.7), default_id=5
    ),
    "collection": collection,
    "concatenation": concatenation,
    "gather_rows": lambda x, ids: so.gather_nd(x, ids[:, None]),
    "gather_batched": lambda x, ids: so.gather_nd(x, ids[:, None], 1, bad_indices_policy="IGNORE"),
    "sparse_sum": lambda x, ids: so.sparse.reduce_sum(scattered(x, ids), 1),
    "sparse_min": lambda x, ids: so.sparse.reduce_min(scattered(x, ids), 0, keepdims=True),
    "sparse_to_sparse": lambda x, ids: (
        so.sparse.reduce_max(scattered(x, ids), 0, output_is_sparse=True).values
    ),
    "split": lambda x, ids: so.sparse.split(scattered(x, ids), 2, 1)[0].values,
    "split_by_sizes": lambda x, ids: (
        so.sparse.split(scattered(x, ids), axis=-1, sizes=[2, -1])[1].values
    ),
}


def with_gradient(case):
    """The result and the dense gradient of a loss in which each element counts differently."""

    def both(x, ids):
        with tf.GradientTape() as tape:
            tape.watch(x)
            result = case(x, ids)
            loss = tf.reduce_sum(tf.sin(tf.clip_by_value(result, -9, 9)))
        return result, tf.convert_to_tensor(tape.gradient(loss, x))

    return both


def assert_same(got, want):
    for own, expected in zip(tf.nest.flatten(got), tf.nest.flatten(want), strict=True):
        assert own.shape == expected.shape
        np.testing.assert_allclose(own, expected, rtol=1e-5, atol=1e-5)
