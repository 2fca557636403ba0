"""Sends all lookups of a variable through one point, where their gradients are merged.

TensorFlow concatenates sparse gradients, and Keras's Adam, Adagrad and RMSprop then square each
repeat of a row by itself. So ops take an alias of the variable's handle, whose gradient merges.
"""

import threading
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import backprop, record
from tensorflow.python.framework.auto_control_deps_utils import READ_ONLY_RESOURCE_INPUTS_ATTR

from tf_segops._runtime.tapes import is_watched, wants_gradient

# Takes a variable's handle and the sum of its lookups' gradients.
Merge = Callable[[tf.Tensor, Any], Any]

_ALIAS = "SegopsJunction"
_FIRST_INPUT = tf.compat.v1.AttrValue(list={"i": [0]})


def register_merge(merge: Merge) -> None:
    global _merge
    _merge = merge


_merge: Merge


def alias_of(handle: tf.Tensor) -> tf.Tensor:
    if tf.executing_eagerly():
        return _eager_alias(handle) if is_watched([handle]) else handle
    # Version 1's optimizers merge rows themselves.
    return _alias_in_graph(handle) if tf.inside_function() else handle


def _alias_in_graph(handle: tf.Tensor) -> tf.Tensor:
    aliases = _aliases_kept_on(tf.compat.v1.get_default_graph())
    if (alias := aliases.get(handle.ref())) is None:
        with tf.control_dependencies(None), tf.device(handle.device):
            alias = aliases[handle.ref()] = _identity(handle)
        alias.op._set_attr(READ_ONLY_RESOURCE_INPUTS_ATTR, _FIRST_INPUT)
        # This serves where a whole graph is differentiated: a function, a branch or a loop.
        alias.op._gradient_function = lambda _, grad: _merge(handle, grad)
    backprop.record_gradient(_ALIAS, [handle], (), [alias])  # Each time, for tapes begun since.
    return alias


def _eager_alias(handle: tf.Tensor) -> tf.Tensor:
    """An eager tensor cannot be recorded twice, so each alias passes its gradient to an earlier one
    that the tape knows: the first if possible, which keeps the concatenations linear."""
    by_thread = _aliases_kept_on(handle)
    earlier = [x for x in by_thread.get(threading.get_ident(), ()) if is_watched([x])]
    alias = _identity(handle)
    backprop.record_gradient(_ALIAS, [handle, *earlier], (), [alias])
    by_thread[threading.get_ident()] = [*earlier[:1], alias]
    return alias


def _aliases_kept_on(owner: Any) -> dict[Any, Any]:
    aliases: dict[Any, Any] = getattr(owner, "_segops_aliases", {})
    owner._segops_aliases = aliases
    return aliases


def _identity(handle: tf.Tensor) -> tf.Tensor:
    with record.stop_recording():
        return tf.identity(handle)


@tf.RegisterGradient(_ALIAS)
def _gradient(op: Any, grad: Any) -> list[Any]:
    results: list[Any] = [None] * len(op.inputs)
    known = [i for i in range(1, len(op.inputs)) if wants_gradient(op, i)]
    if known:
        results[known[0]] = grad
    else:
        results[0] = _merge(op.inputs[0], grad)
    return results
