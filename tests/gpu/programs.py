"""Builds the targets of tests/gpu/CMakeLists.txt, in the folder that `make build` configured."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build" / f"temp.{sysconfig.get_platform()}-{sys.implementation.cache_tag}"


def build(target, file_name):
    if not (BUILD / "tests" / "gpu").exists():
        pytest.skip("needs the build folder of `make build`, with nvcc")
    cmake = shutil.which("cmake", path=sysconfig.get_path("scripts")) or "cmake"
    result = subprocess.run(
        [cmake, "--build", BUILD, "--target", target], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return BUILD / "tests" / "gpu" / file_name
