"""A rule's step on some rows of a variable, as an op."""

import numbers
from typing import Any, NamedTuple

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import as_ids, cast, optional
from tf_segops._tables.slices import Slices, concatenate


class Rule(NamedTuple):
    """A rule of cc/core/update_rules.h, with its slots and constants in the order given there."""

    name: str
    slots: tuple[str, ...] = ()
    constants: tuple[Any, ...] = ()
    decays: bool = False  # It applies `weight_decay` itself, to the rows that it updates.


class Update(NamedTuple):
    grad: Any  # Sparse or dense.
    variable: tf.Variable
    slots: list[tf.Variable]
    rounding_counter: tf.Tensor | None  # For a half type. No two updates have the same.


def as_scalar(setting: Any, dtype: tf.DType) -> tf.Tensor:
    """A setting is a number, or a tensor or variable of any float type."""
    return cast(tf.convert_to_tensor(setting, dtype_hint=dtype), dtype)


def run_updates(rule: Rule, step_sizes: list[tf.Tensor], updates: list[Update]) -> None:
    """For variables of one dtype."""
    sizes = step_sizes[0] if len(step_sizes) == 1 else tf.stack(step_sizes)
    if all(isinstance(setting, numbers.Real) for setting in rule.constants):
        constants = tf.constant(rule.constants, tf.float64)  # In one op.
    else:
        constants = tf.stack([as_scalar(setting, tf.float64) for setting in rule.constants])
    for update in updates:
        _update_rows(rule, sizes, constants, update)


def _update_rows(rule: Rule, sizes: tf.Tensor, constants: tf.Tensor, update: Update) -> None:
    is_half = update.rounding_counter is not None
    if is_half:
        constants = tf.concat([constants, [update.rounding_counter]], 0)
    rows, values, *unsummed = _gradient_inputs(update.grad)
    ops.update_rows(rule=rule.name, wide_slots=is_half)(
        [item.handle for item in (update.variable, *update.slots)],
        rows,
        cast(values, update.variable.dtype),
        sizes,
        constants,
        *unsummed,
    )


def _gradient_inputs(grad: Any) -> tuple[Any, ...]:
    """The op's indices, values, segment ids and weights."""
    if not isinstance(grad, tf.IndexedSlices):
        grad = grad[None] if grad.shape.rank == 0 else grad  # A scalar counts as one row.
        return tf.range(tf.shape(grad, tf.int64)[0]), grad, [], []
    if not (isinstance(grad, Slices) and grad.terms):
        return as_ids(grad.indices), grad.values, [], []
    per_segment, entries = concatenate(grad.terms)
    weights = entries.weights
    if grad.divisor is not None:
        weights = (entries.ones(grad.divisor.dtype) if weights is None else weights) / grad.divisor
    return entries.rows, per_segment, [entries.segment_ids], optional(weights)
