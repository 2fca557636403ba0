"""Loads the op library, if it was built for this TensorFlow."""

import ctypes
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context

from tf_segops import _engine

PATH = Path(__file__).parent.with_name("_ops_library.so")


def build_info() -> dict[str, Any]:
    """Describes this build and the processor it runs on.

    Returns:
      A dict with `tensorflow`, the version built against; `instruction_set`, the one in use;
      `instruction_sets`, those that `TF_SEGOPS_ISA` may name; and `cuda_targets`.

    >>> so.build_info()["instruction_set"] in so.build_info()["instruction_sets"]
    True
    """
    return _engine.build_info()


def _load() -> Any:
    built = build_info()["tensorflow"]
    minor = built.split(".")[:2]
    if tf.__version__.split(".")[:2] != minor:
        raise ImportError(
            f"tf_segops was built against TensorFlow {built} and cannot load under "
            f"{tf.__version__}. Either install 'tensorflow=={'.'.join(minor)}.*', or rebuild from "
            "a tf_segops checkout that supports your version: "
            "pip install --force-reinstall --no-deps --no-cache-dir ."
        )
    module = tf.load_op_library(str(PATH))
    # The library waits for TensorFlow to look for devices, unless that has happened.
    if build_info()["cuda_targets"] and context.context()._physical_devices is not None:
        ctypes.CDLL(str(PATH)).segops_register_gpu_kernels()
    return module


generated = _load()
