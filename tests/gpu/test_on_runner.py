"""The GPU code without a GPU: nvcc's PTX on the runner, alone and under an emulated device."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.gpu import programs

# CUB only asks for the attributes of the first. The rest are for cards with no one-sweep sort.
NEVER_LAUNCHED = "EmptyKernel|DeviceRadixSort(Up|Down)sweepKernel|RadixSortScanBinsKernel"


def run(*command, **variables):
    result = subprocess.run(
        command,
        cwd=programs.ROOT,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
    return result.stdout + result.stderr


def run_emulated(*arguments):
    programs.build("emulated_ops", "libemulated_ops.so")
    return run(sys.executable, "-m", "pytest", "-q", "-p", "tests.gpu.emulate", *arguments)


def test_the_engine_matches_the_cpu_and_launches_every_kernel(tmp_path):
    program = programs.build("engine_on_runner", "engine_on_runner")
    names = [name for name in run(program).split() if not name.startswith("Slow")]
    assert "SegmentReduce" in names
    record = tmp_path / "launched"
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda name: run(program, name, PTX_LAUNCHED=str(record)), names))
    kernels = set(re.findall(r"\.entry (\w+)", program.with_name("kernels.ptx").read_text()))
    assert len(kernels) > 100
    unused = kernels - set(record.read_text().split())
    assert [name for name in unused if not re.search(NEVER_LAUNCHED, name)] == []


def test_the_timing_program_runs_every_job():
    report = run(programs.build("timing_on_runner", "timing_on_runner"), "tiny")
    assert "| gather_nd, 2M rows of 128 |" in report


def test_ops_on_the_emulated_gpu():
    modules = ("test_device.py", "test_tables_in_place.py", "test_waits.py")
    assert "skipped" not in run_emulated(*(f"tests/gpu/{name}" for name in modules))


def test_rules_keys_and_many_tables_on_the_emulated_gpu():
    modules = ("optimizers/test_rules.py", "layers/test_keys.py", "layers/test_many_tables.py")
    assert "passed" in run_emulated(
        *(f"tests/{name}" for name in modules), "-m", "gpu", "-k", "not large"
    )


def test_the_cuda_handler_under_xla():
    selection = "dynamic_dimensions or bad_indices or stays_sparse or split"
    run_emulated("tests/runtime/test_xla.py", "-m", "not gpu", "-k", selection)


@pytest.mark.parametrize(
    ("card", "reason"),
    [("52 99000", "compute capability 5.2"), ("90 11040", "supports only CUDA 11.4")],
)
def test_where_the_kernels_cannot_run_a_model_trains_on_the_cpu_and_says_so_once(card, reason):
    script = """
from tests.gpu import emulate
emulate.load()
import tensorflow as tf, tf_segops as so
layer = so.layers.EmbeddingBag(4, 1, "sum", embeddings_initializer="ones")
optimizer = so.optimizers.SGD(1.0)
for _ in range(2):
    with tf.GradientTape() as tape:
        bags = layer(tf.constant([[3]]))
    optimizer.apply(tape.gradient(bags, layer.weights), layer.weights)
assert tf.config.get_visible_devices("GPU") and "CPU" in bags.device and not layer.supports_jit
assert layer.weights[0].numpy()[3] == -1
assert so.embedding_bag(tf.Variable([[1.0], [3.0]]), [[0, 1]]).numpy() == 2
"""
    programs.build("emulated_ops", "libemulated_ops.so")
    output = run(sys.executable, "-c", script, PTX_CARD=card, TF_CPP_MIN_LOG_LEVEL="1")
    assert output.count("tf_segops runs its ops on the CPU") == output.count(reason) == 1
