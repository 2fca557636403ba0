"""The attributes and named inputs of an op, in a graph or on a tape."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from tf_segops._runtime.tapes import wants_gradient


@functools.cache
def _default_of(op_type: str, name: str) -> Any:
    value = next(a for a in op_def_registry.get(op_type).attr if a.name == name).default_value
    return {"s": value.s.decode(), "b": value.b, "i": value.i, "list": ()}[
        value.WhichOneof("value")
    ]


def get_attr(op: tf.Operation, name: str) -> Any:
    """As `op.get_attr`, in the form in which the op is given it."""
    # A tape's stand-in for an op lists names and values in turn. Its method is far slower.
    passed = getattr(op, "attrs", None)
    value = op.get_attr(name) if passed is None else passed[2 * passed[::2].index(name) + 1]
    if value is None:  # As a generated wrapper passes some defaults.
        return _default_of(op.type, name)
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, (list, tuple)):
        return tuple(item.decode() if isinstance(item, bytes) else item for item in value)
    return value


@functools.cache
def _signature(op_type: str) -> tuple[tuple[str, str], ...]:
    """The name of each input, and if it is a list, the attribute that tells its length."""
    arguments = op_def_registry.get(op_type).input_arg
    return tuple((arg.name, arg.number_attr or arg.type_list_attr) for arg in arguments)


class Arguments:
    """An op's inputs and attributes by name. An input that the op lacks counts as left out."""

    def __init__(self, inputs: dict[str, list[tf.Tensor]], attr: Callable[[str], Any]) -> None:
        self._inputs, self.attr = inputs, attr

    @staticmethod
    def of_call(op_type: str, inputs: Sequence[Any], attrs: dict[str, Any]) -> "Arguments":
        pairs = zip(_signature(op_type), inputs, strict=True)
        return Arguments(
            {name: value if length else [value] for (name, length), value in pairs},
            lambda name: attrs[name] if name in attrs else _default_of(op_type, name),
        )

    def all(self, name: str) -> list[tf.Tensor]:
        return self._inputs.get(name, [])

    def __getitem__(self, name: str) -> Any:
        return next(iter(self.all(name)), None)


class Inputs(Arguments):
    """The arguments of an op that is being differentiated or vectorised."""

    def __init__(self, op: tf.Operation) -> None:
        self._op, self._starts, tensors = op, {}, list(op.inputs)
        inputs, start = {}, 0
        for name, length in _signature(op.type):
            count = get_attr(op, length) if length else 1
            end = start + (count if isinstance(count, int) else len(count))
            inputs[name], self._starts[name], start = tensors[start:end], start, end
        super().__init__(inputs, functools.partial(get_attr, op))

    def names(self) -> list[str]:
        """The argument that each input belongs to."""
        return [name for name, tensors in self._inputs.items() for _ in tensors]

    def wants(self, name: str, item: int | None = None) -> bool:
        """Whether a gradient is wanted for that item of an input, or else for any."""
        items = range(len(self.all(name))) if item is None else [item]
        return wants_gradient(self._op, *(self._starts[name] + i for i in items))

    def arrange(self, **gradients: Any) -> list[Any]:
        """Orders gradients given by name: a list for a list of inputs, otherwise one or None."""
        result = [None] * len(self._op.inputs)
        for name, gradient in gradients.items():
            listed = gradient if isinstance(gradient, list) else [gradient]
            for index, item in enumerate(listed[: len(self.all(name))]):
                result[self._starts[name] + index] = item
        return result
