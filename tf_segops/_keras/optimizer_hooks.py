"""The private parts of a Keras optimizer, under the names that ours use."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

# The attributes under which a checkpoint holds these lists.
OWN_VARIABLES = "_variables"
TRAINED_VARIABLES = "_trainable_variables"


class Hooks(keras.optimizers.Optimizer):  # type: ignore[misc]
    def clip_with(self, clip: Callable[[list[Any]], list[Any]], grads: list[Any]) -> list[Any]:
        raise NotImplementedError

    def decays_in_its_step(self, variable: Any) -> bool:
        """Whether `update_step` applies the variable's weight decay, in Keras's place."""
        raise NotImplementedError

    def _clip_gradients(self, grads: list[Any]) -> list[Any]:
        return self.clip_with(super()._clip_gradients, grads)

    def _apply_weight_decay(self, variables: list[Any]) -> None:
        if self.weight_decay is not None:
            super()._apply_weight_decay([v for v in variables if not self.decays_in_its_step(v)])

    def _overwrite_model_variables_with_average_value(self, variables: list[Any]) -> None:
        """As Keras's, for averages that may be wider than their variables."""
        for variable, average in zip(variables, self._model_variables_moving_average, strict=False):
            self._distribution_strategy.extended.update(
                variable.value if isinstance(variable, keras.Variable) else variable,
                lambda own, value: own.assign(tf.cast(value, own.dtype)),
                args=(average.value,),
            )

    def has_weight_decay(self, variable: Any) -> bool:
        return self.weight_decay is not None and bool(self._use_weight_decay(variable))

    def index_of(self, variable: Any) -> int:
        return int(self._get_variable_index(variable))

    def slots_of(self, variable: Any) -> list[Any]:
        """Those of Keras's Adagrad or Adam, in the order that UpdateRows takes."""
        lists = ("_accumulators", "_momentums", "_velocities", "_velocity_hats")
        index = self.index_of(variable)
        return [getattr(self, name)[index].value for name in lists if hasattr(self, name)]

    def beside(self, storage: Any) -> Any:
        """A scope in which new variables are placed and mirrored as `storage` is."""
        return self._distribution_strategy.extended.colocate_vars_with(storage)
