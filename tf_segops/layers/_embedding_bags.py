from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_segops._keras import keras
from tf_segops._keras.calls import get_keras_mask
from tf_segops._lookup.collection import Feature, look_up_features
from tf_segops._lookup.layouts import describe
from tf_segops._lookup.one_table import BAG_COMBINERS, look_up
from tf_segops._runtime.arguments import TensorLike, cast, check_choice
from tf_segops.layers._inputs import given, with_bag_axis
from tf_segops.layers._masks import mask_of_bags
from tf_segops.layers._tables import TableLayer, check_positive, shape_of_bags


@keras.saving.register_keras_serializable("tf_segops")
class EmbeddingBag(TableLayer):
    """Looks up bags of ids in a trained table and reduces each bag to one row.

    >>> layer = so.layers.EmbeddingBag(1000, 16)
    >>> layer(tf.ragged.constant([[3, 14, 15], [], [92]])).shape.as_list()
    [3, 16]

    Args:
      input_dim: The number of rows.
      output_dim: Their width.
      combiner, max_norm, padding_id, bad_indices_policy: As in `embedding_bag`.
      num_shards: The number of variables that hold the rows, for parameter servers.
      embeddings_initializer, embeddings_regularizer, embeddings_constraint: As in
        `keras.layers.Embedding`. The last two act on every row at every step.

    Call arguments:
      ids: Ragged, sparse or padded ids, whose last axis is a bag. With one axis, each id is one.
      weights: A factor per id, of the same kind and layout.
      mask: False for each id to skip, or with one axis less, for each bag.

    Attributes:
      embeddings: The table, or the list of its shards.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        combiner: str = "mean",
        *,
        max_norm: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_positive("input_dim", input_dim)
        check_positive("output_dim", output_dim)
        check_choice("combiner", combiner, BAG_COMBINERS)
        self.input_dim = int(input_dim)
        self.output_dim = int(output_dim)
        self.combiner = combiner
        self.max_norm = max_norm

    def build(self, ids_shape: Any = None) -> None:
        if not self.built:
            self.embeddings = self._add_tables()["embeddings"]

    def _table_sizes(self) -> dict[str, Sequence[int]]:
        return {"embeddings": (self.input_dim, self.output_dim)}

    def _stored_name(self, table: str, index: int, count: int) -> str:
        return "embeddings" if count == 1 else super()._stored_name(table, index, count)

    def call(
        self,
        ids: TensorLike,
        weights: TensorLike | None = None,
        mask: Any = None,
        ids_mask: Any = None,
    ) -> Any:
        """Keras passes the mask of the ids as `ids_mask` when there are other tensors."""
        mask = ids_mask if mask is None else mask
        (ids,), id_filter = self._prepare([ids], [mask], [self.input_dim])
        lookup = describe(ids, with_bag_axis(weights))
        result = look_up(self.embeddings, lookup, self.combiner, id_filter, self.max_norm)
        return cast(result, tf.as_dtype(self.compute_dtype))

    def compute_mask(self, ids: Any, previous_mask: Any = None) -> Any:
        return mask_of_bags(ids, previous_mask, self.padding_id)

    def compute_output_shape(self, ids_shape: Any) -> tuple[int | None, ...]:
        return shape_of_bags(ids_shape, self.output_dim)

    def compute_output_spec(
        self, ids: Any, weights: Any = None, mask: Any = None, ids_mask: Any = None
    ) -> Any:
        return self._output_spec(ids, self.input_dim, self.output_dim)

    def get_config(self) -> dict[str, Any]:
        names = ("input_dim", "output_dim", "combiner", "max_norm")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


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
      tables: The number of rows and the width of each table, by name.
      features: The name of each feature's table. By default each table has a feature of its name.
      combiner: One for all features, or a dict with one for each.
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
        tables: Mapping[str, Sequence[int]],
        features: Mapping[str, str] | None = None,
        combiner: str | Mapping[str, str] = "mean",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        features = {name: name for name in tables} if features is None else dict(features)
        combiners = dict.fromkeys(features, combiner) if isinstance(combiner, str) else combiner
        if not features:
            raise ValueError("features must not be empty")
        for name, (rows, width) in tables.items():
            check_positive(f"the number of rows of tables[{name!r}]", rows)
            check_positive(f"the width of tables[{name!r}]", width)
        for name, table in features.items():
            check_choice(f"features[{name!r}]", table, tables)
            check_choice(f"combiner[{name!r}]", combiners.get(name), BAG_COMBINERS)
        # Sorted, so that saved weights do not depend on the order of a dict.
        self.tables = {name: [int(size) for size in tables[name]] for name in sorted(tables)}
        self.features = features
        self.combiners = {name: combiners[name] for name in features}

    def build(self, ids_shape: Any = None) -> None:
        if not self.built:
            self.embeddings = self._add_tables()

    def _table_sizes(self) -> dict[str, Sequence[int]]:
        return dict(self.tables)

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
    ) -> dict[str, Any]:
        self._check_names(ids, weights, mask)
        names, tables = list(self.features), sorted(set(self.features.values()))
        masks = {**(ids_mask or {}), **given(**(mask or {}))}
        bags, id_filter = self._prepare(
            [ids[n] for n in names],
            [masks.get(n) for n in names],
            [self.tables[table][0] for table in self.features.values()],
        )
        weights = {name: with_bag_axis(own) for name, own in (weights or {}).items()}
        features = [
            Feature(n, tables.index(self.features[n]), self.combiners[n], own, weights.get(n))
            for n, own in zip(names, bags, strict=True)
        ]
        results = look_up_features([self.embeddings[name] for name in tables], features, id_filter)
        dtype = tf.as_dtype(self.compute_dtype)
        return {name: cast(result, dtype) for name, result in zip(names, results, strict=True)}

    def compute_mask(self, ids: Any, previous_mask: Any = None) -> Any:
        """If the call names some masks, Keras passes only those."""
        masks = {n: get_keras_mask(ids[n]) for n in self.features} | given(**(previous_mask or {}))
        return {n: mask_of_bags(ids[n], masks[n], self.padding_id) for n in self.features}

    def compute_output_spec(
        self, ids: Any, weights: Any = None, mask: Any = None, ids_mask: Any = None
    ) -> Any:
        self._check_names(ids, weights, mask)
        return {
            name: self._output_spec(ids[name], *self.tables[table])
            for name, table in self.features.items()
        }

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "tables": {name: list(shape) for name, shape in self.tables.items()},
            "features": dict(self.features),
            "combiner": dict(self.combiners),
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
