"""Small uses of TensorFlow's and Keras's private API. `_runtime` and `_keras` have the larger ones.

See tests/test_private.py.
"""

import functools
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeVar

import tensorflow as tf
from keras.src.backend.common import AutocastScope, global_state
from tensorflow.python import pywrap_tfe
from tensorflow.python.distribute import values as distributed_values
from tensorflow.python.eager import context, core, record
from tensorflow.python.framework import (
    auto_control_deps_utils,
    kernels,
    op_def_library,
    op_def_registry,
    ops,
)
from tensorflow.python.ops import control_flow_util, ref_variable, resource_variable_ops, variables
from tensorflow.python.ops.parallel_for import pfor

from tf_segops import _eager

Function = TypeVar("Function", bound=Callable[..., Any])

_NO_DEFAULT = object()
_execute = pywrap_tfe.TFE_Py_FastPathExecute
_no_tape_records = pywrap_tfe.TFE_Py_TapeSetIsEmpty


def bind_op(op_type: str, wrapper: Callable[..., Any], attrs: dict[str, Any]) -> Callable[..., Any]:
    """As `wrapper` with `attrs` filled in, by the quickest route that behaves alike.

    An eager call that nothing records or observes goes straight to its CPU kernel. Any other leaves
    out the attributes at their default, which the generated wrapper passes at a microsecond each.
    """
    given = {name: value for name, value in attrs.items() if value != _default(op_type, name)}
    flat = sum(given.items(), ())
    run_directly = _eager.DirectOp(_node(op_type, given).SerializeToString()).run

    def call(*inputs: Any, name: str | None = None) -> Any:
        ctx = context._context or context.context()
        local = ctx._thread_local_data
        if local.is_eager:
            try:
                if _no_tape_records() and not local.op_callbacks and ctx._initialized:
                    result = run_directly(ctx._context_handle, local.device_name, inputs)
                    if result is not NotImplemented:
                        return result
                return _execute(*(ctx, op_type, name) + inputs + flat)  # noqa: RUF005
            except _eager.KernelError as error:
                raise _op_error(op_type, name, *error.args) from None
            except core._NotOkStatusException as error:
                ops.raise_from_not_ok_status(error, name)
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


@functools.cache
def _default(op_type: str, name: str) -> Any:
    value = next(a for a in op_def_registry.get(op_type).attr if a.name == name).default_value
    kind = value.WhichOneof("value")
    if kind == "s":
        return value.s.decode()
    return {"b": value.b, "i": value.i, "list": ()}.get(kind, _NO_DEFAULT)


def get_attr(op: tf.Operation, name: str) -> Any:
    """An attribute in a gradient function, where a tape knows only those that were passed."""
    passed = getattr(op, "attrs", None)  # Names and values in turn, on a tape's stand-in for an op.
    if passed is None:
        value = op.get_attr(name)
    elif name in passed[::2]:
        value = passed[2 * passed[::2].index(name) + 1]
    else:
        return _default(op.type, name)
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, (list, tuple)):
        return tuple(item.decode() if isinstance(item, bytes) else item for item in value)
    return value


def wants_gradient(op: tf.Operation, *input_indices: int) -> bool:
    """False if the tape that is running this gradient function would discard them all."""
    skipped = getattr(op, "skip_input_indices", None) or ()
    return any(index not in skipped for index in input_indices)


def is_tracing_forward_mode() -> bool:
    """Whether a gradient function is being transposed into a forward derivative."""
    graph = ops.get_default_graph()
    while graph is not None and not getattr(graph, "name", "").startswith("_jvp_"):
        graph = getattr(graph, "outer_graph", None)
    return graph is not None


def is_tracing_for_xla() -> bool:
    return bool(control_flow_util.GraphOrParentsInXlaContext(ops.get_default_graph()))


def is_tracing_a_branch() -> bool:
    """Whether this is the graph of a conditional's branch or a loop's body, or of its gradient."""
    return bool(getattr(ops.get_default_graph(), "is_control_flow_graph", False))


def copy_op(op: tf.Operation, inputs: list[tf.Tensor]) -> tf.Operation:
    return pfor._create_op(op.type, inputs, [x.dtype for x in op.outputs], dict(op.node_def.attr))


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
        return not context.executing_eagerly()
    return not has_tangents([tensor])


def has_tangents(tensors: list[tf.Tensor]) -> bool:
    """Whether a forward accumulator watches any of `tensors`."""
    if _no_tape_records():
        return False
    if not tf.executing_eagerly():  # It then watches a function's stand-in for a handle.
        tensors = [*tensors, *map(tf.convert_to_tensor, tensors)]
    return bool(pywrap_tfe.TFE_Py_PackJVPs(tensors)[1])


