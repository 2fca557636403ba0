"""Dynamic loss scaling that keeps gradients sparse."""

from typing import Any

import tensorflow as tf

from tf_segops._keras.optimizer_hooks import LossScaleHooks
from tf_segops._runtime.arguments import compute_type
from tf_segops._tables.restoring import OptimizerRestorer
from tf_segops._tables.slices import Slices, sum_terms, values_of
from tf_segops.optimizers._rules import serializable


def _has_terms(grad: Any) -> bool:
    return isinstance(grad, Slices) and bool(grad.terms)


@serializable
class LossScaleOptimizer(OptimizerRestorer, LossScaleHooks):
    """Checks only the rows of a sparse gradient, where Keras's makes a mask of the whole table.

    It also skips a step on every replica if any one's gradients are not finite.
    """

    def divides_itself(self, grad: Any) -> bool:
        return isinstance(grad, Slices)

    def check_finite(self, grads: list[Any]) -> tf.Tensor:
        replica, check = tf.distribute.get_replica_context(), super().check_finite
        if replica.num_replicas_in_sync > 1:
            finite = check(list(map(values_of, grads)))
            return replica.all_reduce("SUM", 1.0 - tf.cast(finite, tf.float32)) == 0
        # A sum of finite terms is taken to be finite, unless it is to be stored in a half type.
        unsummed = [g for g in grads if _has_terms(g) and compute_type(g.dtype) is g.dtype]
        others = [values_of(g) for g in grads if not any(g is own for own in unsummed)]
        if not unsummed:
            return check(others)
        terms = [term for grad in unsummed for term in grad.terms]
        factors = {x.ref(): x for t in terms for x in t.factors()}
        if tf.executing_eagerly():
            return check([*others, *factors.values()]) or check(list(map(values_of, grads)))
        # What is not finite may belong to an empty bag, and so to no row.
        return tf.cond(
            check([*others, *factors.values()]),
            lambda: tf.constant(True),
            lambda: check(others + [sum_terms(g.terms, None).values for g in unsummed]),
        )
