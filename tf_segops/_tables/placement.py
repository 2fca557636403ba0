"""Which tables our ops can read where they lie."""

import tensorflow as tf

from tf_segops._runtime.devices import gpu_table_types

GATHERED_ON_A_GPU = (
    tf.float16,
    tf.bfloat16,
    tf.float32,
    tf.float64,
    tf.int64,
    tf.bool,
)  # By stock.


def lacks_kernels(device: str, dtype: tf.DType) -> bool:
    # A function's argument, or a variable made in a graph, is placed later.
    may_be_on_gpu = "device:GPU" in device or bool(tf.config.get_visible_devices("GPU"))
    return may_be_on_gpu and dtype not in gpu_table_types()


def device_for_tables() -> str:
    """A build without CUDA keeps them on the CPU, where its ops run."""
    has_idle_gpu = tf.config.get_visible_devices("GPU") and not gpu_table_types()
    return "CPU:0" if has_idle_gpu and not tf.distribute.has_strategy() else ""
