import copy
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_segops._arguments import TensorLike, cast, check_choice
from tf_segops._bag_collection import Feature, look_up_features
from tf_segops._embedding_bag import BAG_COMBINERS, bag_rules, look_up
from tf_segops.layers._base import FusedLayer
from tf_segops.layers._inputs import (
    apply_mask,
    from_lists,
    given,
    integer_ids,
    mask_of_bags,
    should_compile,
)


class _Tables(FusedLayer):
    """What the two layers share: their options, and how they make tables and treat masks."""

    def __init__(
        self,
        *,
        padding_id: int | None = None,
        bad_indices_policy: str = "ERROR",
        num_shards: int = 1,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        embeddings_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        bag_rules(padding_id, bad_indices_policy)
        _check_positive("num_shards", num_shards)
        self.padding_id = padding_id
        self.bad_indices_policy = bad_indices_policy
        self.num_shards = num_shards
        self.embeddings_initializer = keras.initializers.get(embeddings_initializer)
        self.embeddings_regularizer = keras.regularizers.get(embeddings_regularizer)
        self.embeddings_constraint = keras.constraints.get(embeddings_constraint)
        self.supports_masking = True

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "padding_id": self.padding_id,
            "bad_indices_policy": self.bad_indices_policy,
            "num_shards": self.num_shards,
            "embeddings_initializer": keras.initializers.serialize(self.embeddings_initializer),
            "embeddings_regularizer": keras.regularizers.serialize(self.embeddings_regularizer),
            "embeddings_constraint": keras.constraints.serialize(self.embeddings_constraint),
        }

    def __call__(self, ids: Any, weights: Any = None, mask: Any = None, **kwargs: Any) -> Any:
        ids = from_lists(ids)
        kwargs |= given(weights=from_lists(weights, ids), mask=from_lists(mask))
        return super().__call__(ids, **kwargs)

    def _add_table(self, name: str, rows: int, width: int) -> Any:
        """One variable, or a list of shards."""
        count, shards, start = min(self.num_shards, rows), [], 0
        for index in range(count):
            end = start + rows // count + (index < rows % count)
            shard = self.add_weight(
                shape=(end - start, width),
                initializer=self._initializer_for(slice(start, end), (rows, width)),
                regularizer=self.embeddings_regularizer,
                constraint=self.embeddings_constraint,
                autocast=False,
                name=name.replace("/", "_") + (f"_{index}" if count > 1 else ""),
            )
            shards.append(shard)
            start = end
        return shards[0] if count == 1 else shards

    def _track(self, name: str, table: Any) -> None:
        """`tf.train.Checkpoint` sees a layer's attributes, but not into its lists and dicts.

        Checkpoints store these names.
        """
        for index, shard in enumerate(table if isinstance(table, list) else [table]):
            setattr(self, f"table:{name}:{index}", shard)

    def _initializer_for(self, rows: slice, table_shape: tuple[int, int]) -> Any:
        initializer = self.embeddings_initializer
        if (
            type(initializer) is keras.initializers.Constant
            and np.shape(initializer.value) == table_shape
        ):
            return keras.initializers.Constant(initializer.value[rows])
        if isinstance(getattr(initializer, "seed", None), int):
            # It would give the same numbers on every call.
            initializer = copy.copy(initializer)
            initializer.seed += len(self.weights)
        return initializer

    def _prepare(
        self, ids: Sequence[Any], masks: Sequence[Any]
    ) -> tuple[list[Any], dict[str, Any]]:
        """Turns masked ids into padding, and gives the rules that skip it."""
        padding_id, ids = self.padding_id, [integer_ids(item) for item in ids]
        if any(mask is not None for mask in masks):
            padding_id = tf.int64.min if padding_id is None else padding_id
            ids = [apply_mask(*pair, padding_id) for pair in zip(ids, masks, strict=True)]
        return ids, bag_rules(padding_id, self.bad_indices_policy)

    def _output_spec(self, ids: Any, width: int) -> keras.KerasTensor:
        self.supports_jit &= should_compile([ids])
        shape = (*ids.shape[:-1], width)
        return keras.KerasTensor(shape, self.compute_dtype, ragged=ids.ragged and len(shape) > 2)


def _check_positive(name: str, value: object) -> None:
    if not hasattr(value, "__index__") or value.__index__() < 1:
        raise ValueError(f"{name} must be a positive integer, got {value!r}")


