"""What our optimizers share: their slots, and the way from a gradient to a rule."""

import re
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_segops._keras import keras
from tf_segops._keras.optimizer_hooks import Hooks
from tf_segops._keras.variables import storage_of
from tf_segops._runtime.arguments import as_tensor, compute_type
from tf_segops._runtime.devices import gpu_table_types
from tf_segops._runtime.halves import widen
from tf_segops._tables.restoring import OptimizerRestorer
from tf_segops._tables.slices import merge_repeats, values_of
from tf_segops.optimizers._updates import Rule, Update, as_scalar, run_updates


def as_dense(grad: Any) -> tf.Tensor:
    """As `tf.convert_to_tensor`, which would drop a negative row without a word."""
    return tf.convert_to_tensor(_merged(grad))


def _merged(grad: Any) -> Any:
    return merge_repeats(grad) if isinstance(grad, tf.IndexedSlices) else grad


def _has_kernel(variable: Any) -> bool:
    storage = storage_of(variable)
    return "GPU" not in storage.device or storage.dtype in gpu_table_types()


def _is_rounded_at_random(variable: Any) -> bool:
    dtype = tf.as_dtype(variable.dtype)
    return compute_type(dtype) is not dtype and _has_kernel(variable)


class SparseOptimizer(OptimizerRestorer, Hooks):
    """To come before one of Keras's optimizers among the bases, which updates dense variables."""

    merges_repeated_rows = True

    def _rule(self, variable: Any) -> Rule:
        raise NotImplementedError

    def _step_sizes(self, rule: Rule, learning_rate: tf.Tensor) -> list[tf.Tensor]:
        return [learning_rate]

    def _slot_shape(self, variable: Any, name: str) -> tuple[int, ...]:
        return tuple(variable.shape)

    def _needs_kernel(self, grad: Any, variable: Any) -> bool:
        is_sparse = isinstance(grad, tf.IndexedSlices) and not variable.dtype.is_complex
        return is_sparse or _is_rounded_at_random(variable)

    def _prepare_gradient(self, grad: Any, variable: Any, learning_rate: tf.Tensor) -> Any:
        return grad

    def _has_slot(self, variable: Any, name: str) -> bool:
        return (self.key_of(variable), name) in self._slots()

    def _slot(self, variable: Any, name: str) -> Any:
        if not self._has_slot(variable, name):
            raise RuntimeError(f"Keras {keras.__version__} made no {name!r} for {variable.name}")
        return self._slots()[self.key_of(variable), name]

    def _slots(self) -> dict[tuple[Any, str], Any]:
        """By variable and name. Checkpoints go by Keras's lists, and do not see this."""
        slots: dict[tuple[Any, str], Any] = self.__dict__.setdefault("_own_slots", {})
        return slots

    def add_variable_from_reference(
        self, reference_variable: Any, name: str | None = None, initializer: Any = "zeros"
    ) -> Any:
        name, dtype = name or "var", tf.as_dtype(reference_variable.dtype)
        # Keras adds gradients to its accumulator as they are.
        if name != "gradient_accumulator" and _is_rounded_at_random(reference_variable):
            dtype = tf.float32
        stem = getattr(reference_variable, "path", reference_variable.name)
        shape = self._slot_shape(reference_variable, name)
        with self.beside(reference_variable):
            slot = self.add_variable(
                shape, initializer, dtype.name, name=re.sub("[/:]", "_", f"{stem}_{name}")
            )
        self._slots()[self.key_of(reference_variable), name] = slot
        return slot

    @tf.autograph.experimental.do_not_convert
    def apply(self, grads: list[Any], trainable_variables: list[Any] | None = None) -> None:
        if self.gradient_accumulation_steps:
            grads = [None if grad is None else as_dense(grad) for grad in grads]
        elif self.loss_scale_factor is not None:
            grads = list(map(_merged, grads))  # Keras divides with `/`, which only ours take.
        super().apply(grads, trainable_variables)

    def clip_with(self, clip: Callable[[list[Any]], list[Any]], grads: list[Any]) -> list[Any]:
        """Clips the merged rows, whose values and norm are those of the dense gradient."""
        if not (self.clipnorm or self.global_clipnorm or self.clipvalue):
            return grads
        grads = list(map(_merged, grads))
        # Squares overflow float16.
        clipped = clip([widen(as_tensor(values_of(grad))) for grad in grads])
        return [
            tf.IndexedSlices(values, grad.indices, grad.dense_shape)
            if isinstance(grad, tf.IndexedSlices)
            else values
            for grad, values in zip(grads, clipped, strict=True)
        ]

    def update_together(self, pairs: list[tuple[Any, Any]], learning_rate: Any) -> list[Any]:
        if type(self).update_step is not SparseOptimizer.update_step:
            return pairs  # A user's subclass must see every variable.
        self._follow_rules([pair for pair in pairs if self._needs_kernel(*pair)], learning_rate)
        return [pair for pair in pairs if not self._needs_kernel(*pair)]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        variable = storage_of(variable)
        if self._needs_kernel(gradient, variable):
            self._follow_rules([(gradient, variable)], learning_rate)
        else:
            self._decay(variable, learning_rate)
            super().update_step(as_dense(gradient), variable, learning_rate)

    def _follow_rules(self, pairs: list[tuple[Any, Any]], learning_rate: Any) -> None:
        groups: dict[tuple[str, tf.DType], tuple[Rule, tf.Tensor, list[Update]]] = {}
        for grad, variable in pairs:
            if not _has_kernel(variable):
                raise ValueError(
                    f"{variable.name} is on a GPU, for which this build of tf_segops has no "
                    "kernels. Rebuild it with nvcc on PATH, or create the variable under "
                    "tf.device('CPU')"
                )
            rule = self._rule(variable)
            if (key := (rule.name, variable.dtype)) not in groups:
                groups[key] = rule, as_scalar(learning_rate, compute_type(variable.dtype)), []
            _, rate, updates = groups[key]
            if not rule.decays:
                self._decay(variable, rate)
            slots = [self._slot(variable, name).value for name in rule.slots]
            grad = self._prepare_gradient(grad, variable, rate)
            updates.append(Update(grad, variable, slots, 2 * self.index_of(variable)))
        for rule, rate, updates in groups.values():
            step = self._step_for_rounding(updates[0].variable)
            run_updates(rule, self._step_sizes(rule, rate), updates, step)

    def _decay(self, variable: Any, learning_rate: Any) -> None:
        """Of every row, as in Keras."""
        if not self.has_weight_decay(variable):
            return
        step = self._step_for_rounding(variable)
        dtype = variable.dtype if step is None else tf.float32
        decay, rate = (as_scalar(x, dtype) for x in (self.weight_decay, learning_rate))
        if step is None:
            variable.assign_sub(variable * decay * rate)
        else:
            stream = 2 * self.index_of(variable) + 1
            update = Update(tf.convert_to_tensor(variable), variable, [], stream)
            run_updates(Rule("sgd"), [decay * rate], [update], step)

    def _step_for_rounding(self, variable: Any) -> tf.Tensor | None:
        is_random = _is_rounded_at_random(variable)
        return keras.ops.cast(self.iterations, "float64") if is_random else None
