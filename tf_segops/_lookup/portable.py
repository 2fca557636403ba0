"""The lookups in stock ops."""

from typing import Any

import tensorflow as tf

from tf_segops._export.portable import stock_form_of
from tf_segops._lookup.collection import lookups_of_op
from tf_segops._lookup.description import IdFilter, Lookup
from tf_segops._runtime.arguments import compute_type
from tf_segops._runtime.attributes import Arguments
from tf_segops._runtime.shapes import flatten
from tf_segops._segments.portable import gather_kept, reduce_in_stock_ops


def _bag_numbers(lookup: Lookup, num_rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each id's bag, or -1 where it is dropped, and the shape of the bags."""
    ids, partition, id_filter = tf.cast(lookup.ids, tf.int64), lookup.partition, lookup.id_filter
    if lookup.layout == "single":
        shape = tf.shape(ids, tf.int64)
        bags = tf.reshape(tf.range(tf.size(ids, tf.int64)), shape)
    elif lookup.layout == "padded":
        shape = tf.shape(ids, tf.int64)[:-1]
        bags = tf.reshape(tf.range(tf.reduce_prod(shape)), shape)[..., None] + tf.zeros_like(ids)
    elif lookup.layout == "ragged":
        shape = tf.shape(partition[0], tf.int64) - 1
        bags = tf.ragged.row_splits_to_segment_ids(partition[0], out_type=tf.int64)
    else:
        shape = lookup.dense_shape[0][: 1 if lookup.layout == "sparse_rows" else -1]
        strides = tf.math.cumprod(shape, exclusive=True, reverse=True)
        bags = tf.reduce_sum(partition[0][:, : tf.size(shape)] * strides, 1)

    conditions = [tf.not_equal(ids, padding_id) for padding_id in id_filter.padding_id]
    if id_filter.bad_indices_policy == "IGNORE":
        conditions += [ids >= 0, ids < num_rows]
    if id_filter.drop_negative_ids:
        conditions.append(ids >= 0)
    if id_filter.positive_weights_only and lookup.weights is not None:
        conditions.append(lookup.weights > 0)
    for condition in conditions:
        bags = tf.where(condition, bags, tf.constant(-1, tf.int64))
    return bags, shape


def _look_up(shards: list[tf.Tensor], lookup: Lookup) -> tf.Tensor:
    num_rows = tf.add_n([tf.shape(shard, tf.int64)[0] for shard in shards])
    bags, shape = _bag_numbers(lookup, num_rows)
    bags, ids, count = tf.reshape(bags, [-1]), tf.reshape(lookup.ids, [-1]), tf.reduce_prod(shape)

    def look_up(rows: tf.Tensor, kept: tf.Tensor) -> tf.Tensor:
        found = gather_kept(shards, rows, kept)
        if lookup.max_norm is None:
            return found
        wide = tf.cast(found, compute_type(found.dtype))
        limit = tf.cast(tf.maximum(lookup.max_norm, 0), wide.dtype)
        norms = tf.sqrt(tf.reduce_sum(tf.square(wide), tf.range(1, tf.rank(wide)), keepdims=True))
        return tf.cast(tf.where(norms > limit, wide * limit / norms, wide), found.dtype)

    factors = flatten(lookup.weights)
    defaults = [look_up([i], tf.constant([True])) for i in lookup.id_filter.default_id]
    result = reduce_in_stock_ops(
        look_up(ids, bags >= 0), bags, count, lookup.combiner, factors, *defaults
    )
    return tf.reshape(result, tf.concat([shape, tf.shape(result, tf.int64)[1:]], 0))


@stock_form_of("EmbeddingBag")
def _embedding_bag(*inputs: Any, **attrs: Any) -> tf.Tensor:
    op = Arguments.of_call("Segops>EmbeddingBag", inputs, attrs)
    return _look_up(op.all("params"), Lookup.of_op(op))


@stock_form_of("EmbeddingBagCollection")
def _collection(*inputs: Any, **attrs: Any) -> list[tf.Tensor]:
    op = Arguments.of_call("Segops>EmbeddingBagCollection", inputs, attrs)
    results = [_look_up([op.all("tables")[table]], lookup) for table, lookup in lookups_of_op(op)]
    return [tf.concat(results, -1)] if op.attr("concatenate") else results


@stock_form_of("BagOfEachId")
def _bag_of_each_id(
    num_rows: Any, ids: Any, partition: Any, dense_shape: Any, weights: Any, **attrs: Any
) -> tf.Tensor:
    id_filter = IdFilter(**{name: attrs[name] for name in IdFilter._fields if name in attrs})
    weights = next(iter(weights), None)
    lookup = Lookup(attrs["layout"], ids, partition, dense_shape, weights, id_filter=id_filter)
    return _bag_numbers(lookup, num_rows)[0]
