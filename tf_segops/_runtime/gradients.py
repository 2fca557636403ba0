"""Registration of gradient functions. Each is built of differentiable ops, which gives higher
derivatives and forward mode."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import as_tensor
from tf_segops._runtime.devices import may_use_a_gpu, placed_on, unusual_device
from tf_segops._runtime.tracing import is_tracing_forward_mode

GradientFunction = Callable[[tf.Operation, tf.Tensor], list[Any]]


@contextlib.contextmanager
def _after_checks(ops_to_run: list[tf.Operation]) -> Iterator[None]:
    token = ops.ids_are_checked.set(True)
    try:
        with tf.control_dependencies(ops_to_run):
            yield
    finally:
        ops.ids_are_checked.reset(token)


def _trusting_its_checks(op: tf.Operation) -> contextlib.AbstractContextManager[None]:
    """Spares a GPU the wait for a second verdict on the ids, if the op is sure to give the first.

    A graph drops an op whose result is unused. A control edge keeps only one that reads a variable.
    """
    if may_use_a_gpu():
        result = op.outputs[0]
        if not tf.is_symbolic_tensor(result):
            return _after_checks([])
        if op.inputs[0].dtype is tf.resource and result.graph is tf.compat.v1.get_default_graph():
            return _after_checks([result.op])
    return contextlib.nullcontext()


def register_gradient(function: Callable[..., list[Any]], *names: str) -> None:
    """`function` takes an op and its outputs' gradients. Its result is padded with None."""

    def gradient(op: tf.Operation, *grads: Any) -> list[Any]:
        # Beside the op, which may be beside a table that must not move.
        with placed_on(unusual_device(op.outputs[0].device)), _trusting_its_checks(op):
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
