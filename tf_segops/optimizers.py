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

import numbers
import re
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from tf_segops import _ops, _private
from tf_segops._arguments import as_ids, as_tensor, cast, compute_type
from tf_segops._entries import Slices, merge_repeats
from tf_segops._halves import widen
from tf_segops._keras.optimizer_hooks import Hooks
from tf_segops._restoring import OptimizerRestorer

__all__ = ["SGD", "Adagrad", "LazyAdam", "LossScaleOptimizer"]


def _terms_of(grad: tf.IndexedSlices) -> tuple[Any, ...]:
    """UpdateRows' indices, values, segment ids and weights.

    In a graph, a lookup's gradient is taken before its sum, which is then never written out.
    """
    values, rows = map(_behind_identities, (grad.values, grad.indices))
    op = values.op if tf.is_symbolic_tensor(values) and tf.is_symbolic_tensor(rows) else None
    if (
        op is not None
        and op.type == "Segops>SparseTransposedSum"
        and rows.op is op
        and all(weights.shape.rank == 1 for weights in op.inputs[4:])
    ):
        per_segment, segment_ids, indices, _, *weights = op.inputs
        # The sum waits for whatever still reads the table, which an update would have to copy.
        with tf.control_dependencies(op.control_inputs):
            return tf.identity(indices), per_segment, [segment_ids], weights
    return as_ids(grad.indices), grad.values, [], []


def _behind_identities(tensor: tf.Tensor) -> tf.Tensor:
    while (
        tf.is_symbolic_tensor(tensor)
        and tensor.op.type == "Identity"
        and not tensor.op.control_inputs
    ):
        tensor = tensor.op.inputs[0]
    return tensor


class _DivisibleSlices(tf.IndexedSlices):  # type: ignore[misc]
    """Keras applies `loss_scale_factor` with `/`, which IndexedSlices lack."""

    def __truediv__(self, divisor: float) -> tf.IndexedSlices:
        return tf.IndexedSlices(self.values / divisor, self.indices, self.dense_shape)


def _as_scalar(setting: Any, dtype: tf.DType) -> tf.Tensor:
    """A setting is a number, or a tensor or variable of any float type."""
    return cast(tf.convert_to_tensor(setting, dtype_hint=dtype), dtype)


def _dense(grad: Any) -> tf.Tensor:
    """As `tf.convert_to_tensor`, which would drop a negative row without a word."""
    is_unchecked = isinstance(grad, tf.IndexedSlices) and not isinstance(grad, Slices)
    return tf.convert_to_tensor(merge_repeats(grad) if is_unchecked else grad)


def _values(grads: list[Any]) -> list[Any]:
    return [g.values if isinstance(g, tf.IndexedSlices) else g for g in grads]


def _storage(variable: Any) -> tf.Variable:
    return variable.value if isinstance(variable, keras.Variable) else variable


def _has_kernel(variable: Any) -> bool:
    storage = _storage(variable)
    return "GPU" not in storage.device or storage.dtype in _private.gpu_table_types()


def _is_rounded_at_random(variable: Any) -> bool:
    dtype = tf.as_dtype(variable.dtype)
    return compute_type(dtype) is not dtype and _has_kernel(variable)


def _every_row(grad: tf.Tensor) -> tuple[Any, ...]:
    """As `_terms_of`, for a dense gradient. A scalar counts as one row."""
    grad = grad[None] if grad.shape.rank == 0 else grad
    return tf.range(tf.shape(grad, tf.int64)[0]), grad, [], []


