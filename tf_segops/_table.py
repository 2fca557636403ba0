"""Passing tables to ops without copying them."""

import contextlib
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_segops import _ops, _private
from tf_segops._arguments import LINEAR_COMBINERS, TensorLike, cast


class Table:
    """One or more shards, each a tensor or a variable.

    Once a variable has had a sparse update, an ordinary read copies it, so ops get its handle.
    """

    __slots__ = (
        "_device",
        "_read_type",
        "_sources",
        "dtype",
        "is_scattered",
        "is_variable",
        "shards",
    )

    def __init__(self, shards: list[TensorLike]) -> None:
        self._read_type: tf.DType | None = None
        self._device = ""  # Where the variables are, unless that is where ops run anyway.
        self._sources = shards
        self.is_variable = self.is_scattered = False
        if len(shards) == 1:
            self.shards = [self._open(shards[0])]
            return
        opened = [(self._open(shard), self.dtype) for shard in shards]
        self.shards = [shard for shard, _ in opened]
        self.is_scattered = len({shard.device for shard in self.shards if is_handle(shard)}) > 1
        # One op cannot take handles mixed with tensors, and forward mode has no zero tangent for a
        # handle.
        kinds = {(shard.dtype, dtype) for shard, dtype in opened}
        if not self.is_scattered and (len(kinds) > 1 or _private.has_tangents(self.shards)):
            self.shards = [values_of([shard], dtype)[0] for shard, dtype in opened]
            self.is_variable = False

    def split(self) -> list["Table"]:
        return [Table([source]) for source in self._sources]

    def _open(self, shard: TensorLike) -> tf.Tensor:
        if not isinstance(shard, tf.Tensor):
            if isinstance(shard, keras.Variable):
                shard, self._read_type = _private.unwrap_keras(shard)
            handle = _private.watched_handle(shard)
            if handle is not None:
                self.dtype: tf.DType = shard.dtype
                self.is_variable = True
                self._device = unusual_device(handle)
                return handle
            shard = tf.convert_to_tensor(shard)
        self.dtype = shard.dtype
        return shard

    def snapshot(self) -> None:
        """Fixes the values as they are now, for a gradient that will need them."""
        with placed_on(self._device):
            self.shards = values_of(self.shards, self.dtype)
        self.is_variable = False

    def snapshot_if_differentiated(self, tensors: list[tf.Tensor]) -> None:
        if self.is_variable and _private.may_be_differentiated(tensors):
            self.snapshot()

    def snapshot_for_lookup(
        self, combiner: str, weights: list[tf.Tensor], max_norm: list[tf.Tensor]
    ) -> None:
        if max_norm or combiner not in LINEAR_COMBINERS:
            self.snapshot_if_differentiated(self.shards + weights + max_norm)
        elif weights:
            self.snapshot_if_differentiated(weights)

    def bind(self, twins: _ops.Twins, **attrs: Any) -> Callable[..., tf.Tensor]:
        """The op that takes `shards`."""
        op = (
            twins.on_handles(T=self.dtype, **attrs)
            if self.is_variable
            else twins.on_tensors(**attrs)
        )
        if self._read_type is None and not self._device:
            return op

        def call(*inputs: Any, name: str | None) -> Any:
            # A snapshot is a tensor like any other, which would be sent to wherever the op runs.
            with placed_on(self._device):
                result = op(*inputs, name=name)
            return tf.nest.map_structure(lambda x: cast(x, self._read_type or x.dtype), result)

        return call


def unusual_device(tensor: tf.Tensor) -> str:
    """The tensor's device, unless that is unknown or this process's first CPU."""
    device: str = tensor.device
    return "" if device == "/job:localhost/replica:0/task:0/device:CPU:0" else device


def placed_on(device: str) -> contextlib.AbstractContextManager[Any]:
    return tf.device(device) if device else contextlib.nullcontext()


def shards_of(params: TensorLike) -> list[TensorLike]:
    if isinstance(params, (tf.Tensor, tf.Variable)):
        return [params]
    if isinstance(params, keras.Variable):
        return list(getattr(_private.unwrap_keras(params)[0], "variables", [params]))
    if not isinstance(params, (list, tuple)):
        return list(getattr(params, "variables", [params]))  # A ShardedVariable lists its shards.
    if not params:
        raise ValueError("params must hold at least one shard")
    # Nested lists of numbers are one table, not shards.
    return list(params) if hasattr(params[0], "shape") and params[0].shape != () else [params]


def is_handle(tensor: tf.Tensor) -> bool:
    return tensor.dtype is tf.resource


def values_of(shards: list[tf.Tensor], dtype: tf.DType) -> list[tf.Tensor]:
    return [_ops.snapshot(T=dtype)(shard) if is_handle(shard) else shard for shard in shards]


def read(data: TensorLike) -> tf.Tensor:
    """As `tf.convert_to_tensor`, but shares a variable's memory."""
    if isinstance(data, tf.Tensor):
        return data
    if isinstance(data, keras.Variable):
        data = data.value
    if not isinstance(data, tf.Variable):
        return tf.convert_to_tensor(data)
    table = Table([data])
    table.snapshot()
    return table.shards[0]
