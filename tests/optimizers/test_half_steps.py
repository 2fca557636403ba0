"""Steps too small for a half type to hold still add up."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_segops as so
from tests.helpers import HALVES
from tests.reference import widen

OPTIMIZERS = {
    "sgd": lambda: so.optimizers.SGD(0.005),
    "momentum": lambda: so.optimizers.SGD(0.001, momentum=0.8, nesterov=True),
    "adagrad": lambda: so.optimizers.Adagrad(0.002),
    "adam": lambda: so.optimizers.LazyAdam(1e-4, amsgrad=True),
    "decay": lambda: so.optimizers.SGD(0.001, weight_decay=0.2),
    "average": lambda: so.optimizers.Adagrad(0.002, use_ema=True, gradient_accumulation_steps=2),
}


def trained(optimizer, dtype, shape, steps, start=0.5, grad=2**-6, is_sparse=True, **options):
    variable = keras.Variable(np.full(shape, start), dtype=dtype.name)
    grad = tf.constant(grad, dtype, shape)
    if is_sparse:
        grad = tf.IndexedSlices(grad[1:], tf.range(1, shape[0]), tf.constant(shape))
    optimizer.build([variable])

    @tf.function(**options)
    def run():
        for _ in tf.range(steps):
            optimizer.apply([grad])

    run()
    return widen(variable.value)


@pytest.mark.parametrize("is_sparse", [True, False], ids=["sparse", "dense"])
@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_small_steps_follow_float32_on_average(name, dtype, is_sparse):
    got, want = (
        0.5 - trained(OPTIMIZERS[name](), each, (41, 100), 300, is_sparse=is_sparse)
        for each in (dtype, tf.float32)
    )
    assert want[1:].mean() > 0.005
    assert got[1:].mean() == pytest.approx(want[1:].mean(), rel=0.03)
    assert got[0].any() == want[0].any()


@pytest.mark.parametrize("start", [0, 2**-24, -(2**-20), 2**-14, -3.0])
@pytest.mark.parametrize("dtype", HALVES)
def test_one_step_lands_on_a_neighbour_and_is_right_on_average(dtype, start):
    step = max(abs(start) * 2**-13, 2**-27) * 1.3
    got = trained(so.optimizers.SGD(step), dtype, (2001, 50), 1, start, grad=1.0)[1:]
    low, high = np.unique(got)
    assert low < start - step < high
    bits = np.array([low, high]).astype(dtype.as_numpy_dtype).view(np.uint16) & 0x7FFF
    assert abs(int(bits[0]) - int(bits[1])) == 1
    assert got.mean() == pytest.approx(start - step, abs=0.005 * (high - low))


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
def test_what_is_not_finite_stays_so(dtype, value):
    got = trained(so.optimizers.SGD(), dtype, (2, 64), 1, value)
    np.testing.assert_array_equal(got, np.full((2, 64), value))


@pytest.mark.parametrize("width", [3, 64, 300])
@pytest.mark.parametrize("dtype", HALVES)
def test_runs_repeat_their_bits_compiled_or_not(dtype, width):
    first, second = (
        trained(so.optimizers.SGD(0.005), dtype, (700, width), 5, jit_compile=xla)
        for xla in (False, True)
    )
    np.testing.assert_array_equal(first, second)
    assert len(np.unique(first[1:], axis=0)) > 1 < np.unique(first[1:], axis=1).shape[1]


@pytest.mark.parametrize("shape", [(), (5,)])
def test_scalars_and_vectors(shape):
    got = trained(so.optimizers.LazyAdam(0.125), tf.bfloat16, shape, 2, is_sparse=False)
    np.testing.assert_allclose(got, np.full(shape, 0.25), atol=0.004)


def test_slots_are_float32_and_named_as_any():
    variables = [
        keras.Variable([1.0], dtype=dtype, name=dtype) for dtype in ("bfloat16", "float64")
    ]
    optimizer = so.optimizers.Adagrad()
    optimizer.build(variables)
    assert [(slot.name, slot.dtype) for slot in optimizer.variables[2:]] == [
        ("bfloat16_accumulator", "float32"),
        ("float64_accumulator", "float64"),
    ]


@pytest.mark.parametrize("option", ["clipnorm", "global_clipnorm"])
def test_a_norm_too_large_for_float16_is_clipped(option):
    got = trained(so.optimizers.SGD(1.0, **{option: 1.0}), tf.float16, (2, 256), 1, 1.0, grad=20.0)
    assert np.unique(got[1]).tolist() == [0.9375]


def test_a_moving_average_follows_small_steps():
    variable = keras.Variable(np.full(4000, 0.5), dtype="bfloat16")
    optimizer = so.optimizers.SGD(2**-12, use_ema=True, ema_momentum=0.875)
    for _ in range(40):
        optimizer.apply([tf.ones([4000], tf.bfloat16)], [variable])
    optimizer.finalize_variable_values([variable])
    assert 0.5 - widen(variable.value).mean() == pytest.approx((40 - 7) * 2**-12, rel=0.03)
