"""The GPU code without a GPU: the engine on the host backend, and the ops on an emulated device."""

import subprocess
import sys

from tests.gpu import programs


def run(*command):
    result = subprocess.run(command, cwd=programs.ROOT, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def run_emulated(*arguments):
    programs.build("emulated_ops", "libemulated_ops.so")
    return run(sys.executable, "-m", "pytest", "-q", "-p", "tests.gpu.emulate", *arguments)


def test_the_engine_matches_the_cpu():
    program = programs.build("gpu_engine_test", "gpu_engine_test")
    names = [name for name in run(program).split() if not name.startswith("Slow")]
    assert "SegmentReduce" in names
    for name in names:
        run(program, name)


def test_ops_on_the_emulated_gpu():
    assert "skipped" not in run_emulated(
        "tests/gpu/test_device.py", "tests/gpu/test_tables_in_place.py"
    )


def test_rules_keys_and_many_tables_on_the_emulated_gpu():
    modules = ("optimizers/test_rules.py", "layers/test_keys.py", "layers/test_many_tables.py")
    assert "passed" in run_emulated(
        *(f"tests/{name}" for name in modules), "-m", "gpu", "-k", "not large"
    )


def test_the_cuda_handler_under_xla():
    selection = "dynamic_dimensions or bad_indices or stays_sparse or split"
    run_emulated("tests/runtime/test_xla.py", "-m", "not gpu", "-k", selection)
