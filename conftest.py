import contextlib

import hypothesis
import pytest
import tensorflow as tf

import tf_segops
from tests.gpu import placement

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")

# Two devices, for the tests of shards and replicas.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace.update(tf=tf, so=tf_segops)


# The modules whose every test runs on each device.
ON_EVERY_DEVICE = {
    "test_drop_ins",
    "test_gather_nd",
    "test_gradients",
    "test_graphs",
    "test_halves",
    "test_lookups",
    "test_optimizers",
    "test_keys",
    "test_many_tables",
    "test_messages",
    "test_prepared",
    "test_rules",
    "test_scatter_nd",
    "test_segments",
    "test_sparse_reduce",
    "test_sparse_split",
    "test_transformations",
    "test_variables",
    "test_xla",
}


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail if there is none to test")


def pytest_configure(config):
    if config.getoption("--require-gpu") and not placement.has_gpu():
        raise pytest.UsageError("TensorFlow sees no GPU on which this build's kernels can run")
    config.addinivalue_line("markers", "gpu: needs a GPU, and is skipped where there is none")


def pytest_generate_tests(metafunc):
    if metafunc.module.__name__.rpartition(".")[2] in ON_EVERY_DEVICE:
        devices = ["CPU", pytest.param("GPU", marks=pytest.mark.gpu)]
        metafunc.parametrize("_device", devices, indirect=True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not placement.has_gpu():
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def _device(request):
    """Whatever is not marked for the GPU runs on the CPU."""
    if request.node.get_closest_marker("gpu"):
        scope = placement.on_gpu()
    else:
        scope = tf.device("CPU:0") if placement.has_gpu() else contextlib.nullcontext()
    with scope:
        yield