@keras.saving.register_keras_serializable("tf_segops")
class EmbeddingBag(_Tables):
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
      ids: Ragged, sparse or padded ids, whose last axis is a bag.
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
        _check_positive("input_dim", input_dim)
        _check_positive("output_dim", output_dim)
        check_choice("combiner", combiner, BAG_COMBINERS)
        self.input_dim = int(input_dim)
        self.output_dim = int(output_dim)
        self.combiner = combiner
        self.max_norm = max_norm

    def build(self, ids_shape: Any = None) -> None:
        if self.built:
            return
        self.embeddings = self._add_table("embeddings", self.input_dim, self.output_dim)
        if isinstance(self.embeddings, list):
            self._track("embeddings", self.embeddings)

    def call(
        self,
        ids: TensorLike,
        weights: TensorLike | None = None,
        mask: Any = None,
        ids_mask: Any = None,
    ) -> Any:
        """Keras passes the mask of the ids as `ids_mask` when there are other tensors."""
        (ids,), rules = self._prepare([ids], [ids_mask if mask is None else mask])
        result = look_up(self.embeddings, ids, weights, self.combiner, self.max_norm, None, rules)
        return cast(result, tf.as_dtype(self.compute_dtype))

    def compute_mask(self, ids: Any, previous_mask: Any) -> Any:
        return mask_of_bags(ids, previous_mask)

    def compute_output_shape(self, ids_shape: Any) -> tuple[int | None, ...]:
        return (*ids_shape[:-1], self.output_dim)

    def compute_output_spec(
        self, ids: Any, weights: Any = None, mask: Any = None, ids_mask: Any = None
    ) -> Any:
        return self._output_spec(ids, self.output_dim)

    def get_config(self) -> dict[str, Any]:
        names = ("input_dim", "output_dim", "combiner", "max_norm")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


@keras.saving.register_keras_serializable("tf_segops")
class EmbeddingBagCollection(_Tables):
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
            _check_positive(f"the number of rows of tables[{name!r}]", rows)
            _check_positive(f"the width of tables[{name!r}]", width)
        for name, table in features.items():
            check_choice(f"features[{name!r}]", table, tables)
            check_choice(f"combiner[{name!r}]", combiners.get(name), BAG_COMBINERS)
        # Sorted, so that saved weights do not depend on the order of a dict.
        self.tables = {name: [int(size) for size in tables[name]] for name in sorted(tables)}
        self.features = features
        self.combiners = {name: combiners[name] for name in features}

    def build(self, ids_shape: Any = None) -> None:
        if self.built:
            return
        self.embeddings = {name: self._add_table(name, *size) for name, size in self.tables.items()}
        for name, table in self.embeddings.items():
            self._track(name, table)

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
        self._check_names(ids, weights)
        names, tables = list(self.features), sorted(set(self.features.values()))
        masks = {**(ids_mask or {}), **given(**(mask or {}))}
        bags, rules = self._prepare([ids[n] for n in names], [masks.get(n) for n in names])
        features = [
            Feature(
                n, tables.index(self.features[n]), self.combiners[n], own, (weights or {}).get(n)
            )
            for n, own in zip(names, bags, strict=True)
        ]
        results = look_up_features([self.embeddings[name] for name in tables], features, rules)
        dtype = tf.as_dtype(self.compute_dtype)
        return {name: cast(result, dtype) for name, result in zip(names, results, strict=True)}

    def compute_mask(self, ids: Any, previous_mask: Any) -> Any:
        return {n: mask_of_bags(ids[n], (previous_mask or {}).get(n)) for n in self.features}

    def compute_output_spec(
        self, ids: Any, weights: Any = None, mask: Any = None, ids_mask: Any = None
    ) -> Any:
        self._check_names(ids, weights)
        return {
            name: self._output_spec(ids[name], self.tables[table][1])
            for name, table in self.features.items()
        }

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "tables": {name: list(shape) for name, shape in self.tables.items()},
            "features": dict(self.features),
            "combiner": dict(self.combiners),
        }

    def _check_names(self, ids: Any, weights: Any) -> None:
        if not isinstance(ids, Mapping):
            raise TypeError(f"ids must be a dict of features, got {type(ids).__name__}")
        for name in self.features:
            if name not in ids:
                raise ValueError(f"ids has no feature {name!r}, only {sorted(ids)}")
        for name in weights or ():
            check_choice("a key of weights", name, self.features)
