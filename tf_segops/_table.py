"""Passing tables to ops without copying them."""

import contextlib
import copy
import functools
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_segops import _ops, _private
from tf_segops._arguments import TensorLike, as_tensor, cast
from tf_segops._keras.stock_optimizers import mark_as_table
from tf_segops._runtime import junction

_GATHERED_ON_A_GPU = (
    tf.float16,
    tf.bfloat16,
    tf.float32,
    tf.float64,
    tf.int64,
    tf.bool,
)  # By stock.


class Table:
    """One or more shards, each a tensor or a variable.

    Once a variable has had a sparse update, an ordinary read copies it, so ops get its handle.
    """

    __slots__ = (
        "_device",
        "_read_type",
        "_sources",
        "dtype",
        "is_out_of_reach",
        "is_scattered",
        "is_variable",
        "shards",
    )

    def __init__(self, shards: list[TensorLike]) -> None:
        self._read_type: tf.DType | None = None
        self._device = ""  # Where the variables are, unless that is where ops run anyway.
        self._sources = shards
        self.is_variable = False
        self.is_scattered = False  # On several devices.
        self.is_out_of_reach = False  # On a GPU, in a build without CUDA.
        if len(shards) == 1:
            self.shards = [self._open(shards[0])[0]]
            return
        opened = [(*self._open(shard), self.dtype) for shard in shards]
        self.shards = [shard for shard, _, _ in opened]
        self.is_scattered = len({device for _, device, _ in opened if device is not None}) > 1
        # One op cannot take handles mixed with tensors.
        kinds = {(shard.dtype, dtype) for shard, _, dtype in opened}
        if not self.is_scattered and (len(kinds) > 1 or _private.has_tangents(self.shards)):
            self.read()

    def _open(self, shard: TensorLike) -> tuple[tf.Tensor, str | None]:
        """What to pass to an op, and its device if it is a variable."""
        if isinstance(shard, tf.Tensor):
            shard = as_tensor(shard)
            self.dtype: tf.DType = shard.dtype
            return shard, None
        if isinstance(shard, keras.Variable):
            shard, self._read_type = _private.unwrap_keras(shard)
        opened = _private.watched_handle(shard)
        if opened is None and not _private.is_reference_variable(shard):
            return self._open(as_tensor(shard))
        self.dtype = shard.dtype
        if opened is None:
            opened = tf.convert_to_tensor(shard)  # Which shares its memory.
            self.dtype = opened.dtype
        device: str = opened.device
        if is_handle(opened) and _ops.substitute.get() is None:
            if "CPU" not in device and _lacks_kernels(device, self.dtype):
                if _private.gpu_table_types() or self.dtype not in _GATHERED_ON_A_GPU:
                    return tf.convert_to_tensor(shard), None
                self.is_out_of_reach = True
            if _private.may_be_differentiated(opened):
                mark_as_table(shard)
                opened = junction.alias_of(opened)
        self.is_variable = True
        self._device = "" if self.is_out_of_reach else unusual_device(device)
        return opened, device

    def split(self) -> list["Table"]:
        return [Table([source]) for source in self._sources]

    def part(self, index: int) -> "Table":
        """One of the shards, which are on one device."""
        part = copy.copy(self)
        part.shards, part._sources = [self.shards[index]], [self._sources[index]]
        return part

    def read(self) -> None:
        """Puts tensors in place of variables, which may copy them."""
        storage = (
            _private.unwrap_keras(x)[0] if isinstance(x, keras.Variable) else x
            for x in self._sources
        )
        self.shards = list(map(as_tensor, storage))
        self.is_variable = self.is_out_of_reach = False

    def read_if_tangents(self, others: list[tf.Tensor]) -> None:
        """Forward mode has no zero tangent for a handle, to go with those of `others`."""
        if self.is_variable and others and _private.has_tangents(others):
            self.read()

    def fetch(self, indices: tf.Tensor, segment_ids: tf.Tensor, num_rows: tf.Tensor) -> tf.Tensor:
        """Becomes just the rows in use, which a stock op gathers. Returns the new `indices`."""
        rows, positions = _ops.unique_rows()(segment_ids, indices, num_rows)
        self.shards = [
            tf.raw_ops.ResourceGather(resource=self.shards[0], indices=rows, dtype=self.dtype)
        ]
        self.is_variable = self.is_out_of_reach = False
        return positions

    def bind(self, twins: _ops.Twins, **attrs: Any) -> Callable[..., Any]:
        """The op that takes `shards`, run beside them."""
        if is_handle(self.shards[0]):
            op = twins.on_handles(T=self.dtype, **attrs)
        else:
            op = twins.on_tensors(**attrs)
        if not self._device:
            return op

        def call(*inputs: Any, name: str | None) -> Any:
            with tf.device(self._device):
                return op(*inputs, name=name)

        return call

    def as_read(self, result: tf.Tensor) -> tf.Tensor:
        """Casts a result as Keras's mixed precision would have cast the table."""
        return result if self._read_type is None else cast(result, self._read_type)


def _lacks_kernels(device: str, dtype: tf.DType) -> bool:
    # A function's argument, or a variable made in a graph, is placed later.
    may_be_on_gpu = "device:GPU" in device or bool(tf.config.get_visible_devices("GPU"))
    return may_be_on_gpu and dtype not in _private.gpu_table_types()


@functools.cache
def _ops_run_on_the_cpu() -> bool:
    return not tf.config.get_visible_devices("GPU")


def unusual_device(device: str) -> str:
    """The device, unless that is where ops run anyway."""
    is_first_cpu = device == "/job:localhost/replica:0/task:0/device:CPU:0"
    return "" if is_first_cpu and _ops_run_on_the_cpu() else device


def placed_on(device: str) -> contextlib.AbstractContextManager[Any]:
    return tf.device(device) if device else contextlib.nullcontext()


def shards_of(params: TensorLike) -> list[TensorLike]:
    if isinstance(params, (tf.Tensor, tf.Variable)):
        return [params]
    if isinstance(params, keras.Variable):
        return list(getattr(_private.unwrap_keras(params)[0], "variables", [params]))
    if _private.is_partitioned_variable(params):
        parts = list(params)
        is_cut_into_rows = all(part.shape[1:] == params.shape[1:] for part in parts)
        return parts if is_cut_into_rows else [params]
    if not isinstance(params, (list, tuple)):
        return list(getattr(params, "variables", [params]))  # A ShardedVariable lists its shards.
    if not params:
        raise ValueError("params must hold at least one shard")
    # Nested lists of numbers are one table, not shards.
    if not hasattr(params[0], "shape") or params[0].shape == ():
        return [params]
    return [shard for item in params for shard in shards_of(item)]


def is_handle(tensor: tf.Tensor) -> bool:
    return tensor.dtype is tf.resource
