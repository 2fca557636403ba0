"""Runs a test on the GPU, where soft placement would let an op fall back to the CPU unnoticed."""

import contextlib

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import op_callbacks

from tf_segops._runtime.devices import gpu_table_types


def has_gpu():
    return bool(gpu_table_types() and tf.config.list_physical_devices("GPU"))


@contextlib.contextmanager
def on_gpu():
    """Fails if one of our ops runs eagerly on the CPU without a reason."""
    strays = []

    def watch(op_type, inputs, attrs, outputs, *_, **__):
        if not tf.compat.as_str(op_type).startswith("Segops>") or not outputs:
            return
        types = {tensor.dtype for tensor in (*inputs, *outputs)}
        stays_on_cpu = any(
            t.is_complex or t.is_quantized or t in (tf.string, tf.variant) for t in types
        )
        asked_for_cpu = "CPU" in context.context().device_name or any(
            "CPU" in tensor.device for tensor in inputs if tensor.dtype == tf.resource
        )
        if (
            tf.executing_eagerly()
            and "CPU" in outputs[0].device
            and not (stays_on_cpu or asked_for_cpu)
        ):
            strays.append(op_type)

    op_callbacks.add_op_callback(watch)
    try:
        with tf.device("GPU:0"):
            yield
    finally:
        op_callbacks.remove_op_callback(watch)
    assert not strays, f"ran on the CPU: {sorted(set(strays))}"
