"""Registration of gradient functions."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_segops import _private
from tf_segops._arguments import as_tensor
from tf_segops._table import placed_on, unusual_device

GradientFunction = Callable[[tf.Operation, tf.Tensor], list[Any]]


def register_gradient(function: Callable[..., list[Any]], *names: str) -> None:
    """`function` takes an op and its outputs' gradients. Its result is padded with None."""

    def gradient(op: tf.Operation, *grads: Any) -> list[Any]:
        # Beside the op, which may be beside a table that must not move.
        with placed_on(unusual_device(op.outputs[0].device)):
            results = function(op, *grads)
        if _private.is_tracing_forward_mode():  # Which cannot transpose IndexedSlices.
            results = [None if result is None else as_tensor(result) for result in results]
        return results + [None] * (len(op.inputs) - len(results))

    for name in names:
        tf.RegisterGradient(f"Segops>{name}")(gradient)


def gradient_of(*names: str, output: int = 0) -> Callable[[GradientFunction], GradientFunction]:
    """Registers a function of an op and the dense gradient of its one differentiable output."""

    def register(function: GradientFunction) -> GradientFunction:
        def gradient(op: tf.Operation, *grads: Any) -> list[Any]:
            grad = grads[output]
            differentiable = grad is not None and (grad.dtype.is_floating or grad.dtype.is_complex)
            return function(op, as_tensor(grad)) if differentiable else []

        register_gradient(gradient, *names)
        return function

    return register


class Inputs:
    """An op's inputs by name, given the names in order.

    A name marked `?` is optional, and one marked `*` is the list of shards.
    """

    def __init__(self, op: tf.Operation, signature: str) -> None:
        self._op = op
        self._positions: dict[str, range] = {}
        start = 0
        for item in signature.split():
            name = item.rstrip("?*")
            length = {"?": f"has_{name}", "*": "num_shards"}.get(item[-1])
            count = 1 if length is None else _private.get_attr(op, length)
            self._positions[name] = range(start, start + count)
            start += count

    def all(self, name: str) -> list[tf.Tensor]:
        return [self._op.inputs[i] for i in self._positions.get(name, ())]

    def __getitem__(self, name: str) -> tf.Tensor | None:
        return next(iter(self.all(name)), None)

    def wants(self, name: str) -> bool:
        return _private.wants_gradient(self._op, *self._positions.get(name, ()))

    def arrange(self, **gradients: Any) -> list[Any]:
        """Orders gradients given by name: a list for the shards, otherwise one or None."""
        result = [None] * len(self._op.inputs)
        for name, gradient in gradients.items():
            listed = gradient if isinstance(gradient, list) else [gradient]
            for position, item in zip(self._positions.get(name, ()), listed, strict=False):
                result[position] = item
        return result
