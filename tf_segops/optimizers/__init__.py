"""Keras optimizers whose sparse steps merge repeated rows and touch no others.

Each takes the arguments of the Keras optimizer that it extends, and updates a variable with a dense
gradient by that one's rule. A variable of a half type has float32 slots, and is rounded up or down
at random, so that small steps add up.

>>> import keras
>>> table = keras.Variable(tf.zeros([3, 1]))
>>> repeats = tf.IndexedSlices(tf.ones([100, 1]), tf.fill([100], 2), [3, 1])
>>> so.optimizers.Adagrad(1.0, initial_accumulator_value=0.0).apply([repeats], [table])
>>> table.numpy().tolist()
[[0.0], [0.0], [-1.0]]
"""

from tf_segops.optimizers._loss_scale import LossScaleOptimizer
from tf_segops.optimizers._row_wise import RowWiseAdagrad
from tf_segops.optimizers._rules import SGD, Adagrad, Ftrl, LazyAdam, LazyAdamW

__all__ = [
    "SGD",
    "Adagrad",
    "Ftrl",
    "LazyAdam",
    "LazyAdamW",
    "LossScaleOptimizer",
    "RowWiseAdagrad",
]
