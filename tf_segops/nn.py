"""Drop-in replacements for the sparse embedding lookups in `tf.nn`."""

import operator
from typing import TypeAlias

import tensorflow as tf

from tf_segops._lookup.description import ALL_IDS, IdFilter
from tf_segops._lookup.layouts import describe
from tf_segops._lookup.one_table import look_up
from tf_segops._runtime.arguments import (
    LINEAR_COMBINERS,
    TensorLike,
    check_choice,
    from_value,
    optional,
)

__all__ = ["embedding_lookup_sparse", "safe_embedding_lookup_sparse"]

Bags: TypeAlias = tf.SparseTensor | tf.RaggedTensor


@tf.autograph.experimental.do_not_convert
def embedding_lookup_sparse(
    params: TensorLike,
    sp_ids: Bags,
    sp_weights: Bags | None,
    combiner: str | None = None,
    max_norm: TensorLike | None = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> tf.Tensor:
    """As `tf.nn.embedding_lookup_sparse`, with a row for every row of `sp_ids`, empty or not.

    `allow_fast_lookup` has no effect: the lookup is always fused, and its gradient sparse.

    >>> table = tf.constant([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    >>> ids = tf.SparseTensor([[0, 0], [0, 1]], [0, 2], dense_shape=[2, 2])
    >>> so.nn.embedding_lookup_sparse(table, ids, None, "sum").numpy().tolist()
    [[6.0, 8.0], [0.0, 0.0]]
    """
    combiner = _check(params, "sp_ids", sp_ids, combiner)
    lookup = describe(sp_ids, sp_weights, "sparse_rows")
    return look_up(params, lookup, combiner, ALL_IDS, max_norm, name)


@tf.autograph.experimental.do_not_convert
def safe_embedding_lookup_sparse(
    embedding_weights: TensorLike,
    sparse_ids: Bags,
    sparse_weights: Bags | None = None,
    combiner: str | None = "mean",
    default_id: int | None = None,
    max_norm: TensorLike | None = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> tf.Tensor:
    """As `tf.nn.safe_embedding_lookup_sparse`.

    Drops negative ids and, unless summing, weights that are not positive. A bag left empty gives
    the row `default_id`, or zeros. `allow_fast_lookup` has no effect.

    >>> table = tf.constant([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    >>> ids = tf.ragged.constant([[2, -1], [-1]])
    >>> so.nn.safe_embedding_lookup_sparse(table, ids, default_id=0).numpy().tolist()
    [[5.0, 6.0], [1.0, 2.0]]
    """
    combiner = _check(embedding_weights, "sparse_ids", sparse_ids, combiner)
    id_filter = IdFilter(
        drop_negative_ids=True,
        positive_weights_only=combiner != "sum",
        default_id=tuple(map(operator.index, optional(default_id))),
    )
    lookup = describe(sparse_ids, sparse_weights)
    return look_up(embedding_weights, lookup, combiner, id_filter, max_norm, name)


def _check(params: object, ids_name: str, ids: object, combiner: str | None) -> str:
    if params is None:
        raise ValueError("the embedding table must not be None")
    if not isinstance(from_value(ids), (tf.SparseTensor, tf.RaggedTensor)):
        raise TypeError(
            f"{ids_name} must be a SparseTensor or RaggedTensor, got {type(ids).__name__}"
        )
    combiner = "mean" if combiner is None else combiner
    check_choice("combiner", combiner, LINEAR_COMBINERS)
    return combiner