@functools.cache
def gpu_table_types() -> frozenset[tf.DType]:
    """The dtypes of variables that ops read in place on a GPU: none in a build without CUDA."""
    registered = kernels.get_registered_kernels_for_op("Segops>ResourceSegmentReduce").kernel
    return frozenset(
        tf.as_dtype(number)
        for kernel in registered
        if kernel.device_type == "GPU"
        for number in kernel.constraint[0].allowed_values.list.type
    )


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
    if not (is_plain and context.executing_eagerly()):
        resource_variable_ops.variable_accessed(variable)
    elif variable.trainable:
        # All that the call above does here, in a fraction of its time.
        pywrap_tfe.TFE_Py_TapeVariableAccessed(variable)
        pywrap_tfe.TFE_Py_VariableWatcherVariableAccessed(variable)
    is_assignment = not is_plain and isinstance(variable, resource_variable_ops._UnreadVariable)
    if is_assignment and not (context.executing_eagerly() or tf.inside_function()):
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


def declare_read_only(op_type: str) -> None:
    """Lets a function run such ops on one variable side by side, and prune unused ones."""
    auto_control_deps_utils.register_read_only_resource_op(op_type)


def forget_kernels() -> None:
    """Makes ops and functions that have already run choose their kernels again."""
    context.context().clear_kernel_cache()


def unwrap_keras(variable: Any) -> tuple[Any, tf.DType | None]:
    """A Keras variable's storage, and the dtype that mixed precision would cast all of it to."""
    scope = global_state.get_global_attribute("autocast_scope")
    if scope is None:
        return variable.value, None
    with AutocastScope(None):
        value = variable.value
    casts = variable._autocast and scope.dtype is not None and value.dtype.is_floating
    return value, tf.as_dtype(scope.dtype) if casts else None


def eager_sparse_tensor(
    indices: tf.Tensor, values: tf.Tensor, dense_shape: tf.Tensor
) -> tf.SparseTensor:
    """As `tf.SparseTensor` for an op's own outputs, without checks that take longer than the op."""
    result = tf.SparseTensor.__new__(tf.SparseTensor)
    result._indices, result._values, result._dense_shape = indices, values, dense_shape
    result._dense_shape_default = tf.TensorShape(dense_shape._numpy().tolist())
    return result


def skip_autograph(function: Function) -> Function:
    """As `tf.autograph.experimental.do_not_convert`, without its cost on every call."""
    function.autograph_info__ = None  # type: ignore[attr-defined]
    return function


class Stacked(NamedTuple):
    """A tensor in `tf.vectorized_map`: the same for every example, or stacked along a new axis."""

    tensor: tf.Tensor
    is_stacked: bool


class StackedOp:
    """An op that `tf.vectorized_map` asks to run for all examples."""

    def __init__(self, converted: Any) -> None:
        self.original: tf.Operation = converted.op
        self.type: str = self.original.type
        self.size = converted.pfor.loop_len_vector[0]
        self.output_types = [output.dtype for output in self.original.outputs]
        self.inputs = [Stacked(item.t, item.is_stacked) for item in converted.inputs]
        self.names: list[str] = []  # The argument that each input belongs to.
        for arg in self.original.op_def.input_arg:
            if arg.type_list_attr:
                self.names += [arg.name] * len(self.attr(arg.type_list_attr))
            else:
                self.names += [arg.name] * (self.attr(arg.number_attr) if arg.number_attr else 1)
        self.stacked_names = {
            n for n, x in zip(self.names, self.inputs, strict=True) if x.is_stacked
        }

    def attr(self, name: str) -> Any:
        return get_attr(self.original, name)

    def tensors(self, stacking: Collection[str] = ()) -> list[tf.Tensor]:
        """The inputs, with those of the named arguments stacked if they were not."""
        return [
            tf.repeat(x.tensor[None], self.size, 0)
            if name in stacking and not x.is_stacked
            else x.tensor
            for name, x in zip(self.names, self.inputs, strict=True)
        ]

    def run(self, inputs: list[tf.Tensor], **changes: int | tf.DType) -> list[tf.Tensor]:
        """Runs the op on `inputs`, with `changes` to its attributes."""
        attrs = dict(self.original.node_def.attr)
        for name, value in changes.items():
            fields = {"i": value} if isinstance(value, int) else {"type": value.as_datatype_enum}
            attrs[name] = tf.compat.v1.AttrValue(**fields)
        return list(pfor._create_op(self.type, inputs, self.output_types, attrs).outputs)


def register_vectorization(op_type: str, rule: Callable[[StackedOp], list[Stacked]]) -> None:
    pfor.RegisterPFor(op_type)(lambda op: [pfor.wrap(*output) for output in rule(StackedOp(op))])
