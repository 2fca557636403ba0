"""The lookups of several features, in one op call."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_segops import _ops, _private, _rows_in_use
from tf_segops._arguments import TensorLike, cast, optional
from tf_segops._bags import as_bags
from tf_segops._embedding_bag import look_up
from tf_segops._halves import as_weights
from tf_segops._table import Table, shards_of


@dataclasses.dataclass
class Feature:
    name: str
    table: int
    combiner: str
    ids: TensorLike
    weights: TensorLike | None


def look_up_features(
    tables: Sequence[TensorLike], features: Sequence[Feature], rules: dict[str, Any]
) -> list[tf.Tensor | tf.RaggedTensor]:
    """`rules` holds the op's attributes for which ids count."""
    shards = [shards_of(table) for table in tables]
    opened = Table([own[0] for own in shards])
    if opened.is_scattered or opened.is_out_of_reach or any(len(own) > 1 for own in shards):
        return [
            look_up(tables[f.table], f.ids, f.weights, f.combiner, None, None, rules)
            for f in features
        ]

    all_bags = [as_bags(feature.ids, feature.weights, "sparse") for feature in features]
    weights_of = [[as_weights(w, opened.dtype) for w in optional(b.weights)] for b in all_bags]
    weights = [item for own in weights_of for item in own]
    opened.read_if_tangents(weights)
    op = opened.bind(
        _ops.embedding_bag_collection,
        num_features=len(features),
        feature_names=tuple(feature.name for feature in features),
        feature_tables=tuple(feature.table for feature in features),
        combiners=tuple(feature.combiner for feature in features),
        layouts=tuple(bags.layout for bags in all_bags),
        weighted=tuple(bags.weights is not None for bags in all_bags),
        **rules,
    )
    outputs = op(
        opened.shards,
        [bags.ids for bags in all_bags],
        [cast(partition, tf.int64) for bags in all_bags for partition in bags.partition],
        [shape for bags in all_bags for shape in bags.dense_shape],
        weights,
        [
            cast(partition, tf.int64)
            for bags in all_bags
            if bags.weights is not None
            for partition in bags.weight_partition or bags.partition
        ],
        name=None,
    )
    for index, (feature, bags) in enumerate(zip(features, all_bags, strict=True)):
        if _rows_in_use.will_be_needed(opened, feature.combiner, weights_of[index]):
            table, padding_id = opened.part(feature.table), rules.get("padding_id", ())
            outputs[index] = _rows_in_use.take(
                table, outputs[index], bags.ids, padding_id=padding_id
            )
    outputs = list(map(opened.as_read, _private.mark_given_gradients(outputs)))
    return [
        output if bags.finish is None else bags.finish(output)
        for bags, output in zip(all_bags, outputs, strict=True)
    ]
