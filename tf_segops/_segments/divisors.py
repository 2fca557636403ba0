"""What a mean or sqrtn divides by. The kernels have the same two rules in cc/core/combiner.h."""

from typing import Any

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import cast
from tf_segops._runtime.shapes import as_shape
from tf_segops._segments.entries import Entries, sum_by_segment


def entry_masses(weights: tf.Tensor, combiner: str) -> tf.Tensor:
    """A segment's mass is the sum of these, or without weights, its number of entries."""
    return tf.square(weights) if combiner == "sqrtn" else weights


def divisors(masses: tf.Tensor, combiner: str) -> tf.Tensor:
    return tf.sqrt(masses) if combiner == "sqrtn" else masses


def reciprocal_divisors(entries: Entries, combiner: str, dtype: tf.DType) -> tf.Tensor:
    """What each segment's sum is multiplied by."""
    if entries.weights is None:
        ones = tf.raw_ops.Fill(dims=_vector_of(entries.num_segments), value=tf.constant(1, dtype))
        return ops.divide_by_counts(combiner=combiner)(ones, entries.segment_ids)
    weights = cast(entries.weights, tf.float64)  # As the forward pass sums them.
    masses = sum_by_segment(entry_masses(weights, combiner), entries)
    # Keeps zero out of the division, where it would turn higher derivatives into NaN.
    is_zero = cast(tf.equal(masses, 0), masses.dtype)
    return cast(tf.math.reciprocal(divisors(masses + is_zero, combiner)) - is_zero, dtype)


def _vector_of(size: Any) -> tf.Tensor:
    return tf.constant([size], tf.int64) if isinstance(size, int) else as_shape(size[None])