class _SparseSteps(OptimizerRestorer, Hooks):
    merges_repeated_rows = True

    def add_variable_from_reference(
        self, reference_variable: Any, name: str | None = None, initializer: Any = "zeros"
    ) -> Any:
        # Keras adds gradients to that one as they are.
        if name == "gradient_accumulator" or not _is_rounded_at_random(reference_variable):
            return super().add_variable_from_reference(reference_variable, name, initializer)
        stem = getattr(reference_variable, "path", reference_variable.name)
        name = re.sub("[/:]", "_", f"{stem}_{name or 'var'}")
        with self.beside(_storage(reference_variable)):
            return self.add_variable(reference_variable.shape, initializer, "float32", name=name)

    def apply(self, grads: list[Any], trainable_variables: list[Any] | None = None) -> None:
        if self.gradient_accumulation_steps:
            grads = [None if g is None else _dense(g) for g in grads]
        elif self.loss_scale_factor is not None:
            grads = [
                _DivisibleSlices(g.values, g.indices, g.dense_shape)
                if isinstance(g, tf.IndexedSlices)
                else g
                for g in grads
            ]
        super().apply(grads, trainable_variables)

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if gradient.dtype.is_complex:  # Which the kernel does not take.
            gradient = _dense(gradient)
        is_sparse = isinstance(gradient, tf.IndexedSlices)
        if not (is_sparse or _is_rounded_at_random(variable)):
            super().update_step(gradient, variable, learning_rate)
            return
        if not _has_kernel(variable):
            raise ValueError(
                f"{variable.name} is on a GPU, but tf_segops was built without CUDA. Rebuild it "
                "with nvcc on PATH, or create the variable under tf.device('CPU')"
            )
        learning_rate = keras.ops.cast(
            learning_rate, compute_type(tf.as_dtype(variable.dtype)).name
        )
        if self.has_weight_decay(variable) and self.decays_in_its_step(variable):
            rate = learning_rate * _as_scalar(self.weight_decay, learning_rate.dtype)
            self._update(variable, [], _every_row(tf.convert_to_tensor(variable)), rate, turn=1)
        self._follow_rule(gradient, variable, learning_rate)

    def _follow_rule(self, gradient: Any, variable: Any, learning_rate: tf.Tensor) -> None:
        is_sparse = isinstance(gradient, tf.IndexedSlices)
        terms = _terms_of(gradient) if is_sparse else _every_row(gradient)
        self._update(variable, self.slots_of(variable), terms, self._step_size(learning_rate))

    def _update(
        self, variable: Any, slots: list[Any], terms: tuple[Any, ...], step_size: Any, turn: int = 0
    ) -> None:
        """`turn` tells apart the updates of one variable in one step."""
        storage, constants = _storage(variable), self._constants()
        is_half = _is_rounded_at_random(variable)
        if is_half:
            stream = 2 * self.index_of(variable) + turn
            counter = keras.ops.cast(self.iterations, "float64") + float(stream << 32)
            constants = tf.concat([constants, [counter]], 0)
        rows, values, *unsummed = terms
        _ops.update_rows(wide_slots=is_half)(
            [item.handle for item in (storage, *slots)],
            rows,
            cast(values, storage.dtype),
            step_size,
            constants,
            *unsummed,
        )

    def decays_in_its_step(self, variable: Any) -> bool:
        return _is_rounded_at_random(variable)

    def clip_with(self, clip: Callable[[list[Any]], list[Any]], grads: list[Any]) -> list[Any]:
        """Clips the merged rows, whose values and norm are those of the dense gradient."""
        if not (self.clipnorm or self.global_clipnorm or self.clipvalue):
            return grads
        grads = [merge_repeats(g) if isinstance(g, tf.IndexedSlices) else g for g in grads]
        clipped = clip([widen(as_tensor(x)) for x in _values(grads)])  # Squares overflow float16.
        return [
            tf.IndexedSlices(values, g.indices, g.dense_shape)
            if isinstance(g, tf.IndexedSlices)
            else values
            for g, values in zip(grads, clipped, strict=True)
        ]

    def _constants(self) -> tf.Tensor:
        settings = [getattr(self, name, 0) for name in ("epsilon", "beta_1", "beta_2")]
        if all(isinstance(setting, numbers.Real) for setting in settings):
            return tf.constant(settings, tf.float64)  # In one op.
        return tf.stack([_as_scalar(setting, tf.float64) for setting in settings])

    def _step_size(self, learning_rate: tf.Tensor) -> tf.Tensor:
        return learning_rate


@keras.saving.register_keras_serializable("tf_segops")
class SGD(_SparseSteps, keras.optimizers.SGD):  # type: ignore[misc]
    """Gives the result of the dense gradient. Momentum moves every row, and so costs as much."""

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if self.momentum != 0:
            gradient = _dense(gradient)
        super().update_step(gradient, variable, learning_rate)

    def _follow_rule(self, gradient: Any, variable: Any, learning_rate: tf.Tensor) -> None:
        if self.momentum != 0:  # Only a half type comes here with it.
            velocity = self.momentums[self.index_of(variable)].value
            descent = learning_rate * widen(cast(gradient, tf.as_dtype(variable.dtype)))
            momentum = _as_scalar(self.momentum, descent.dtype)
            step = momentum * velocity - descent
            velocity.assign(step)
            # Scaled back to a gradient's size, since float16 could not hold the step itself.
            step = momentum * step - descent if self.nesterov else step
            gradient = tf.math.divide_no_nan(-step, learning_rate)
        super()._follow_rule(gradient, variable, learning_rate)


@keras.saving.register_keras_serializable("tf_segops")
class Adagrad(_SparseSteps, keras.optimizers.Adagrad):  # type: ignore[misc]
    """Gives the result of the dense gradient."""


@keras.saving.register_keras_serializable("tf_segops")
class LazyAdam(_SparseSteps, keras.optimizers.Adam):  # type: ignore[misc]
    """Adam, in which a row without a gradient keeps its value and its moments.

    The bias correction follows the optimizer's step count, not a row's own.
    """

    def _step_size(self, learning_rate: tf.Tensor) -> tf.Tensor:
        step = keras.ops.cast(self.iterations + 1, learning_rate.dtype.name)
        first, second = (_as_scalar(beta, step.dtype) for beta in (self.beta_1, self.beta_2))
        return learning_rate * tf.sqrt(1 - second**step) / (1 - first**step)


@keras.saving.register_keras_serializable("tf_segops")
class LossScaleOptimizer(OptimizerRestorer, keras.optimizers.LossScaleOptimizer):  # type: ignore[misc]
    """Checks only the rows of a sparse gradient, where Keras's makes a mask of the whole table.

    It also skips a step on every replica if any one's gradients are not finite.
    """

    def check_finite(self, grads: list[Any]) -> tf.Tensor:
        finite = super().check_finite(_values(grads))
        replica = tf.distribute.get_replica_context()
        if replica.num_replicas_in_sync == 1:
            return finite
        return replica.all_reduce("SUM", 1.0 - tf.cast(finite, tf.float32)) == 0
