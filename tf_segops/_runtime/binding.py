"""Calls an op by the quickest route that behaves as its generated wrapper does."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context, core
from tensorflow.python.framework import op_def_library, op_def_registry
from tensorflow.python.framework import ops as framework

from tf_segops._runtime.attributes import default_of

try:
    from tf_segops import _eager as direct
except ImportError:  # It links against TensorFlow's Python library, and only saves time.
    direct = None  # type: ignore[assignment]

_KernelError = direct.KernelError if direct else ()
_execute = pywrap_tfe.TFE_Py_FastPathExecute
_no_tape_records = pywrap_tfe.TFE_Py_TapeSetIsEmpty


def bind_op(op_type: str, wrapper: Callable[..., Any], attrs: dict[str, Any]) -> Callable[..., Any]:
    """As `wrapper` with `attrs` filled in, by the quickest route that behaves alike.

    An eager call that nothing records or observes goes straight to its CPU kernel. Any other leaves
    out the attributes at their default, which the generated wrapper passes at a microsecond each.
    """
    given = {name: value for name, value in attrs.items() if value != default_of(op_type, name)}
    flat = sum(given.items(), ())
    run_directly = (
        direct.DirectOp(_node(op_type, given).SerializeToString()).run if direct else None
    )

    def call(*inputs: Any, name: str | None = None) -> Any:
        ctx = context._context or context.context()
        local = ctx._thread_local_data
        if local.is_eager:
            try:
                if (
                    run_directly
                    and _no_tape_records()
                    and not local.op_callbacks
                    and ctx._initialized
                ):
                    result = run_directly(ctx._context_handle, local.device_name, inputs)
                    if result is not NotImplemented:
                        return result
                return _execute(*(ctx, op_type, name) + inputs + flat)  # noqa: RUF005
            except _KernelError as error:
                raise _op_error(op_type, name, *error.args) from None
            except core._NotOkStatusException as error:
                framework.raise_from_not_ok_status(error, name)
            except core._FallbackException:
                pass  # The wrapper converts inputs that the fast path cannot.
        return wrapper(*inputs, name=name, **attrs)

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
