import contextlib
import copy
import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_segops._keras import keras
from tf_segops._keras.calls import making_real_variables
from tf_segops._lookup.description import IdFilter
from tf_segops._runtime.checkpoints import Restorer, Saved
from tf_segops._runtime.devices import placed_on
from tf_segops._tables.placement import device_for_tables
from tf_segops._tables.restoring import check_optimizers, mark_as_shard, restore_table
from tf_segops.layers._base import FusedLayer
from tf_segops.layers._inputs import (
    check_id_type,
    from_lists,
    given,
    integer_ids,
    should_compile,
    with_bag_axis,
)
from tf_segops.layers._masks import apply_mask


class TableLayer(Restorer, FusedLayer):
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

    def _table_sizes(self) -> dict[str, Sequence[int]]:
        """The number of rows and the width of each table, by name."""
        raise NotImplementedError

    def _add_tables(self) -> dict[str, Any]:
        """Each table is one variable, or a list of shards."""
        saved = self.kept_until_built()
        with contextlib.nullcontext() if saved is None else making_real_variables():
            with placed_on(device_for_tables()):
                sizes = self._table_sizes().items()
                tables = {name: self._add_shards(name, *size) for name, size in sizes}
            # `tf.train.Checkpoint` sees a layer's attributes, but not into its lists and dicts.
            for name, shards in tables.items():
                for index, shard in enumerate(shards):
                    setattr(self, self._stored_name(name, index, len(shards)), shard)
            if saved is not None:
                self._restore_recut_tables(saved)
        for index in self._starts_frozen:
            self.weights[index].trainable = False
        return {name: shards[0] if len(shards) == 1 else shards for name, shards in tables.items()}

    def _add_shards(self, name: str, rows: int, width: int) -> list[Any]:
        count, shards, start = self._count_shards(rows), [], 0
        for index in range(count):
            end = start + rows // count + (index < rows % count)
            shard = self.add_weight(
                shape=(end - start, width),
                initializer=self._initializer_for(slice(start, end), (rows, width)),
                regularizer=self.embeddings_regularizer,
                constraint=self.embeddings_constraint,
                autocast=False,
                name=self._variable_name(name + (f"_{index}" if count > 1 else "")),
            )
            mark_as_shard(shard)
            shards.append(shard)
            start = end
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
        for name, (rows, _) in self._table_sizes().items():
            count = 0 if name in recut else self._count_shards(rows)
            for key in (self._stored_name(name, index, count) for index in range(count)):
                if key in children and children[key].is_taken_by_another(getattr(self, key)):
                    raise ValueError(
                        f"the checkpoint's optimizer would put table {name!r} of {self.name} in "
                        "another variable. Freeze the weights that were frozen when it was saved"
                    )

    def _recut_tables(self, saved: Saved) -> dict[str, list[Saved]]:
        """The saved shards of each table that now has another number of them."""
        children, tables = saved.children(), {}
        for name, (rows, _) in self._table_sizes().items():
            shards: list[Saved] = []
            while shard := children.get(self._stored_name(name, len(shards), 2)):
                shards.append(shard)
            if whole := not shards and children.get(self._stored_name(name, 0, 1)):
                shards = [whole]
            if len(shards) not in (0, self._count_shards(rows)):
                tables[name] = shards
        return tables

    def _restore_recut_tables(self, saved: Saved) -> None:
        for name, old in self._recut_tables(saved).items():
            count = self._count_shards(self._table_sizes()[name][0])
            new = [getattr(self, self._stored_name(name, i, count)) for i in range(count)]
            restore_table(self, name, old, new)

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
        self, ids: Sequence[Any], masks: Sequence[Any], num_rows: Sequence[int]
    ) -> tuple[list[Any], IdFilter]:
        """Turns masked ids into padding, and gives the filter that skips it."""
        padding_id, ids = self.padding_id, list(map(integer_ids, ids, num_rows))
        if any(mask is not None for mask in masks):
            padding_id = tf.int64.min if padding_id is None else padding_id
            ids = [apply_mask(*pair, padding_id) for pair in zip(ids, masks, strict=True)]
        return list(map(with_bag_axis, ids)), IdFilter.of(padding_id, self.bad_indices_policy)

    def _output_spec(self, ids: Any, rows: int, width: int) -> keras.KerasTensor:
        check_id_type(ids.dtype, rows)
        self.supports_jit &= should_compile([ids])
        shape = shape_of_bags(ids.shape, width)
        return keras.KerasTensor(shape, self.compute_dtype, ragged=ids.ragged and len(shape) > 2)


def check_positive(name: str, value: object) -> None:
    if not hasattr(value, "__index__") or value.__index__() < 1:
        raise ValueError(f"{name} must be a positive integer, got {value!r}")


def shape_of_bags(ids_shape: Sequence[int | None], width: int) -> tuple[int | None, ...]:
    return (*ids_shape[: max(len(ids_shape) - 1, 1)], width)
