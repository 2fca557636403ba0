"""A pytest plugin that gives TensorFlow the GPU of emulated_device.cc: `-p tests.gpu.emulate`."""

import re
from unittest import mock

import pytest
import tensorflow as tf

from tests.gpu import programs

LOADED = False


def load():
    """Must come before the first import of tf_segops."""
    global LOADED
    LOADED = True
    library = tf.load_op_library(str(programs.build("emulated_ops", "libemulated_ops.so")))
    with mock.patch.object(tf, "load_op_library", return_value=library):
        import tf_segops  # noqa: F401


def pytest_load_initial_conftests():
    load()


def pytest_sessionstart():
    """Makes sure that the CUDA handler, which takes no complex numbers, has the CPU's place."""
    from tf_segops import math

    total = tf.function(lambda x: math.unsorted_segment_sum(x, [0], 1), jit_compile=True)
    with tf.device("CPU:0"), pytest.raises(tf.errors.InvalidArgumentError, match="on a GPU"):
        total(tf.constant([1j]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """The emulated device has our kernels, but few of stock's, and XLA cannot compile for it."""
    compiles = item.path.name == "test_xla.py" or item.funcargs.get("jit_compile")
    compiles = compiles or item.funcargs.get("mode") == "xla"
    if compiles and item.get_closest_marker("gpu"):
        pytest.skip("XLA cannot compile for the emulated GPU")
    try:
        return (yield)
    except tf.errors.OpError as error:
        missing = re.search(r"Cannot assign a device for operation (\S+)", error.message)
        if missing and "Segops" not in missing[1]:
            pytest.skip(f"the emulated GPU has no kernel for {missing[1]}")
        raise
