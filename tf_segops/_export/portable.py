"""Traces stock ops in place of ours, for runtimes that cannot load those. Each family of ops has
its stock forms in a `portable.py`."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import tensorflow as tf

from tf_segops._runtime import ops
from tf_segops._runtime.arguments import as_tensor
from tf_segops._runtime.variables import is_handle

Form = TypeVar("Form", bound=Callable[..., Any])

_FORMS: dict[str, Callable[..., Any]] = {}


def stock_form_of(name: str) -> Callable[[Form], Form]:
    """Registers a function of an op's inputs and attributes. It is given tensors for handles."""

    def register(form: Form) -> Form:
        _FORMS[name] = form
        return form

    return register


@contextlib.contextmanager
def stock_ops_only() -> Iterator[None]:
    """Graphs traced in this scope get stock ops in place of ours."""
    token = ops.substitute.set(_build)
    try:
        yield
    finally:
        ops.substitute.reset(token)


def _build(op_type: str, inputs: tuple[Any, ...], attrs: dict[str, Any]) -> Any:
    def read(item: Any) -> tf.Tensor:
        item = as_tensor(item)
        return (
            tf.raw_ops.ReadVariableOp(resource=item, dtype=attrs["T"]) if is_handle(item) else item
        )

    name = op_type.removeprefix("Segops>")
    if (build := _FORMS.get(name.removeprefix("Resource"))) is None:
        raise ValueError(f"a portable export holds forward passes only, but {name} serves training")
    return build(*(list(map(read, x)) if isinstance(x, list) else read(x) for x in inputs), **attrs)
