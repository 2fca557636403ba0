"""Builds the native libraries with CMake, against the TensorFlow that they will run with."""

import importlib.metadata
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.sdist import sdist

SUPPORTED_TENSORFLOW = "2.22"
CUDA_COMPILER = "cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]==13.0.*"


def find_tensorflow() -> importlib.metadata.Distribution | None:
    def search(path: list[str]) -> list[importlib.metadata.Distribution]:
        names = ("tensorflow", "tensorflow-cpu")
        return [d for name in names for d in importlib.metadata.distributions(name=name, path=path)]

    # Build isolation hides the target environment. Under pip, sysconfig still names it. Under uv,
    # only PATH does, if it is activated; that may be some other one, so its version must fit.
    on_path = [
        sysconfig.get_path("platlib", vars={"platbase": Path(folder).parent})
        for folder in os.get_exec_path()
        if Path(folder, "activate").exists()
    ]
    found = search([sysconfig.get_path("platlib"), *sys.path])
    found += [d for d in search(on_path) if d.version.startswith(f"{SUPPORTED_TENSORFLOW}.")]
    return next(iter(found), None)


def tensorflow_requirement() -> str:
    """The installed distribution and its minor version: the library loads under no other."""
    if installed is None:
        return f"tensorflow=={SUPPORTED_TENSORFLOW}.*"
    if not installed.version.startswith(f"{SUPPORTED_TENSORFLOW}."):
        sys.exit(
            f"tf_segops builds against TensorFlow {SUPPORTED_TENSORFLOW}, but {installed.version} "
            f"is installed. Run: pip install '{installed.name}=={SUPPORTED_TENSORFLOW}.*'"
        )
    return f"{installed.name}=={SUPPORTED_TENSORFLOW}.*"


def needs_cuda_compiler() -> bool:
    """`tensorflow[and-cuda]` brings CUDA's libraries, but no nvcc."""
    if installed is None or installed.name != "tensorflow":
        return False
    beside = [str(installed.locate_file(""))]
    runtimes = importlib.metadata.distributions(name="nvidia-cuda-runtime-cu12", path=beside)
    folders = [os.path.join(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin")]
    has_nvcc = shutil.which("nvcc", path=os.pathsep.join(folders + os.get_exec_path()))
    is_settled = "CUDACXX" in os.environ or "SEGOPS_CUDA=OFF" in os.environ.get("CMAKE_ARGS", "")
    return any(runtimes) and not has_nvcc and not is_settled


def cuda_compiler_options() -> list[str]:
    try:
        nvcc = importlib.metadata.distribution("nvidia-cuda-nvcc").locate_file(
            "nvidia/cu13/bin/nvcc"
        )
    except importlib.metadata.PackageNotFoundError:
        sys.exit(f"The GPU kernels need nvcc. Run: pip install '{CUDA_COMPILER}'")
    # CMake cannot keep its cache when a compiler moves, as this one does from build to build.
    return ["--fresh", f"-DCMAKE_CUDA_COMPILER={nvcc}"]


class BuildWithCMake(build_ext):
    def run(self) -> None:
        import pybind11

        assert installed is not None
        # Always beside the sources, which shadow an installed copy for anyone in this folder.
        package = Path("tf_segops").resolve()
        from_pypi = needs_cuda_compiler()
        folder = "build/with-pypi-nvcc" if from_pypi else self.build_temp
        configure = [
            "cmake",
            "-GNinja",
            # Named each time, since an isolated build keeps its tools in a folder that vanishes.
            f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}",
            f"-B{folder}",
            "-DCMAKE_BUILD_TYPE=Release",
            f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={package}",
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-Dpybind11_DIR={pybind11.get_cmake_dir()}",
            f"-DTENSORFLOW_DIR={installed.locate_file('tensorflow')}",
            f"-DTENSORFLOW_VERSION={installed.version}",
            *(cuda_compiler_options() if from_pypi else []),
            *shlex.split(os.environ.get("CMAKE_ARGS", "")),
        ]
        subprocess.run(configure, check=True)
        subprocess.run(["cmake", "--build", folder], check=True)
        if not self.inplace:
            modules = [Path(self.get_ext_fullpath(module.name)) for module in self.extensions]
            modules[0].parent.mkdir(parents=True, exist_ok=True)
            for name in ("_ops_library.so", *(module.name for module in modules)):
                shutil.copy(package / name, modules[0].parent)


class SourceWithOpenRequirements(sdist):
    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, files)
        # Unless it finds this spelling, uv takes the TensorFlow named here for the one to install.
        info = Path(base_dir, "PKG-INFO")
        text = info.read_text("utf-8").replace("Dynamic: requires-dist", "Dynamic: Requires-Dist")
        info.write_text(text, "utf-8")


installed = find_tensorflow()
setup(
    ext_modules=[Extension(f"tf_segops.{name}", sources=[]) for name in ("_engine", "_eager")],
    cmdclass={"build_ext": BuildWithCMake, "sdist": SourceWithOpenRequirements},
    # TensorFlow 2.22 allows NumPy 2.6 but fails to import with it.
    install_requires=[tensorflow_requirement(), "numpy<2.6"],
    setup_requires=[CUDA_COMPILER] * needs_cuda_compiler()
    if installed
    else [tensorflow_requirement()],
)
