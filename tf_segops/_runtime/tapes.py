"""What gradient tapes and forward accumulators are recording."""

from typing import Any

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import record

_no_tape_records = pywrap_tfe.TFE_Py_TapeSetIsEmpty


def wants_gradient(op: tf.Operation, *input_indices: int) -> bool:
    """False if the tape that is running this gradient function would discard them all."""
    skipped = getattr(op, "skip_input_indices", None) or ()
    return any(index not in skipped for index in input_indices)


def mark_given_gradients(outputs: list[tf.Tensor]) -> list[tf.Tensor]:
    """Aliases of an op's outputs, through which `is_filler` can tell their eager gradients."""

    def mark(grad: Any) -> list[tf.Tensor]:
        grad = tf.identity(tf.convert_to_tensor(grad))  # It may be zeros that the tape will reuse.
        grad._segops_is_given = True
        return [grad]

    if not (tf.executing_eagerly() and is_watched(outputs)):
        return outputs
    aliases = [output._copy_nograd(device_name=output.device) for output in outputs]
    for alias, output in zip(aliases, outputs, strict=True):
        record.record_operation("SegopsMark", [alias], [output], mark, lambda tangent: [tangent])
    return aliases


def is_filler(grad: Any) -> bool:
    """Whether these are the zeros that TensorFlow passes for an output that has no gradient."""
    if not tf.is_symbolic_tensor(grad):
        return isinstance(grad, tf.Tensor) and not hasattr(grad, "_segops_is_given")
    if is_watched([grad]):  # A user's zeros, by which to differentiate again.
        return False
    source = grad.op.inputs[1] if grad.op.type == "Fill" else grad
    if source.op.type == "Const":
        return not tf.get_static_value(source).any()
    return bool(source.op.type == "ZerosLike")


def is_watched(tensors: list[tf.Tensor]) -> bool:
    """Whether a tape or accumulator watches any of `tensors`."""
    return bool(pywrap_tfe.TFE_Py_TapeSetPossibleGradientTypes(tensors))


def may_be_differentiated(tensor: tf.Tensor) -> bool:
    """Whether a gradient may come to `tensor`, unless forward mode has a tangent for it."""
    if _no_tape_records():
        return not tf.executing_eagerly()
    return not has_tangents([tensor])


def has_tangents(tensors: list[tf.Tensor]) -> bool:
    """Whether a forward accumulator watches any of `tensors`."""
    if _no_tape_records():
        return False
    if not tf.executing_eagerly():  # It then watches a function's stand-in for a handle.
        tensors = [*tensors, *map(tf.convert_to_tensor, tensors)]
    return bool(pywrap_tfe.TFE_Py_PackJVPs(tensors)[1])
