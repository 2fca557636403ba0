"""Runs stock ops on our kernels."""

import ctypes
import functools
import warnings

import tensorflow as tf
from tensorflow.python.eager import context

from tf_segops._runtime import library


def accelerate() -> dict[str, tuple[tf.DType, ...]]:
    """Runs stock's segment, sparse, gather and scatter ops on our CPU kernels, and fuses them.

    It holds for the rest of the process, in unchanged `tf.*` code and loaded SavedModels, and
    changes results by rounding only. Calling it again does nothing more. Where a GPU is visible,
    the ops that stock can run there are left alone, with a warning.

    Returns:
      The name of each stock op taken over, with the dtypes that it was taken over for.
    """
    return dict(_take_over())


@functools.cache
def _take_over() -> dict[str, tuple[tf.DType, ...]]:
    take_over = ctypes.CDLL(str(library.PATH)).segops_take_over
    take_over.restype = ctypes.c_char_p
    has_gpu = bool(tf.config.get_visible_devices("GPU"))
    lines = map(str.split, take_over(ctypes.c_bool(has_gpu)).decode().splitlines())
    taken = {op: tuple(tf.as_dtype(int(number)) for number in dtypes) for op, *dtypes in lines}
    context.context().clear_kernel_cache()  # What has already run must choose its kernels again.
    if has_gpu:
        warnings.warn(
            f"A GPU is visible, so accelerate() took over only {', '.join(taken)}. Call the "
            "tf_segops functions to use our kernels for the rest.",
            stacklevel=3,
        )
    return taken
