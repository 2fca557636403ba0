"""Makes a `tf.SparseTensor` of eager outputs."""

import tensorflow as tf


def eager_sparse_tensor(
    indices: tf.Tensor, values: tf.Tensor, dense_shape: tf.Tensor
) -> tf.SparseTensor:
    """As `tf.SparseTensor` for an op's own outputs, without checks that take longer than the op."""
    result = tf.SparseTensor.__new__(tf.SparseTensor)
    result._indices, result._values, result._dense_shape = indices, values, dense_shape
    result._dense_shape_default = tf.TensorShape(dense_shape._numpy().tolist())
    return result
