workspace(name = "tf_segops")

load("//bazel:installed_tensorflow.bzl", "installed_tensorflow")

installed_tensorflow(name = "installed_tensorflow")
