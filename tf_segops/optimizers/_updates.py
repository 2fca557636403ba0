"""A rule's step on some rows of variables, as ops."""

import collections
import numbers
from collections.abc import Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from tf_segops._lookup.collection import feature_arguments
from tf_segops._lookup.description import Lookup
from tf_segops._lookup.terms import LookupTerm
from tf_segops._runtime import ops
from tf_segops._runtime.arguments import as_ids, as_tensor, cast, optional
from tf_segops._runtime.devices import host_constant, is_settled
from tf_segops._tables.slices import Slices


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
    stream: int  # For random rounding. No two updates of a step have the same.


def as_scalar(setting: Any, dtype: tf.DType) -> tf.Tensor:
    """A setting is a number, or a tensor or variable of any float type."""
    return cast(tf.convert_to_tensor(setting, dtype_hint=dtype), dtype)


def run_updates(
    rule: Rule, step_sizes: list[tf.Tensor], updates: list[Update], step: tf.Tensor | None
) -> None:
    """For variables of one dtype. With a count of steps, they are rounded at random."""
    sizes = step_sizes[0] if len(step_sizes) == 1 else tf.stack(step_sizes)
    if all(isinstance(setting, numbers.Real) for setting in rule.constants):
        constants = host_constant(rule.constants, tf.float64)  # In one op.
    else:
        constants = tf.stack([as_scalar(setting, tf.float64) for setting in rule.constants])

    attrs = {"rule": rule.name, "wide_slots": step is not None}
    groups: dict[Any, list[Update]] = {}
    turns: collections.Counter[int] = collections.Counter()  # An op takes a variable once.
    for update in updates:
        variable = update.variable
        turns[id(variable)] += 1
        place = variable.device if is_settled(variable.device) else id(variable)
        key = place, turns[id(variable)], _divisor_of(update.grad) is None
        groups.setdefault(key, []).append(update)
    for group in groups.values():
        _update_tables(attrs, sizes, constants, step, group)


def _divisor_of(grad: Any) -> tf.Tensor | None:
    return grad.divisor if isinstance(grad, Slices) and grad.terms else None


def _update_tables(
    attrs: dict[str, Any],
    sizes: tf.Tensor,
    constants: tf.Tensor,
    step: tf.Tensor | None,
    updates: list[Update],
) -> None:
    dtype = updates[0].variable.dtype
    features = [
        (table, *feature)
        for table, update in enumerate(updates)
        for feature in _as_features(update.grad)
    ]
    tables, lookups, grads, columns = zip(*features, strict=True)
    distinct = {id(grad): grad for grad in grads}
    positions = {key: position for position, key in enumerate(distinct)}
    filters = [lookup.id_filter for lookup in lookups]
    feature_attrs, inputs = feature_arguments(tables, lookups)
    op = ops.update_tables(
        table_names=tuple(update.variable.name.removesuffix(":0") for update in updates),
        streams=tuple(update.stream for update in updates),
        feature_grads=tuple(positions[id(grad)] for grad in grads),
        feature_columns=tuple(-1 if column is None else column for column in columns),
        padded=tuple(bool(own.padding_id) for own in filters),
        padding_ids=tuple(next(iter(own.padding_id), 0) for own in filters),
        drops_negative=tuple(own.drop_negative_ids for own in filters),
        ignores_bad=tuple(own.bad_indices_policy == "IGNORE" for own in filters),
        **feature_attrs,
        **attrs,
    )
    op(
        [update.variable.handle for update in updates],
        [slot.handle for update in updates for slot in update.slots],
        sizes,
        constants,
        [divisor for update in updates for divisor in optional(_divisor_of(update.grad))],
        [cast(grad, dtype) for grad in distinct.values()],
        *inputs,
        optional(step),
    )


def _as_features(grad: Any) -> Iterator[tuple[Lookup, tf.Tensor, int | None]]:
    """Each term as a lookup, the gradient of its result, and its first column in that."""
    if not isinstance(grad, tf.IndexedSlices):
        grad = grad[None] if grad.shape.rank == 0 else grad  # A scalar counts as one row.
        grad = tf.IndexedSlices(grad, tf.range(tf.shape(grad, tf.int64)[0]))
    terms = grad.terms if isinstance(grad, Slices) else ()
    if not terms:
        yield Lookup("single", as_ids(grad.indices), [], []), as_tensor(grad.values), None
    for term in terms:
        if isinstance(term, LookupTerm):
            yield term.lookup, term.grad, term.column
        else:
            values, entries = term.as_entries()
            lookup = Lookup("entries", entries.rows, [entries.segment_ids], [], entries.weights)
            yield lookup, values, None
