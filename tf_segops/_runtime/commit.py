"""Ends a compiled function with the op of cc/adapters/xla/commit.cc, which keeps a failing kernel
from leaving scratch in the function's variables. A function without our ops is left as it is."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import auto_control_deps, auto_control_deps_utils
from tensorflow.python.ops import control_flow_util

from tf_segops._runtime import library
from tf_segops._runtime.variables import origin_of

_UPDATES_IN_PLACE = ("Segops>Update", "ResourceScatter", "ResourceSparseApply")


@auto_control_deps.register_acd_resource_resolver
def _segops_commit(op: tf.Operation, *_: Any) -> bool:
    """TensorFlow shows this the ops of each function as its trace ends. Our wrappers could not
    serve instead: none runs if our ops are in a function that was traced before, or loaded."""
    graph = op.graph
    if not hasattr(graph, "_segops_is_seen"):
        graph._segops_is_seen = True
        if graph.building_function and not graph.is_control_flow_graph:
            graph._add_scope_exit_callback(functools.partial(_commit, graph))
    return False


def _commit(graph: Any) -> None:
    ops = _compiled_ops(graph)
    if not ops or not _has_our_ops(graph):
        return
    writes = list(_writes(ops))
    assigned = {handle.ref(): handle for _, handle, in_place in writes if not in_place}
    updated = {handle.ref(): handle for _, handle, _ in writes if handle.ref() not in assigned}
    if not assigned:
        return
    results = [x for x in graph.outputs if x.dtype.is_numeric or x.dtype.is_bool]
    with tf.control_dependencies([op for op, _, _ in writes]):
        commit = library.generated.segops_commit([*assigned.values()], [*updated.values()], results)
    graph.control_outputs.append(commit)


def _compiled_ops(graph: Any) -> list[tf.Operation]:
    """TensorFlow marks either a compiled function's ops, or its caller's graph and the call."""
    if control_flow_util.GraphOrParentsInXlaContext(graph.outer_graph):
        return list(graph.get_operations())
    return [
        op
        for op in graph.get_operations()
        if control_flow_util.IsInXLAContext(op) and "_XlaMustCompile" not in op.node_def.attr
    ]


def _has_our_ops(graph: Any) -> bool:
    functions = (function.cached_definition for function in graph._functions.values())
    types = [op.type for op in graph.get_operations()]
    types += [node.op for function in functions for node in function.node_def]
    return any(name.startswith("Segops>") for name in types)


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
                    yield op, origin_of(outer[id(handle)]), in_place
        if not bodies:
            for handle in auto_control_deps_utils.get_read_write_resource_inputs(op)[1]:
                yield op, origin_of(handle), op.type.startswith(_UPDATES_IN_PLACE)


def _bodies(op: tf.Operation) -> list[Any]:
    functions = (f for value in op.node_def.attr.values() for f in (value.func, *value.list.func))
    return [op.graph._get_function(function.name).graph for function in functions if function.name]
