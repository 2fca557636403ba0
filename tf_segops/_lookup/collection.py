"""The lookups of several features, in one op call."""

import dataclasses
from collections.abc import Iterator, Sequence

import tensorflow as tf

from tf_segops._lookup.description import ALL_IDS, IdFilter, Lookup, attributes_of
from tf_segops._lookup.layouts import describe
from tf_segops._lookup.one_table import look_up
from tf_segops._runtime import ops
from tf_segops._runtime.arguments import LINEAR_COMBINERS, TensorLike, cast
from tf_segops._runtime.attributes import Arguments
from tf_segops._runtime.halves import as_weights
from tf_segops._runtime.tapes import mark_given_gradients
from tf_segops._tables.shards import shards_of
from tf_segops._tables.table import Table


@dataclasses.dataclass
class Feature:
    name: str
    table: int
    combiner: str
    ids: TensorLike
    weights: TensorLike | None


def look_up_features(
    tables: Sequence[TensorLike], features: Sequence[Feature], id_filter: IdFilter = ALL_IDS
) -> list[tf.Tensor | tf.RaggedTensor]:
    shards = [shards_of(table) for table in tables]
    opened = Table([own[0] for own in shards])
    lookups = [describe(feature.ids, feature.weights) for feature in features]
    pairs = list(zip(features, lookups, strict=True))
    if opened.spans_devices or opened.is_out_of_reach or any(len(own) > 1 for own in shards):
        return [look_up(tables[f.table], lookup, f.combiner, id_filter) for f, lookup in pairs]

    for feature, lookup in pairs:
        lookup.combiner, lookup.id_filter = feature.combiner, id_filter
        if lookup.weights is not None:
            lookup.weights = as_weights(lookup.weights, opened.dtype)
    weighted = [lookup for lookup in lookups if lookup.weights is not None]
    opened.read_if_tangents([lookup.weights for lookup in weighted])
    op = opened.bind(
        ops.embedding_bag_collection,
        num_features=len(features),
        feature_names=tuple(feature.name for feature in features),
        feature_tables=tuple(feature.table for feature in features),
        combiners=tuple(lookup.combiner for lookup in lookups),
        layouts=tuple(lookup.layout for lookup in lookups),
        weighted=tuple(lookup.weights is not None for lookup in lookups),
        **attributes_of(id_filter),
    )
    outputs = op(
        opened.shards,
        [lookup.ids for lookup in lookups],
        [cast(partition, tf.int64) for lookup in lookups for partition in lookup.partition],
        [shape for lookup in lookups for shape in lookup.dense_shape],
        [lookup.weights for lookup in weighted],
        [cast(own, tf.int64) for x in weighted for own in x.weight_partition or x.partition],
        name=None,
    )
    outputs = [
        lookup.take_rows(opened.part(feature.table), output)
        if lookup.weights is not None or lookup.combiner not in LINEAR_COMBINERS
        else output
        for (feature, lookup), output in zip(pairs, outputs, strict=True)
    ]
    outputs = list(map(opened.as_read, mark_given_gradients(outputs)))
    return [
        output if lookup.finish is None else lookup.finish(output)
        for lookup, output in zip(lookups, outputs, strict=True)
    ]


def lookups_of_op(op: Arguments) -> Iterator[tuple[int, Lookup]]:
    """Each feature's table and lookup. A list of inputs has an item for each that needs one."""
    ids, partitions, dense_shapes, weights = (
        iter(op.all(name)) for name in ("ids", "partitions", "dense_shapes", "weights")
    )
    id_filter = IdFilter(op.attr("padding_id"), op.attr("bad_indices_policy"))
    per_feature = map(op.attr, ("feature_tables", "layouts", "combiners", "weighted"))
    for table, layout, combiner, is_weighted in zip(*per_feature, strict=True):
        lookup = Lookup(
            layout,
            next(ids),
            [next(partitions)] if layout != "padded" else [],
            [next(dense_shapes)] if layout.startswith("sparse") else [],
            next(weights) if is_weighted else None,
            combiner=combiner,
            id_filter=id_filter,
        )
        yield table, lookup
