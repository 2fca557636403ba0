"""Calls an op by the quickest route that behaves as its generated wrapper does."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context
from tensorflow.python.framework import op_def_library, op_def_registry

try:
    from tf_segops import _eager as direct
except ImportError:  # It links against TensorFlow's Python library, and only saves time.
    direct = None  # type: ignore[assignment]

_no_tape_records = pywrap_tfe.TFE_Py_TapeSetIsEmpty


def bind_op(op_type: str, wrapper: Callable[..., Any], attrs: dict[str, Any]) -> Callable[..., Any]:
    """As `wrapper` with `attrs` filled in.

    An eager call that nothing records or observes goes straight to its CPU kernel.
    """
    through_runtime = functools.partial(wrapper, name=None, **attrs)
    if direct is None:
        return through_runtime
    run_directly = direct.DirectOp(_node(op_type, attrs).SerializeToString()).run

    def call(*inputs: Any, name: str | None = None) -> Any:
        ctx = context._context or context.context()
        local = ctx._thread_local_data
        if local.is_eager and _no_tape_records() and not local.op_callbacks and ctx._initialized:
            try:
                result = run_directly(ctx._context_handle, local.device_name, inputs)
            except direct.KernelError as error:
                raise _op_error(op_type, name, *error.args) from None
            if result is not NotImplemented:
                return result
        return through_runtime(*inputs, name=name)

    return call


def _node(op_type: str, attrs: dict[str, Any]) -> tf.compat.v1.NodeDef:
    types = {attr.name: attr.type for attr in op_def_registry.get(op_type).attr}
    values = {
        name: op_def_library.value_to_attr_value(value, types[name], name)
        for name, value in attrs.items()
    }
    return tf.compat.v1.NodeDef(op=op_type, attr=values)


def _op_error(op_type: str, name: str | None, code: int, message: bytes) -> Exception:
    text = f"{message.decode(errors='replace')} [Op:{op_type}] name: {name or ''}"
    error: Exception = tf.compat.v1.errors.exception_type_from_error_code(code)(None, None, text)
    return error
