import contextlib
import copy
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_segops._keras import keras
from tf_segops._keras.calls import making_real_variables
from tf_segops._lookup.collection import Feature
from tf_segops._lookup.description import IdFilter, Lookup
from tf_segops._runtime import ops
from tf_segops._runtime.checkpoints import Restorer, Saved
from tf_segops._runtime.devices import placed_on
from tf_segops._tables.keys import hash_keys
from tf_segops._tables.placement import device_for_tables
from tf_segops._tables.restoring import check_optimizers, mark_as_shard, restore_table
from tf_segops.layers._base import FusedLayer
from tf_segops.layers._batch_l2 import sum_of_squares
from tf_segops.layers._inputs import (
    arrange_bags,
    as_keys,
    check_id_type,
    check_key_type,
    from_lists,
    given,
    integer_ids,
    should_compile,
)
from tf_segops.layers._masks import apply_mask
from tf_segops.layers._table_config import TableConfig, check_positive


class TableLayer(Restorer, FusedLayer):
    """What the embedding layers share: their options, their tables, and how they prepare ids."""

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
        IdFilter.of(padding_id, bad_indices_policy)
        check_positive("num_shards", num_shards)
        self.padding_id = padding_id
        self.bad_indices_policy = bad_indices_policy
        self.num_shards = num_shards
        self.embeddings_initializer = keras.initializers.get(embeddings_initializer)
        self.embeddings_regularizer = keras.regularizers.get(embeddings_regularizer)
        self.embeddings_constraint = keras.constraints.get(embeddings_constraint)
        self.supports_masking = True
        self._starts_frozen: frozenset[int] = frozenset()

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "padding_id": self.padding_id,
            "bad_indices_policy": self.bad_indices_policy,
            "num_shards": self.num_shards,
            "embeddings_initializer": keras.initializers.serialize(self.embeddings_initializer),
            "embeddings_regularizer": keras.regularizers.serialize(self.embeddings_regularizer),
            "embeddings_constraint": keras.constraints.serialize(self.embeddings_constraint),
            **({"frozen": frozen} if (frozen := self._frozen()) else {}),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        layer = super().from_config({k: v for k, v in config.items() if k != "frozen"})
        layer._starts_frozen = frozenset(config.get("frozen", ()))
        return layer

    def _frozen(self) -> list[int]:
        """The weights frozen one by one. Keras stores weights and slots in an order that depends on
        them, but does not store which they are."""
        if not self.built:
            return sorted(self._starts_frozen)
        return [i for i, weight in enumerate(self.weights) if self.trainable > weight.trainable]

    def __call__(self, ids: Any, weights: Any = None, mask: Any = None, **kwargs: Any) -> Any:
        ids = from_lists(ids)
        kwargs |= given(weights=from_lists(weights, ids), mask=from_lists(mask))
        return super().__call__(ids, **kwargs)

    def _table_configs(self) -> Mapping[str, TableConfig]:
        raise NotImplementedError

    def _shards_of(self, table: str) -> list[Any]:
        count = self._count_shards(self._table_configs()[table].rows)
        return [getattr(self, self._stored_name(table, index, count)) for index in range(count)]

    def _add_tables(self) -> dict[str, Any]:
        """Each table is one variable, or a list of shards."""
        saved = self.kept_until_built()
        with contextlib.nullcontext() if saved is None else making_real_variables():
            with placed_on(device_for_tables()):
                tables = {name: self._add_shards(name) for name in self._table_configs()}
            # `tf.train.Checkpoint` sees a layer's attributes, but not into its lists and dicts.
            for name, shards in tables.items():
                for index, shard in enumerate(shards):
                    setattr(self, self._stored_name(name, index, len(shards)), shard)
            if saved is not None:
                self._restore_recut_tables(saved)
        for index in self._starts_frozen:
            self.weights[index].trainable = False
        return {name: shards[0] if len(shards) == 1 else shards for name, shards in tables.items()}

    def _add_shards(self, name: str) -> list[Any]:
        config = self._table_configs()[name]
        rows, width = config.rows, config.width
        count, shards, start = self._count_shards(rows), [], 0
        for index in range(count):
            end = start + rows // count + (index < rows % count)
            shard = self.add_weight(
                shape=(end - start, width),
                initializer=self._initializer_for(slice(start, end), config),
                regularizer=self.embeddings_regularizer,
                constraint=self.embeddings_constraint,
                autocast=False,
                name=self._variable_name(name + (f"_{index}" if count > 1 else "")),
            )
            mark_as_shard(shard)
            shards.append(shard)
            start = end
        if config.is_pretrained:
            config.initializer = None  # The rows may be large.
        return shards

    def _count_shards(self, rows: int) -> int:
        return min(self.num_shards, rows)

    def _variable_name(self, name: str) -> str:
        """One that a graph takes for an op, and that no other weight has."""
        name = re.sub("^(?![A-Za-z0-9.])", "table", re.sub(r"[^A-Za-z0-9_.\-]", "_", name))
        taken = {weight.name for weight in self.weights}
        while name in taken:
            name += "_"
        return name

    def _stored_name(self, table: str, index: int, count: int) -> str:
        """The attribute, which checkpoints store, of one of `count` shards."""
        return f"table:{table}:{index}"

    def on_restore(self, saved: Saved) -> None:
        recut = self._recut_tables(saved)
        for name, shards in recut.items():
            check_optimizers(self, name, shards)
        if self.built:
            self._check_order(saved, recut)
            self._restore_recut_tables(saved)
            return
        self.keep_until_built(saved)
        for shard in (shard for shards in recut.values() for shard in shards):
            shard.take(self)

    def _check_order(self, saved: Saved, recut: Collection[str]) -> None:
        """An optimizer that was restored first has paired its variables by position."""
        children = saved.children()
        for name, config in self._table_configs().items():
            count = 0 if name in recut else self._count_shards(config.rows)
            for key in (self._stored_name(name, index, count) for index in range(count)):
                if key in children and children[key].is_taken_by_another(getattr(self, key)):
                    raise ValueError(
                        f"the checkpoint's optimizer would put table {name!r} of {self.name} in "
                        "another variable. Freeze the weights that were frozen when it was saved"
                    )

    def _recut_tables(self, saved: Saved) -> dict[str, list[Saved]]:
        """The saved shards of each table that now has another number of them."""
        children, tables = saved.children(), {}
        for name, config in self._table_configs().items():
            shards: list[Saved] = []
            while shard := children.get(self._stored_name(name, len(shards), 2)):
                shards.append(shard)
            if whole := not shards and children.get(self._stored_name(name, 0, 1)):
                shards = [whole]
            if len(shards) not in (0, self._count_shards(config.rows)):
                tables[name] = shards
        return tables

    def _restore_recut_tables(self, saved: Saved) -> None:
        for name, old in self._recut_tables(saved).items():
            restore_table(self, name, old, self._shards_of(name))

    def _initializer_for(self, rows: slice, config: TableConfig) -> Any:
        initializer = config.initializer
        if config.is_pretrained:
            return lambda shape, dtype: keras.ops.convert_to_tensor(initializer[rows], dtype)
        initializer = initializer or self.embeddings_initializer
        is_constant = type(initializer) is keras.initializers.Constant
        if is_constant and np.shape(initializer.value) == (config.rows, config.width):
            return keras.initializers.Constant(initializer.value[rows])
        if isinstance(getattr(initializer, "seed", None), int):
            # It would give the same numbers on every call.
            initializer = copy.copy(initializer)
            initializer.seed += len(self.weights)
        return initializer

    def _prepare(
        self, features: Sequence[Feature], masks: Sequence[Any], tables: Sequence[str]
    ) -> IdFilter:
        """Gives the features row numbers for ids, with padding for those that are masked, and adds
        their losses. `tables` names their tables. Returns the filter that skips padding."""
        configs = [self._table_configs()[name] for name in tables]
        for feature in features:
            config = configs[feature.table]
            feature.is_keyed = config.is_keyed
            feature.ids = (
                as_keys(feature.ids) if config.is_keyed else integer_ids(feature.ids, config.rows)
            )
        if keyed := [feature for feature in features if feature.is_keyed]:
            sizes = [configs[feature.table].rows for feature in keyed]
            rows = hash_keys([feature.ids for feature in keyed], sizes, self.padding_id)
            for feature, own in zip(keyed, rows, strict=True):
                feature.ids = own

        padding_id = self.padding_id
        filler = tf.int64.min if padding_id is None else padding_id
        for feature, mask in zip(features, masks, strict=True):
            if mask is not None:
                feature.ids = apply_mask(feature.ids, mask, -1 if feature.is_keyed else filler)
                padding_id = padding_id if feature.is_keyed else filler
            arrange_bags(feature)
        id_filter = IdFilter.of(padding_id, self.bad_indices_policy)

        for number, (name, config) in enumerate(zip(tables, configs, strict=True)):
            if config.batch_l2 and ops.substitute.get() is None:  # A portable export has no losses.
                self._add_batch_l2(
                    name, [f.describe(id_filter) for f in features if f.table == number]
                )
        return id_filter

    def _add_batch_l2(self, table: str, lookups: list[Lookup]) -> None:
        config, shards = self._table_configs()[table], self._shards_of(table)
        if any(shard.trainable for shard in shards):
            squares = sum_of_squares(shards, config.rows, lookups)
            # Keras averages this over the replicas, each of which has only its part of the batch.
            replicas = tf.distribute.get_strategy().num_replicas_in_sync
            self.add_loss(config.batch_l2 * replicas * squares)

    def _output_spec(self, ids: Any, table: str, combiner: str | None) -> Any:
        config = self._table_configs()[table]
        if config.is_keyed:
            check_key_type(tf.as_dtype(ids.dtype))
        else:
            check_id_type(ids.dtype, config.rows)
        self.supports_jit &= should_compile([ids])
        shape = shape_of_rows(ids.shape, combiner, config.width)
        is_ragged = (ids.ragged or (ids.sparse and combiner is None)) and len(shape) > 2
        return keras.KerasTensor(shape, self.compute_dtype, ragged=is_ragged)


def shape_of_rows(
    ids_shape: Sequence[int | None], combiner: str | None, width: int
) -> tuple[int | None, ...]:
    return (*(ids_shape if combiner is None else ids_shape[: max(len(ids_shape) - 1, 1)]), width)
