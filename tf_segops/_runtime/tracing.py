"""What kind of graph is being traced."""

import tensorflow as tf
from tensorflow.python.ops import control_flow_util


def is_tracing_forward_mode() -> bool:
    """Whether a gradient function is being transposed into a forward derivative."""
    graph = tf.compat.v1.get_default_graph()
    while graph is not None and not getattr(graph, "name", "").startswith("_jvp_"):
        graph = getattr(graph, "outer_graph", None)
    return graph is not None


def is_tracing_for_xla() -> bool:
    return bool(control_flow_util.GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph()))


def is_tracing_a_branch() -> bool:
    """Whether this is the graph of a conditional's branch or a loop's body, or of its gradient."""
    return bool(getattr(tf.compat.v1.get_default_graph(), "is_control_flow_graph", False))
