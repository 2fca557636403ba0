# The CPU and XLA kernels, from the same sources as the CMake build. docs/deployment.md has the use.

package(default_visibility = ["//visibility:public"])

licenses(["notice"])

config_setting(
    name = "x86_64",
    values = {"cpu": "k8"},
)

# The headers and runtime of TensorFlow, and Highway's headers. A workspace that builds TensorFlow
# itself points these at its own targets.
label_flag(
    name = "tensorflow",
    build_setting_default = "@installed_tensorflow//:tensorflow",
)

label_flag(
    name = "highway",
    build_setting_default = "@installed_tensorflow//:highway",
)

cc_library(
    name = "engine",
    srcs = glob(
        [
            "cc/core/*.cc",
            "cc/cpu/**/*.cc",
        ],
    ),
    hdrs = glob([
        "cc/core/*.h",
        "cc/cpu/**/*.h",
    ]),
    copts = [
        "-std=c++17",
        "-O3",
        "-fno-math-errno",
        "-fno-trapping-math",
    ],
    local_defines = select({
        ":x86_64": [
            "HWY_COMPILE_ALL_ATTAINABLE",
            "HWY_DISABLE_PCLMUL_AES",
            "'HWY_DISABLED_TARGETS=~(HWY_SSE2|HWY_AVX2|HWY_AVX3)'",
        ],
        "//conditions:default": [
            "HWY_COMPILE_ONLY_STATIC",
            "HWY_DISABLED_TARGETS=HWY_ALL_SVE",
        ],
    }),
    # Highway includes each of these again for every instruction set.
    textual_hdrs = glob(["cc/cpu/simd/*.cc"]),
    deps = [":highway"],
)

# Ops register themselves and nothing refers to them, so the linker must be told to keep them.
cc_library(
    name = "ops",
    srcs = glob([
        "cc/adapters/cpu/*",
        "cc/ops/*",
        "cc/adapters/xla/*",
    ]),
    copts = ["-std=c++17"],
    deps = [
        ":engine",
        ":tensorflow",
    ],
    alwayslink = True,
)

# For tf.load_op_library.
cc_binary(
    name = "libtf_segops.so",
    linkopts = ["-Wl,--version-script=$(location cc/exports.lds)"],
    linkshared = True,
    deps = [
        "cc/exports.lds",
        ":ops",
    ],
)
