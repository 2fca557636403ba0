"""Ends a compiled function with the op of cc/xla/commit.cc, which keeps a failing kernel from
leaving scratch in the function's variables."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import auto_control_deps_utils
from tensorflow.python.ops import control_flow_util

from tf_segops import _library

_UPDATES_IN_PLACE = (
    "Segops>UpdateRows",
    "ResourceScatter",
    "ResourceSparseApply",
    "ResourceStridedSliceAssign",
)


def guard_variables() -> None:
    """To be called while tracing an op that can fail."""
    graph, inner = tf.compat.v1.get_default_graph(), None
    while not control_flow_util.InXlaContext(graph):
        if not graph.building_function:
            return
        graph, inner = graph.outer_graph, graph
    # TensorFlow marks a compiled function's graph, or else that of its caller.
    if graph.building_function:
        _on_exit(graph, is_marked=True)
    if inner is not None and not inner.is_control_flow_graph:
        _on_exit(inner, is_marked=False)


def _on_exit(graph: Any, is_marked: bool) -> None:
    # A finished graph is entered again only to be differentiated.
    if not hasattr(graph, "_segops_guarded") and graph._scope_exit_callbacks is not None:
        graph._segops_guarded = True
        graph._add_scope_exit_callback(functools.partial(_commit, graph, is_marked))


def _commit(graph: Any, is_marked: bool) -> None:
    ops = graph.get_operations()
    if is_marked:
        ops = [
            op
            for op in ops
            if control_flow_util.IsInXLAContext(op) and "_XlaMustCompile" not in op.node_def.attr
        ]
    writes = list(_writes(ops))
    assigned = {handle.ref(): handle for _, handle, in_place in writes if not in_place}
    updated = {handle.ref(): handle for _, handle, _ in writes if handle.ref() not in assigned}
    if not assigned:
        return
    results = [x for x in graph.outputs if x.dtype.is_numeric or x.dtype.is_bool]
    with tf.control_dependencies([op for op, _, _ in writes]):
        commit = _library.generated.segops_commit(
            [*assigned.values()], [*updated.values()], results
        )
    graph.control_outputs.append(commit)


def _writes(ops: Iterable[tf.Operation]) -> Iterator[tuple[tf.Operation, tf.Tensor, bool]]:
    """Each op that writes to a variable, with its handle and whether only some rows are written."""
    for op in ops:
        if op.type in ("Identity", "IdentityN") or tf.resource not in (x.dtype for x in op.inputs):
            continue
        bodies = _bodies(op)
        for body in bodies:
            # The inputs of a conditional start with its condition.
            outer = dict(zip(map(id, body.inputs[::-1]), op.inputs[::-1], strict=False))
            for _, handle, in_place in _writes(body.get_operations()):
                if id(handle) in outer:
                    yield op, _origin(outer[id(handle)]), in_place
        if not bodies:
            for handle in auto_control_deps_utils.get_read_write_resource_inputs(op)[1]:
                yield op, _origin(handle), op.type.startswith(_UPDATES_IN_PLACE)


def _bodies(op: tf.Operation) -> list[Any]:
    functions = (f for value in op.node_def.attr.values() for f in (value.func, *value.list.func))
    return [op.graph._get_function(function.name).graph for function in functions if function.name]


def _origin(handle: tf.Tensor) -> tf.Tensor:
    while handle.op.type in ("Identity", "IdentityN"):
        handle = handle.op.inputs[handle.value_index]
    return handle
