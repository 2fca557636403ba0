"""Has Keras's own optimizers sum the repeated rows of our tables' gradients.

They square each repeat by itself. `_runtime/junction.py` merges the lookups of one graph, but
TensorFlow then concatenates the gradients of inner functions, branches, replicas and stock ops, and
runs nothing of ours between that and the optimizer. So two of the optimizer's steps are wrapped,
once a table has been marked. The gradients of other variables pass through untouched.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tf_segops._keras import keras
from tf_segops._keras.variables import storage_of

Change = Callable[[tf.IndexedSlices], tf.IndexedSlices]


class Merging(NamedTuple):
    merge: Change
    # Around the sum over replicas. The second merges too.
    before_sum: Change
    after_sum: Change


_merging: Merging


def register_merging(merging: Merging) -> None:
    global _merging
    _merging = merging


def mark_as_table(storage: tf.Variable) -> None:
    storage._segops_is_table = True
    _wrap_steps()


def is_looked_up(variable: Any) -> bool:
    return hasattr(storage_of(variable), "_segops_is_table")


@functools.cache
def _wrap_steps() -> None:
    base = keras.optimizers.Optimizer
    apply, sum_replicas = base._backend_apply_gradients, base._all_reduce_sum_gradients

    def apply_merged(self: Any, grads: list[Any], variables: list[Any]) -> None:
        apply(
            self, [_merged(self, *pair) for pair in zip(grads, variables, strict=True)], variables
        )

    def sum_and_merge(self: Any, pairs: Any) -> Any:
        if tf.distribute.get_strategy().num_replicas_in_sync == 1:
            return sum_replicas(self, pairs)
        return _changed(
            _merging.after_sum, sum_replicas(self, _changed(_merging.before_sum, pairs))
        )

    base._backend_apply_gradients, base._all_reduce_sum_gradients = apply_merged, sum_and_merge


def _changed(change: Change, pairs: Any) -> list[tuple[Any, Any]]:
    return [
        (change(grad) if isinstance(grad, tf.IndexedSlices) and is_looked_up(v) else grad, v)
        for grad, v in pairs
    ]


def _merged(optimizer: Any, grad: Any, variable: Any) -> Any:
    # A gradient straight from a lookup is of a subclass.
    if type(grad) is not tf.IndexedSlices or hasattr(optimizer, "merges_repeated_rows"):
        return grad
    clips = optimizer.clipnorm or optimizer.global_clipnorm or optimizer.clipvalue
    is_linear = type(optimizer) is keras.optimizers.SGD and not clips
    return _merging.merge(grad) if is_looked_up(variable) and not is_linear else grad
