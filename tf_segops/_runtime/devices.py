"""Where ops run."""

import contextlib
import functools
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import kernels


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
def gpu_table_types() -> frozenset[tf.DType]:
    """The dtypes of variables that ops read in place on a GPU: none in a build without CUDA."""
    registered = kernels.get_registered_kernels_for_op("Segops>ResourceSegmentReduce").kernel
    return frozenset(
        tf.as_dtype(number)
        for kernel in registered
        if kernel.device_type == "GPU"
        for number in kernel.constraint[0].allowed_values.list.type
    )


def is_a_cpu(device: str) -> bool:
    """A variable that a function is passed has no device until that runs."""
    return "CPU" in device or ("device:" not in device and _ops_run_on_the_cpu())
