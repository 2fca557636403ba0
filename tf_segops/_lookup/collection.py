"""The lookups of several features, in one op call."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

from tf_segops._lookup.description import ALL_IDS, FOUND_KEYS, IdFilter, Lookup, attributes_of
from tf_segops._lookup.layouts import describe, describe_each_id
from tf_segops._lookup.one_table import look_up
from tf_segops._runtime import ops
from tf_segops._runtime.arguments import LINEAR_COMBINERS, TensorLike, cast, without_int16
from tf_segops._runtime.attributes import Arguments
from tf_segops._runtime.halves import as_weights
from tf_segops._runtime.tapes import mark_given_gradients
from tf_segops._tables.shards import shards_of
from tf_segops._tables.table import Table


@dataclasses.dataclass(slots=True)
class Feature:
    name: str
    table: int
    combiner: str | None  # None keeps a row for each id.
    ids: TensorLike
    weights: TensorLike | None
    is_keyed: bool = False  # Its ids are the rows that were found for keys.

    def describe(self, id_filter: IdFilter) -> Lookup:
        lookup = (describe if self.combiner else describe_each_id)(self.ids, self.weights)
        lookup.combiner = self.combiner or "sum"
        lookup.id_filter = FOUND_KEYS if self.is_keyed else id_filter
        return lookup

    def look_up(self, table: TensorLike, id_filter: IdFilter, max_norm: Any = None) -> Any:
        lookup = self.describe(id_filter)
        return look_up(table, lookup, lookup.combiner, lookup.id_filter, max_norm)


def look_up_features(
    tables: Sequence[TensorLike],
    features: Sequence[Feature],
    id_filter: IdFilter = ALL_IDS,
    concatenate: bool = False,
) -> list[Any]:
    """A result for each feature, or one in which they lie side by side."""
    shards = [shards_of(table) for table in tables]
    opened = Table([own[0] for own in shards])
    if opened.spans_devices or opened.is_out_of_reach or any(len(own) > 1 for own in shards):
        results = [feature.look_up(tables[feature.table], id_filter) for feature in features]
        return [tf.concat(results, -1)] if concatenate else results

    lookups = [feature.describe(id_filter) for feature in features]
    # The op cannot make a ragged result, nor a version 1 graph order several takings of rows.
    is_fused = (
        concatenate
        and not any(x.finish and not x.dense_shape for x in lookups)
        and (tf.executing_eagerly() or tf.inside_function())
    )
    results = _run(opened, features, lookups, id_filter, is_fused)
    if is_fused:
        for lookup in lookups:
            results = results if lookup.finish is None else [lookup.finish(results[0])]
        return results
    results = [
        result if lookup.finish is None else lookup.finish(result)
        for lookup, result in zip(lookups, results, strict=True)
    ]
    return [tf.concat(results, -1)] if concatenate else results


def _run(
    tables: Table,
    features: Sequence[Feature],
    lookups: list[Lookup],
    id_filter: IdFilter,
    concatenate: bool,
) -> list[tf.Tensor]:
    weighted = [lookup for lookup in lookups if lookup.weights is not None]
    for lookup in weighted:
        lookup.weights = as_weights(lookup.weights, tables.dtype)
    for lookup in lookups:
        lookup.ids = without_int16(lookup.ids)  # So that the rows taken name the op's own input.
    tables.read_if_tangents([lookup.weights for lookup in weighted])
    attrs, inputs = feature_arguments([feature.table for feature in features], lookups)
    op = tables.bind(
        ops.embedding_bag_collection,
        num_features=1 if concatenate else len(features),
        feature_names=tuple(feature.name for feature in features),
        keyed=tuple(feature.is_keyed for feature in features),
        concatenate=concatenate,
        **attrs,
        **attributes_of(id_filter),
    )
    compared = [cast(own, tf.int64) for x in weighted for own in x.weight_partition or x.partition]
    outputs = list(op(tables.shards, *inputs, compared, name=None))
    for index, (feature, lookup) in enumerate(zip(features, lookups, strict=True)):
        if lookup.weights is not None or lookup.combiner not in LINEAR_COMBINERS:
            own = 0 if concatenate else index
            outputs[own] = lookup.take_rows(tables.part(feature.table), outputs[own])
    return list(map(tables.as_read, outputs if concatenate else mark_given_gradients(outputs)))


def feature_arguments(
    tables: Sequence[int], lookups: Sequence[Lookup]
) -> tuple[dict[str, Any], list[list[tf.Tensor]]]:
    """The attributes and inputs of cc/ops/features.h. `lookups_of_op` reads them back."""
    attrs = {
        "feature_tables": tuple(tables),
        "layouts": tuple(lookup.layout for lookup in lookups),
        "combiners": tuple(lookup.combiner for lookup in lookups),
        "weighted": tuple(lookup.weights is not None for lookup in lookups),
    }
    return attrs, [
        [lookup.ids for lookup in lookups],
        [cast(partition, tf.int64) for lookup in lookups for partition in lookup.partition],
        [shape for lookup in lookups for shape in lookup.dense_shape],
        [lookup.weights for lookup in lookups if lookup.weights is not None],
    ]


def lookups_of_op(op: Arguments) -> Iterator[tuple[int, Lookup]]:
    """Each feature's table and lookup. A list of inputs has an item for each that needs one."""
    ids, partitions, dense_shapes, weights = (
        iter(op.all(name)) for name in ("ids", "partitions", "dense_shapes", "weights")
    )
    id_filter = IdFilter(op.attr("padding_id"), op.attr("bad_indices_policy"))
    per_feature = map(op.attr, ("feature_tables", "layouts", "combiners", "weighted"))
    keyed = iter(op.attr("keyed"))
    for table, layout, combiner, is_weighted in zip(*per_feature, strict=True):
        lookup = Lookup(
            layout,
            next(ids),
            [next(partitions)] if layout not in ("padded", "single") else [],
            [next(dense_shapes)] if layout.startswith("sparse") else [],
            next(weights) if is_weighted else None,
            combiner=combiner,
            id_filter=FOUND_KEYS if next(keyed, False) else id_filter,
        )
        yield table, lookup
