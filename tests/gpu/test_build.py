"""What a build with CUDA must be like, whether or not there is a GPU."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from tensorflow.python.framework import kernels

import tf_segops as so
from tests.gpu import programs

TARGETS = so.build_info()["cuda_targets"]
LIBRARY = Path(so.__file__).with_name("_ops_library.so")
needs_cuda = pytest.mark.skipif(not TARGETS, reason="built without CUDA")


def output_of(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def test_numeric_ops_have_gpu_kernels_exactly_when_built_with_cuda():
    devices = {}
    for kernel in kernels.get_all_registered_kernels().kernel:
        if kernel.op.startswith("Segops>"):
            devices.setdefault(kernel.op, set()).add(kernel.device_type)
    assert devices.pop("Segops>UnsortedSegmentJoin") == {"CPU"}
    assert devices.pop("Segops>WeightedExtremaGradient") == {"CPU", "XLA_CPU_JIT"}
    assert devices.pop("Segops>Commit") == {"XLA_CPU_JIT", "XLA_GPU_JIT"}
    gpu = {"GPU", "XLA_GPU_JIT"} if TARGETS else set()
    assert {frozenset(each) for each in devices.values()} == {
        frozenset({"CPU", "XLA_CPU_JIT", *gpu})
    }


@needs_cuda
def test_no_cuda_symbol_is_left_to_the_dynamic_linker():
    """TensorFlow's stubs would take the calls, and a machine without a driver could not load us."""
    symbols = [line.split()[-1] for line in output_of("nm", "-D", LIBRARY).splitlines()]
    assert symbols
    assert [name for name in symbols if re.match(r"(__)?cuda|cu[A-Z]|nvtx", name)] == []
    assert not re.search(r"NEEDED.*lib(cu|nv)", output_of("readelf", "-d", LIBRARY))


@needs_cuda
def test_a_driver_that_is_too_old_is_named():
    """With CUDA's real runtime."""
    programs.build("old_driver", "old_driver")
    program = programs.build("engine_on_gpu", "engine_on_gpu")
    environment = os.environ | {"LD_LIBRARY_PATH": str(program.parent / "old_driver")}
    result = subprocess.run([program, "all"], capture_output=True, text=True, env=environment)
    assert "the NVIDIA driver supports only CUDA 11.4" in result.stderr


@needs_cuda
@pytest.mark.parametrize("first", ["", "tf.constant(1.0)"], ids=["import", "TensorFlow"])
def test_kernels_are_registered_once_tensorflow_has_looked_for_devices(first):
    """Whichever comes first. Before that, CUDA must not be started."""
    script = f"""
import tensorflow as tf
from tensorflow.python.framework import kernels
{first}
import tf_segops
for _ in range(2):
    own = kernels.get_registered_kernels_for_op("Segops>GatherNd").kernel
    print(any(kernel.device_type == "GPU" for kernel in own))
    tf.constant(1.0)
"""
    assert output_of(sys.executable, "-c", script).split() == [str(bool(first)), "True"]
