import numpy as np
import pytest
import tensorflow as tf

from tests.helpers import HALVES
from tf_segops._runtime import halves


@pytest.mark.parametrize("dtype", HALVES)
def test_half_types_convert_as_stock_casts_them(dtype):
    every_half = tf.bitcast(np.arange(1 << 16).astype(np.uint16)[1:], dtype)
    floats = np.random.default_rng(0).normal(size=1001) * np.logspace(-8, 8, 1001)
    floats = tf.constant([*floats, np.inf, -np.inf, np.nan], tf.float32)
    for got, want in (
        (halves.widen(every_half), tf.cast(every_half, tf.float32)),
        (halves.narrow(floats, dtype), tf.cast(floats, dtype)),
    ):
        assert got.dtype == want.dtype
        np.testing.assert_array_equal(tf.cast(got, tf.float32), tf.cast(want, tf.float32))
