"""The private parts of a Keras optimizer, under the names that ours use."""

import re
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_segops._keras import keras
from tf_segops._keras.variables import storage_of

# The attributes under which a checkpoint holds these lists.
OWN_VARIABLES = "_variables"
TRAINED_VARIABLES = "_trainable_variables"


def _require_in_keras(base: type, overrides: type) -> None:
    """An override of a method that Keras has renamed would be skipped without a word."""
    for name, value in vars(overrides).items():
        if re.match("_[a-z]", name) and callable(value) and not hasattr(base, name):
            raise RuntimeError(
                f"the optimizers of tf_segops need {base.__name__}.{name}, which Keras "
                f"{keras.__version__} lacks"
            )


class Hooks(keras.optimizers.Optimizer):  # type: ignore[misc]
    """A subclass applies weight decay itself, in `update_step`."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        # Not in __init__, so that the signature stays that of Keras's class.
        _require_in_keras(keras.optimizers.Optimizer, Hooks)
        return super().__new__(cls)

    def clip_with(self, clip: Callable[[list[Any]], list[Any]], grads: list[Any]) -> list[Any]:
        raise NotImplementedError

    def update_together(self, pairs: list[tuple[Any, Any]], learning_rate: Any) -> list[Any]:
        """Without a strategy, may take some pairs of gradient and variable. Returns the others."""
        raise NotImplementedError

    def _clip_gradients(self, grads: list[Any]) -> list[Any]:
        return self.clip_with(super()._clip_gradients, grads)

    def _apply_weight_decay(self, variables: list[Any]) -> None:
        pass

    def _backend_update_step(self, grads: list[Any], variables: list[Any], rate: Any) -> None:
        pairs = [(grad, storage_of(v)) for grad, v in zip(grads, variables, strict=True)]
        strategy = tf.distribute.get_strategy()
        if not tf.distribute.has_strategy() and self._distribution_strategy is strategy:
            pairs = self.update_together(pairs, rate)
        if pairs:
            super()._backend_update_step(*zip(*pairs, strict=True), rate)

    def _overwrite_model_variables_with_average_value(self, variables: list[Any]) -> None:
        """As Keras's, for averages that may be wider than their variables."""
        for variable, average in zip(variables, self._model_variables_moving_average, strict=False):
            self._distribution_strategy.extended.update(
                storage_of(variable),
                lambda own, value: own.assign(tf.cast(value, own.dtype)),
                args=(average.value,),
            )

    def has_weight_decay(self, variable: Any) -> bool:
        return self.weight_decay is not None and bool(self._use_weight_decay(variable))

    def index_of(self, variable: Any) -> int:
        return int(self._get_variable_index(variable))

    def key_of(self, variable: Any) -> Any:
        """The same for a Keras variable, its storage and each replica of that."""
        return self._var_key(variable)

    def trained_variables(self) -> list[Any]:
        return list(getattr(self, TRAINED_VARIABLES))

    def beside(self, variable: Any) -> Any:
        """A scope in which new variables are placed and mirrored as `variable` is."""
        storage = storage_of(variable)
        if tf.inside_function() and not tf.distribute.has_strategy():
            return tf.device(storage.device)  # Colocation would be lost with the function's graph.
        return self._distribution_strategy.extended.colocate_vars_with(storage)


class LossScaleHooks(keras.optimizers.LossScaleOptimizer):  # type: ignore[misc]
    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        _require_in_keras(keras.optimizers.LossScaleOptimizer, LossScaleHooks)
        return super().__new__(cls)

    def divides_itself(self, grad: Any) -> bool:
        """Whether `grad / scale` is better than Keras's division."""
        raise NotImplementedError

    def _unscale_grads(self, grads: list[Any], variables: list[Any]) -> list[Any]:
        others = [None if self.divides_itself(grad) else grad for grad in grads]
        return [
            grad / self.dynamic_scale if self.divides_itself(grad) else unscaled
            for grad, unscaled in zip(grads, super()._unscale_grads(others, variables), strict=True)
        ]
