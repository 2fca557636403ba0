"""Adagrad with one accumulator a row, and how it tells tables from other variables."""

import functools
from typing import Any

import tensorflow as tf

from tf_segops._keras import keras
from tf_segops._keras.stock_optimizers import is_looked_up
from tf_segops._keras.variables import change_shape
from tf_segops._tables.restoring import is_shard
from tf_segops.optimizers._rules import Adagrad, serializable
from tf_segops.optimizers._updates import Rule


def _is_table(variable: Any) -> bool:
    return is_shard(variable) or variable.name == "embeddings"  # As Keras's Embedding calls it.


@serializable
class RowWiseAdagrad(Adagrad):
    """Adagrad with one accumulator for each row of a table, which adds the mean square of the row's
    summed gradient. Other variables get Adagrad.

    A table is that of an embedding layer, or any matrix whose first gradient is sparse.

    >>> table = keras.Variable(tf.zeros([3, 2]))
    >>> optimizer = so.optimizers.RowWiseAdagrad(1.0, initial_accumulator_value=0.0)
    >>> optimizer.apply([tf.IndexedSlices(tf.constant([[1.0, 7.0]]), tf.constant([2]))], [table])
    >>> optimizer.variables[-1].numpy().tolist()
    [0.0, 0.0, 25.0]
    """

    def _rule(self, variable: Any) -> Rule:
        adagrad = super()._rule(variable)
        return adagrad._replace(name="row_wise_adagrad") if self._is_row_wise(variable) else adagrad

    def _needs_kernel(self, grad: Any, variable: Any) -> bool:
        return self._is_row_wise(variable) or super()._needs_kernel(grad, variable)

    def _is_row_wise(self, variable: Any) -> bool:
        return len(self._slot(variable, "accumulator").shape) < len(variable.shape)

    def _slot_shape(self, variable: Any, name: str) -> tuple[int, ...]:
        """An optimizer may be built before it sees a gradient, and then has to guess."""
        is_in_a_layer = "/" in getattr(variable, "path", "")
        guess = is_looked_up(variable) or not is_in_a_layer
        is_sparse = self._first_kinds().get(self.key_of(variable), guess)
        is_table = (is_sparse or _is_table(variable)) and tf.as_dtype(variable.dtype).is_floating
        return tuple(variable.shape[: 1 if is_table and name == "accumulator" else None])

    def _first_kinds(self) -> dict[Any, bool]:
        """Whether each variable's first gradient was sparse."""
        kinds: dict[Any, bool] = self.__dict__.setdefault("_kinds", {})
        return kinds

    @tf.autograph.experimental.do_not_convert
    def apply(self, grads: list[Any], trainable_variables: list[Any] | None = None) -> None:
        variables = self.trained_variables() if trainable_variables is None else trainable_variables
        variables, kinds = list(variables), self._first_kinds()
        for grad, variable in zip(grads, variables, strict=False):
            if grad is not None and self.key_of(variable) not in kinds:
                kinds[self.key_of(variable)] = isinstance(grad, tf.IndexedSlices)
                self._correct_guess(variable)
        super().apply(grads, None if trainable_variables is None else variables)

    def _correct_guess(self, variable: Any) -> None:
        if not self._has_slot(variable, "accumulator"):
            return
        slot, shape = self._slot(variable, "accumulator"), self._slot_shape(variable, "accumulator")
        if tuple(slot.shape) != shape:
            with tf.init_scope():
                initial = tf.constant(self.initial_accumulator_value, slot.dtype)
                is_unused = bool(tf.reduce_all(tf.equal(slot, initial)))
            if is_unused:  # Otherwise it was loaded from a run that had decided.
                self._reshape(variable, shape)

    def _reshape(self, variable: Any, shape: tuple[int, ...]) -> None:
        initializer = keras.initializers.Constant(self.initial_accumulator_value)
        with self.beside(variable):
            change_shape(self._slot(variable, "accumulator"), shape, initializer)

    def add_variable_from_reference(
        self, reference_variable: Any, name: str | None = None, initializer: Any = "zeros"
    ) -> Any:
        slot = super().add_variable_from_reference(reference_variable, name, initializer)
        if name == "accumulator" and len(reference_variable.shape) > 1:
            # Keras's loaders, and optimizers that wrap this one, assign to each slot in turn.
            slot.assign = functools.partial(self._load, slot)
        return slot

    def _load(self, slot: Any, value: Any) -> Any:
        value = keras.ops.convert_to_tensor(value, slot.dtype)
        self.prepare_for_saved_slot(slot, tuple(value.shape))
        return type(slot).assign(slot, self.fit_to_slot(slot, value))

    def prepare_for_saved_slot(self, slot: Any, shape: tuple[int, ...]) -> None:
        if len(shape) == len(slot.shape):
            return
        for variable in self.trained_variables():
            is_open = not _is_table(variable) and self.key_of(variable) not in self._first_kinds()
            if is_open and self._slots().get((self.key_of(variable), "accumulator")) is slot:
                self._reshape(variable, tuple(variable.shape[: len(shape)]))

    def fit_to_slot(self, slot: Any, value: tf.Tensor) -> tf.Tensor:
        """Once a variable's kind is settled, accumulators of the other kind are converted."""
        if len(slot.shape) == 1 < len(value.shape):
            return tf.reduce_mean(value, range(1, len(value.shape)))
        if len(value.shape) == 1 < len(slot.shape):
            column = tf.reshape(value, [-1] + [1] * (len(slot.shape) - 1))
            return tf.broadcast_to(column, [len(value), *slot.shape[1:]])
        return value

    def set_weights(self, weights: list[Any]) -> None:
        for slot, weight in zip(self.variables, weights, strict=False):
            self.prepare_for_saved_slot(slot, weight.shape)
        super().set_weights(weights)
