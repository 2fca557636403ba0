"""Each optimizer names its rule, and gives that rule's slots, constants and step sizes."""

from typing import Any

import tensorflow as tf

from tf_segops._keras import keras
from tf_segops._runtime.arguments import cast
from tf_segops._runtime.halves import widen
from tf_segops.optimizers._base import SparseOptimizer, as_dense
from tf_segops.optimizers._updates import Rule, as_scalar

serializable = keras.saving.register_keras_serializable("tf_segops")


@serializable
class SGD(SparseOptimizer, keras.optimizers.SGD):  # type: ignore[misc]
    """Gives the result of the dense gradient. Momentum moves every row, and so costs as much."""

    def _rule(self, variable: Any) -> Rule:
        return Rule("sgd")

    def _needs_kernel(self, grad: Any, variable: Any) -> bool:
        return super()._needs_kernel(None if self.momentum else grad, variable)

    def _prepare_gradient(self, grad: Any, variable: Any, learning_rate: tf.Tensor) -> Any:
        if not self.momentum:  # Only a half type comes here with it.
            return grad
        velocity = self._slot(variable, "momentum").value
        descent = learning_rate * widen(cast(as_dense(grad), variable.dtype))
        momentum = as_scalar(self.momentum, descent.dtype)
        step = momentum * velocity - descent
        velocity.assign(step)
        step = momentum * step - descent if self.nesterov else step
        # Scaled back to a gradient's size, since float16 could not hold the step itself.
        return tf.math.divide_no_nan(-step, learning_rate)


@serializable
class Adagrad(SparseOptimizer, keras.optimizers.Adagrad):  # type: ignore[misc]
    """Gives the result of the dense gradient."""

    def _rule(self, variable: Any) -> Rule:
        return Rule("adagrad", ("accumulator",), (self.epsilon,))


@serializable
class Ftrl(SparseOptimizer, keras.optimizers.Ftrl):  # type: ignore[misc]
    """FTRL, in which a row without a gradient keeps its value. Keras's would set it anew."""

    def _rule(self, variable: Any) -> Rule:
        constants = (
            self.l1_regularization_strength,
            self.l2_regularization_strength,
            self.l2_shrinkage_regularization_strength,
            self.beta,
            -self.learning_rate_power,
        )
        is_root = isinstance(constants[-1], float) and constants[-1] == 0.5
        return Rule("ftrl" if is_root else "ftrl_with_power", ("accumulator", "linear"), constants)

    def _step_sizes(self, rule: Rule, learning_rate: tf.Tensor) -> list[tf.Tensor]:
        return [1 / learning_rate]


@serializable
class LazyAdam(SparseOptimizer, keras.optimizers.Adam):  # type: ignore[misc]
    """Adam, in which a row without a gradient keeps its value and its moments.

    The bias correction follows the optimizer's step count, not a row's own.
    """

    def _rule(self, variable: Any) -> Rule:
        constants = self.epsilon, 1 - self.beta_1, 1 - self.beta_2
        if self.amsgrad:
            return Rule("amsgrad", ("momentum", "velocity", "velocity_hat"), constants)
        return Rule("adam", ("momentum", "velocity"), constants)

    def _step_sizes(self, rule: Rule, learning_rate: tf.Tensor) -> list[tf.Tensor]:
        step = keras.ops.cast(self.iterations + 1, learning_rate.dtype.name)
        first, second = (as_scalar(beta, step.dtype) for beta in (self.beta_1, self.beta_2))
        return [learning_rate * tf.sqrt(1 - second**step) / (1 - first**step)]


@serializable
class LazyAdamW(LazyAdam, keras.optimizers.AdamW):  # type: ignore[misc]
    """AdamW, in which a row without a gradient keeps its moments and does not decay."""

    def _rule(self, variable: Any) -> Rule:
        adam = super()._rule(variable)
        decays = self.has_weight_decay(variable)
        return adam._replace(name=f"{adam.name}_w", decays=True) if decays else adam

    def _step_sizes(self, rule: Rule, learning_rate: tf.Tensor) -> list[tf.Tensor]:
        sizes = super()._step_sizes(rule, learning_rate)
        if rule.decays:
            sizes.append(learning_rate * as_scalar(self.weight_decay, learning_rate.dtype))
        return sizes
