"""The layer with many tables."""

import dataclasses
import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_segops._keras import keras
from tf_segops._keras.calls import get_keras_mask
from tf_segops._lookup.collection import Feature, look_up_features
from tf_segops._lookup.one_table import BAG_COMBINERS
from tf_segops._runtime.arguments import TensorLike, cast, check_choice
from tf_segops.layers._inputs import given
from tf_segops.layers._masks import mask_of_rows
from tf_segops.layers._table_config import TableConfig, check_positive
from tf_segops.layers._tables import TableLayer


@keras.saving.register_keras_serializable("tf_segops")
class EmbeddingBagCollection(TableLayer):
    """Looks up a dict of features in one op call, with one merged gradient per table.

    >>> layer = so.layers.EmbeddingBagCollection(
    ...     tables={"items": (1000, 16), "cities": (50, 4)},
    ...     features={"seen": "items", "bought": "items", "home": "cities"},
    ... )
    >>> ids = tf.constant([[3, 14], [15, 9]])
    >>> layer({"seen": ids, "bought": ids, "home": ids})["home"].shape.as_list()
    [2, 4]

    Args:
      tables: Each table by name: its number of rows and width, or a `TableConfig`.
      features: The name of each feature's table. By default each table has a feature of its name.
      combiner: One for all features, or a dict with one for each. None keeps a row for each id.
      concatenate: Gives one tensor in place of a dict, with the features side by side in their
        order. Their results must agree in every axis but the last.
      **kwargs: `padding_id`, `bad_indices_policy`, `num_shards` and the `embeddings_*` arguments,
        as in `EmbeddingBag`. Tables in shards or on several devices take an op call per feature.

    Call arguments:
      ids: Ragged, sparse or padded ids for each feature. Other keys are ignored.
      weights: The weights of the features that have any.
      mask: The masks of the features that have any.

    Attributes:
      embeddings: Each table, or the list of its shards, by name.
    """

    def __init__(
        self,
        tables: Mapping[str, Sequence[int] | TableConfig],
        features: Mapping[str, str] | None = None,
        combiner: str | Mapping[str, str | None] | None = "mean",
        *,
        concatenate: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        features = {name: name for name in tables} if features is None else dict(features)
        combiners = combiner if isinstance(combiner, Mapping) else dict.fromkeys(features, combiner)
        if not features:
            raise ValueError("features must not be empty")
        for name, table in features.items():
            check_choice(f"features[{name!r}]", table, tables)
            if name not in combiners:
                raise ValueError(f"combiner[{name!r}] is missing, among {sorted(combiners)}")
            check_choice(f"combiner[{name!r}]", combiners[name], (*BAG_COMBINERS, None))
        # Sorted, so that saved weights do not depend on the order of a dict.
        self.tables = {name: _as_config(name, tables[name]) for name in sorted(tables)}
        self.features = features
        self.combiners = {name: combiners[name] for name in features}
        self.concatenate = concatenate
        owners = [x for x in self.tables.values() for _ in range(self._count_shards(x.rows))]
        self._starts_frozen = frozenset(i for i, x in enumerate(owners) if not x.trainable)
        # Dicts lose their order in Keras's trees and in some of its files.
        self._order = tuple(features)

    def build(self, ids_shape: Any = None) -> None:
        if not self.built:
            self.embeddings = self._add_tables()

    def _table_configs(self) -> Mapping[str, TableConfig]:
        return self.tables

    def __call__(self, ids: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(ids, Mapping):  # Keras refuses anything but tensors, even under other keys.
            ids = {n: x for n, x in ids.items() if n in self.features or hasattr(x, "shape")}
        return super().__call__(ids, *args, **kwargs)

    def call(
        self,
        ids: Mapping[str, TensorLike],
        weights: Mapping[str, TensorLike] | None = None,
        mask: Mapping[str, Any] | None = None,
        ids_mask: Mapping[str, Any] | None = None,
    ) -> Any:
        self._check_names(ids, weights, mask)
        names, tables = self._order, sorted(set(self.features.values()))
        numbers = {name: number for number, name in enumerate(tables)}
        masks, weights = {**(ids_mask or {}), **given(**(mask or {}))}, weights or {}
        features = [
            Feature(n, numbers[self.features[n]], self.combiners[n], ids[n], weights.get(n))
            for n in names
        ]
        id_filter = self._prepare(features, [masks.get(name) for name in names], tables)
        variables = [self.embeddings[name] for name in tables]
        results = look_up_features(variables, features, id_filter, self.concatenate)
        dtype = tf.as_dtype(self.compute_dtype)
        results = [cast(result, dtype) for result in results]
        return results[0] if self.concatenate else dict(zip(names, results, strict=True))

    def compute_mask(self, ids: Any, previous_mask: Any = None) -> Any:
        """If the call names some masks, Keras passes only those."""
        masks = {n: get_keras_mask(ids[n]) for n in self.features} | given(**(previous_mask or {}))
        masks = {
            n: mask_of_rows(ids[n], masks[n], self.padding_id, c) for n, c in self.combiners.items()
        }
        if not self.concatenate:
            return masks
        # As in Keras's Concatenate, a step counts if it does in any feature.
        is_masked = all(own is not None for own in masks.values())
        return functools.reduce(operator.or_, masks.values()) if is_masked else None

    def compute_output_spec(
        self, ids: Any, weights: Any = None, mask: Any = None, ids_mask: Any = None
    ) -> Any:
        self._check_names(ids, weights, mask)
        specs = {
            n: self._output_spec(ids[n], self.features[n], self.combiners[n]) for n in self._order
        }
        if not self.concatenate:
            return specs
        leading = tf.TensorShape(None)
        for name, spec in specs.items():
            if not leading.is_compatible_with(spec.shape[:-1]):
                raise ValueError(
                    f"feature {name!r} gives shape {spec.shape}, which cannot be concatenated with "
                    f"the features before it, whose shapes start with {tuple(leading)}"
                )
            leading = leading.merge_with(spec.shape[:-1])
        width = sum(spec.shape[-1] for spec in specs.values())
        is_ragged = any(spec.ragged for spec in specs.values())
        return keras.KerasTensor((*leading, width), self.compute_dtype, ragged=is_ragged)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "tables": {name: table.get_config() for name, table in self.tables.items()},
            "features": [[name, self.features[name]] for name in self._order],
            "combiner": dict(self.combiners),
            "concatenate": self.concatenate,
        }

    def _check_names(self, ids: Any, weights: Any, mask: Any) -> None:
        if not isinstance(ids, Mapping):
            raise TypeError(f"ids must be a dict of features, got {type(ids).__name__}")
        for name in self.features:
            if name not in ids:
                raise ValueError(f"ids has no feature {name!r}, only {sorted(ids)}")
        for argument, value in given(weights=weights, mask=mask).items():
            if not isinstance(value, Mapping):
                raise TypeError(
                    f"{argument} must be a dict of features, got {type(value).__name__}"
                )
        for name in weights or ():
            check_choice("a key of weights", name, self.features)
        for name, own in (mask or {}).items():
            if own is not None and name not in ids:  # Keras passes a mask for every key of `ids`.
                check_choice("a key of mask", name, self.features)


def _as_config(name: str, table: Any) -> TableConfig:
    """A copy, since a layer lets go of pretrained rows."""
    if isinstance(table, TableConfig):
        return dataclasses.replace(table)
    if isinstance(table, Mapping):
        return TableConfig(**table)
    rows, width = table
    check_positive(f"the number of rows of tables[{name!r}]", rows)
    check_positive(f"the width of tables[{name!r}]", width)
    return TableConfig(rows, width)
