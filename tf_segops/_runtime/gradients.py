"""Registration of gradient functions. Each is built of differentiable ops, which gives higher
derivatives and forward mode."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_segops._runtime.arguments import as_tensor
from tf_segops._runtime.devices import placed_on, unusual_device
from tf_segops._runtime.tracing import is_tracing_forward_mode

GradientFunction = Callable[[tf.Operation, tf.Tensor], list[Any]]


def register_gradient(function: Callable[..., list[Any]], *names: str) -> None:
    """`function` takes an op and its outputs' gradients. Its result is padded with None."""

    def gradient(op: tf.Operation, *grads: Any) -> list[Any]:
        # Beside the op, which may be beside a table that must not move.
        with placed_on(unusual_device(op.outputs[0].device)):
            results = function(op, *grads)
        if is_tracing_forward_mode():  # Which cannot transpose IndexedSlices.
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
