"""A repository for the TensorFlow package in the folder that TENSORFLOW_DIR names."""

_BUILD = """
package(default_visibility = ["//visibility:public"])

cc_library(
    name = "highway",
    hdrs = glob(["include/external/highway/**/*.h"]),
    includes = ["include/external/highway"],
)

cc_library(
    name = "tensorflow",
    srcs = glob(["lib*.so.2"]),
    hdrs = glob(["include/**"]),
    defines = ["_GLIBCXX_USE_CXX11_ABI=1", "EIGEN_MAX_ALIGN_BYTES=64"],
    includes = [
        "include",
        "include/external/farmhash_archive/src",
        "include/external/highwayhash",
    ],
)
"""

def _link(repository):
    folder = repository.os.environ["TENSORFLOW_DIR"]
    for name in ["include", "libtensorflow_framework.so.2", "libtensorflow_cc.so.2"]:
        repository.symlink(folder + "/" + name, name)
    repository.file("BUILD", _BUILD)

installed_tensorflow = repository_rule(implementation = _link, environ = ["TENSORFLOW_DIR"])
