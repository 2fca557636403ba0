"""Passing tables to ops without copying them."""

import copy
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_segops._keras import keras
from tf_segops._keras.stock_optimizers import mark_as_table
from tf_segops._keras.variables import storage_of, unwrap_keras
from tf_segops._runtime import junction, ops
from tf_segops._runtime.arguments import TensorLike, as_tensor, cast, without_int16
from tf_segops._runtime.devices import gpu_table_types, unusual_device
from tf_segops._runtime.shapes import as_int64, count_rows
from tf_segops._runtime.tapes import has_tangents, may_be_differentiated
from tf_segops._runtime.variables import is_handle, is_reference_variable, watched_handle
from tf_segops._tables.placement import GATHERED_ON_A_GPU, lacks_kernels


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
        "is_variable",
        "shards",
        "spans_devices",
    )

    def __init__(self, shards: list[TensorLike]) -> None:
        self._read_type: tf.DType | None = None
        self._device = ""  # Where the variables are, unless that is where ops run anyway.
        self._sources = shards
        self.is_variable = False
        self.spans_devices = False  # On several devices.
        self.is_out_of_reach = False  # On a GPU, in a build without CUDA.
        if len(shards) == 1:
            self.shards = [self._open(shards[0])[0]]
            return
        opened = [(*self._open(shard), self.dtype) for shard in shards]
        self.shards = [shard for shard, _, _ in opened]
        self.spans_devices = len({device for _, device, _ in opened if device is not None}) > 1
        # One op cannot take handles mixed with tensors.
        kinds = {(shard.dtype, dtype) for shard, _, dtype in opened}
        if not self.spans_devices and (len(kinds) > 1 or has_tangents(self.shards)):
            self.read()

    def _open(self, shard: TensorLike) -> tuple[tf.Tensor, str | None]:
        """What to pass to an op, and its device if it is a variable."""
        if isinstance(shard, tf.Tensor):
            shard = as_tensor(shard)
            self.dtype: tf.DType = shard.dtype
            return shard, None
        if isinstance(shard, keras.Variable):
            shard, self._read_type = unwrap_keras(shard)
        opened = watched_handle(shard)
        if opened is None and not is_reference_variable(shard):
            return self._open(as_tensor(shard))
        self.dtype = shard.dtype
        if opened is None:
            opened = tf.convert_to_tensor(shard)  # Which shares its memory.
            self.dtype = opened.dtype
        device: str = opened.device
        if is_handle(opened) and ops.substitute.get() is None:
            if "CPU" not in device and lacks_kernels(device, self.dtype):
                if gpu_table_types() or self.dtype not in GATHERED_ON_A_GPU:
                    return tf.convert_to_tensor(shard), None
                self.is_out_of_reach = True
            if may_be_differentiated(opened):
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
        self.shards = [as_tensor(storage_of(source)) for source in self._sources]
        self.is_variable = self.is_out_of_reach = False

    def read_if_tangents(self, others: list[tf.Tensor]) -> None:
        """Forward mode has no zero tangent for a handle, to go with those of `others`."""
        if self.is_variable and others and has_tangents(others):
            self.read()

    def fetch(self, indices: tf.Tensor, segment_ids: tf.Tensor) -> tf.Tensor:
        """Becomes just the rows in use, which a stock op gathers. Returns the new `indices`."""
        num_rows = as_int64(count_rows(self.shards))
        rows, positions = ops.unique_rows()(segment_ids, without_int16(indices), num_rows)
        self.shards = [
            tf.raw_ops.ResourceGather(resource=self.shards[0], indices=rows, dtype=self.dtype)
        ]
        self.is_variable = self.is_out_of_reach = False
        return positions

    def bind(self, twins: ops.Twins, **attrs: Any) -> Callable[..., Any]:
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
