"""TensorFlow's kinds of variable, and their handles."""

from typing import Any

import tensorflow as tf
from tensorflow.python.distribute import values as distributed_values
from tensorflow.python.ops import ref_variable, resource_variable_ops, variables


def is_handle(tensor: tf.Tensor) -> bool:
    return tensor.dtype is tf.resource


def is_reference_variable(variable: Any) -> bool:
    return type(variable) is ref_variable.RefVariable


def is_partitioned_variable(value: object) -> bool:
    return isinstance(value, variables.PartitionedVariable)


def watched_handle(variable: Any) -> tf.Tensor | None:
    """The handle, announced to tapes and the enclosing function as a read would be.

    None for anything but a resource variable on a CPU or GPU.
    """
    is_plain = type(variable) is resource_variable_ops.ResourceVariable
    if not is_plain:
        if isinstance(variable, distributed_values.DistributedVariable):
            if variable.synchronization is tf.VariableSynchronization.ON_READ:
                return None  # Reading it may combine the replicas.
            variable = variable._get_on_device_or_primary()
        if not isinstance(variable, resource_variable_ops.BaseResourceVariable):
            return None
    handle = variable.handle
    device = handle.device
    if "CPU" not in device and "device:" in device and "device:GPU" not in device:
        return None
    resource_variable_ops.variable_accessed(variable)
    is_assignment = not is_plain and isinstance(variable, resource_variable_ops._UnreadVariable)
    if is_assignment and not (tf.executing_eagerly() or tf.inside_function()):
        # In a version 1 graph, it runs only if something waits for it.
        with tf.control_dependencies([variable.op]), tf.device(device):
            return tf.identity(handle)
    return handle


def shape_of_handle(handle: tf.Tensor) -> tf.Tensor:
    """The variable's shape as int64: a constant, if it is static."""
    # In a loaded graph, an alias does not know the shape.
    return resource_variable_ops.variable_shape(origin_of(handle), tf.int64)


def origin_of(handle: tf.Tensor) -> tf.Tensor:
    while tf.is_symbolic_tensor(handle) and handle.op.type in ("Identity", "IdentityN"):
        handle = handle.op.inputs[handle.value_index]
    return handle
