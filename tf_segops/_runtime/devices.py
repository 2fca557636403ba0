"""Where ops run."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

from tf_segops._runtime.library import build_info


@functools.cache
def _ops_run_on_the_cpu() -> bool:
    return not tf.config.get_visible_devices("GPU")


def unusual_device(device: str) -> str:
    """The device, unless that is where ops run anyway."""
    is_first_cpu = device == "/job:localhost/replica:0/task:0/device:CPU:0"
    return "" if is_first_cpu and _ops_run_on_the_cpu() else device


def placed_on(device: str) -> contextlib.AbstractContextManager[Any]:
    return tf.device(device) if device else contextlib.nullcontext()


@functools.cache
def _gpu_kernels(op_type: str) -> list[Any]:
    tf.config.list_physical_devices()  # At which the library registers those that can run.
    registered = kernels.get_registered_kernels_for_op(op_type).kernel
    return [kernel for kernel in registered if kernel.device_type == "GPU"]


@functools.cache
def gpu_table_types() -> frozenset[tf.DType]:
    """The dtypes of variables that ops read in place on a GPU: none if no kernel can run there."""
    return frozenset(
        tf.as_dtype(number)
        for kernel in _gpu_kernels("Segops>ResourceSegmentReduce")
        for number in kernel.constraint[0].allowed_values.list.type
    )


@functools.cache
def may_use_a_gpu() -> bool:
    if _ops_run_on_the_cpu():
        return False
    if not build_info()["cuda_targets"]:  # The library itself gives any other reason.
        tf.get_logger().warning(
            "tf_segops runs its ops on the CPU, since it was built without nvcc."
        )
    return bool(gpu_table_types())


def is_settled(device: str) -> bool:
    """A variable that a function is passed has no device until that runs."""
    return "device:" in device or _ops_run_on_the_cpu()


def host_constant(value: Any, dtype: tf.DType) -> tf.Tensor:
    """TensorFlow would put it on a GPU, from where each op that needs it must wait for a copy."""
    with placed_on("CPU:0" if may_use_a_gpu() else ""):
        return tf.constant(value, dtype)


def with_host_constants(op_type: str, inputs: Sequence[Any]) -> list[Any]:
    """For an op in a graph. The sizes that its kernel reads on the host stay there, if known."""
    on_host = {name for kernel in _gpu_kernels(op_type) for name in kernel.host_memory_arg}

    def moved(item: Any) -> Any:
        # A new constant would cut a float from its gradient.
        value = tf.get_static_value(item) if tf.is_tensor(item) and item.dtype.is_integer else None
        return item if value is None else host_constant(value, item.dtype)

    return [
        tf.nest.map_structure(moved, given) if argument.name in on_host else given
        for argument, given in zip(op_def_registry.get(op_type).input_arg, inputs, strict=True)
    ]
