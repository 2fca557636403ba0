"""Inputs, comparisons and derivative checks that the tests share."""

import collections
import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import strategies as st

FLOATS = [tf.float16, tf.bfloat16, tf.float32, tf.float64]
INTEGERS = [tf.int8, tf.int16, tf.int32, tf.int64, tf.uint8, tf.uint16, tf.uint32, tf.uint64]
COMPLEX = [tf.complex64, tf.complex128]
HALVES = FLOATS[:2]
TABLE = np.float32([[1, 2], [3, 4], [5, 6], [7, 8]])
# One rounding to a half type, or a few in the others.
TOLERANCE = {tf.float16: 1e-3, tf.bfloat16: 8e-3, tf.float32: 1e-5, tf.float64: 1e-12}

rngs = st.integers(0, 2**32).map(np.random.default_rng)
id_types = st.sampled_from([np.int32, np.int64])
row_shapes = st.sampled_from([(), (0,), (1,), (3,), (8,), (21,), (70,), (2, 3)])


def random_values(rng, shape, dtype=tf.float64):
    if dtype.is_integer:
        return rng.integers(dtype.min, dtype.max, shape, dtype.as_numpy_dtype, endpoint=True)
    values = rng.uniform(-1.5, 1.5, shape)
    if dtype.is_complex:
        values = values + 1j * rng.uniform(-1, 1, shape)
    return np.asarray(values).astype(dtype.as_numpy_dtype)


def assert_close(got, want, scale=1):
    """`scale` is the size of the terms that were summed."""
    got = tf.convert_to_tensor(got)
    want = np.asarray(want.numpy() if tf.is_tensor(want) else want)
    assert got.shape == want.shape
    if got.dtype.is_integer:
        np.testing.assert_array_equal(got, want)
        return
    tolerance = TOLERANCE[got.dtype.real_dtype]
    absolute = scale * min(tolerance, TOLERANCE[tf.float32])
    wide = np.complex128 if got.dtype.is_complex else np.float64
    np.testing.assert_allclose(
        np.asarray(got.numpy()).astype(wide), want.astype(wide), tolerance, absolute
    )


def as_list(tensor):
    return tf.convert_to_tensor(tensor).numpy().tolist()


def ragged(rows, dtype=tf.int64):
    return tf.ragged.constant(rows, dtype, ragged_rank=1)


def sparse(indices, values, shape):
    return tf.SparseTensor(
        np.int64(indices).reshape(len(indices), len(shape)), values, np.int64(shape)
    )


@contextlib.contextmanager
def raises_invalid(message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=re.escape(message)):
        yield


def with_unknown_shapes(function, *tensors):
    """Calls `function` in a graph that knows nothing of its arguments but their dtypes."""
    tensors = [tf.convert_to_tensor(tensor) for tensor in tensors]
    signature = [tf.TensorSpec(None, tensor.dtype) for tensor in tensors]
    return tf.function(function, signature, autograph=False)(*tensors)


def traced(function, *specs):
    """The symbolic result of `function`."""
    results = []
    tf.function(lambda *args: results.append(function(*args))).get_concrete_function(*specs)
    return results[0]


def gradient(function, x, upstream=None):
    x = x if isinstance(x, tf.Variable) else tf.nest.map_structure(tf.convert_to_tensor, x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x, upstream)


def check_derivatives(function, *arguments):
    """Checks reverse mode, forward mode and second derivatives against central differences."""
    rng = np.random.default_rng(0)
    point = tuple(tf.convert_to_tensor(argument) for argument in arguments)
    direction = tuple(tf.constant(random_values(rng, x.shape, x.dtype)) for x in point)
    output = function(*point)
    upstream = random_values(rng, output.shape, output.dtype)

    def dot(left, right):
        return sum(
            tf.reduce_sum(tf.math.real(tf.math.conj(a) * b))
            for a, b in zip(left, right, strict=True)
        )

    def dense_gradient(scalar, at):
        with tf.GradientTape() as tape:
            tape.watch(at)
            value = scalar(at)
        grads = tape.gradient(value, at, unconnected_gradients="zero")
        return tuple(map(tf.convert_to_tensor, grads))

    def loss(at):  # Squared, so that a linear op has a second derivative too.
        return dot([upstream], [tf.square(function(*at))])

    def difference(measure, step=1e-6):
        ahead, behind = (
            tf.nest.flatten(
                measure(tuple(x + sign * step * d for x, d in zip(point, direction, strict=True)))
            )
            for sign in (1, -1)
        )
        return [(a - b) / (2 * step) for a, b in zip(ahead, behind, strict=True)]

    def expect(got, want):
        for g, w in zip(tf.nest.flatten(got), want, strict=True):
            np.testing.assert_allclose(tf.convert_to_tensor(g), w, rtol=1e-5, atol=1e-6)

    first = dense_gradient(loss, point)
    expect(dot(first, direction), difference(loss))
    expect(with_unknown_shapes(lambda *at: dense_gradient(loss, at), *point), first)
    hessian_times_direction = difference(lambda at: dense_gradient(loss, at))
    expect(
        dense_gradient(lambda at: dot(dense_gradient(loss, at), direction), point),
        hessian_times_direction,
    )
    with tf.autodiff.ForwardAccumulator(point, direction) as accumulator:
        output = function(*point)
    expect(accumulator.jvp(output), difference(lambda at: function(*at)))


def run_python(code, **environment):
    """Runs `code` in a new interpreter."""
    return subprocess.run(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parent.parent,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )


def ops_that_run(function):
    """How many ops of each type a result or an effect depends on, branches apart."""
    pending, seen = [*function.graph.control_outputs, *(x.op for x in function.outputs)], set()
    while pending:
        if (op := pending.pop()) not in seen:
            seen.add(op)
            pending += [*op.control_inputs, *(tensor.op for tensor in op.inputs)]
    return collections.Counter(op.type for op in seen)


def on_cpu(function, *arguments):
    """Stock's results are a reference only there: its GPU kernels have other rules and rounding."""
    with tf.device("CPU:0"):
        return function(*arguments)
