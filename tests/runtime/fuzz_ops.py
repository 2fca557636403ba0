"""Calls raw ops with generated, mostly malformed input. Each must give a result or a clean error.

The ops are ours and those that accelerate() takes over.
Usage: python -m tests.runtime.fuzz_ops CALLS [SEED]
"""

import collections
import dataclasses
import faulthandler
import json
import random
import re
import resource
import sys

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import op_def_registry

import tf_segops as so
from tests.runtime.test_op_definitions import current
from tf_segops._runtime import library
from tf_segops._runtime.arguments import COMBINERS
from tf_segops._runtime.binding import bind_op

ANONYMOUS = context.anonymous_name()
MEMORY_CAP = 3 << 30
CALLS_PER_NODE = 20  # Building a kernel for new attributes takes as long as many calls.
HUGE_EMPTY_SHAPES = [[0, 2**40], [2**40, 0], [0, 2**31, 2**31], [2**62, 0]]
SCALARS = re.compile(
    "num_segments|num_rows|^axis|_dim|max_norm|empty_value|step_size|divisors"
    "|^lr|epsilon|default_value"
)
SIZES = re.compile("num_segments|num_rows|dim0|shape")
RULES = [("", 2), ("sgd", 1), ("row_wise_adagrad", 2), ("adam", 3), ("adam_w", 3), ("ftrl", 3)]
TAKES_TUPLES = re.compile("Sparse(Re|Concat|Fill|Order|Soft|Tensor)|Split|Nd|SliceN|b'sparse")
UNPARTITIONED = (b"padded", b"single")
VECTORS = re.compile("values|ids|indices|partition|weights|plan|^x$")


@dataclasses.dataclass
class Style:
    """What the inputs of one call have in common."""

    count: int
    row: list[int]
    takes_tuples: bool
    faults: float  # The odds that an input has the wrong shape, and twice those of a wild value.


def fitting_shape(name, style):
    if SCALARS.search(name):
        return []
    if name == "partition_of_plan":
        return [style.count + 1 if style.count % 2 else 5]
    if re.fullmatch(r"(\w+_)?indices|partitions?", name) and style.takes_tuples:
        return [style.count, 2]
    if VECTORS.search(name):
        return [style.count]
    if re.search("shape|axes|sizes", name):
        return [2]
    return [style.count] if name == "constants" else [style.count, *style.row]


def tensor(rng, dtype, name, style):
    """Often of a shape and values that fit `name`, so that calls get past the first check."""
    count, shape = style.count, fitting_shape(name, style)
    if rng.random() < style.faults / 6:
        return tf.zeros(rng.choice(HUGE_EMPTY_SHAPES), dtype)
    if rng.random() < style.faults:
        shape = [rng.choice([0, 1, 2, 3, count]) for _ in range(rng.randrange(4))]

    size = int(np.prod(shape))
    if dtype is tf.string:
        return tf.constant("ab", shape=shape)
    if dtype.is_integer:
        usual = [4] if SIZES.search(name) else [0, 0, 0, 1, 1, count * ("partition" in name)]
        wild = [dtype.min, dtype.max, dtype.max // 2, -1 if dtype.min else 0]
        values = [
            rng.choice(wild if rng.random() < style.faults / 2 else usual) for _ in range(size)
        ]
    else:
        values = [rng.choice([0, 0.5, -2, np.inf, np.nan]) for _ in range(size)]
    values = sorted(values) if rng.random() < 0.5 else values
    return tf.constant(np.array(values, dtype.as_numpy_dtype).reshape(shape))


def attribute(rng, attr, count, dtypes):
    allowed = attr.allowed_values.list
    if attr.type.startswith("list"):
        item = type(attr)(name=attr.name, type=attr.type[5:-1], allowed_values=attr.allowed_values)
        length = rng.choice([0, 0, 1]) if attr.name.endswith("_id") else count
        return [attribute(rng, item, count, dtypes) for _ in range(length)]
    if attr.type == "type":
        holds_data = attr.name in ("T", "Tparams", "dtype", "Tempty")
        choices = dtypes if dtypes and holds_data else list(map(tf.as_dtype, allowed.type))
        choices = choices or [tf.float32, tf.string, tf.int32, tf.complex128]
        return tf.float32 if tf.float32 in choices and rng.random() < 0.6 else rng.choice(choices)
    if attr.type == "bool":
        return rng.random() < 0.5
    if attr.type == "string":
        return rng.choice(allowed.s or (["", "IGNORE"] if "policy" in attr.name else COMBINERS))
    if attr.name.startswith("has_"):
        return rng.choice([0, 1] * 15 + [2])
    wild = not attr.has_minimum and rng.random() < 0.1
    return (
        rng.choice([-1, 2**62, -(2**63)])
        if wild
        else max(attr.minimum, rng.choice([0, 0, 1, 1, 2]))
    )


def attributes(rng, op, dtypes):
    count = rng.choice([1, 2])
    attrs = {attr.name: attribute(rng, attr, count, dtypes) for attr in op.attr}
    if "rule" in attrs and rng.random() < 0.9:
        attrs["rule"], variables = rng.choice(RULES)
        if "num_slots" in attrs:
            attrs["num_slots"] = 3 * (variables - 1)
        else:
            attrs["num_variables"] = variables
    if "layout" in attrs and rng.random() < 0.9:
        attrs["has_partition"] = int(attrs["layout"] not in UNPARTITIONED)
        attrs["has_dense_shape"] = int(attrs["layout"].startswith(b"sparse"))
    if "layouts" in attrs and rng.random() < 0.9:
        partitioned = [layout not in UNPARTITIONED for layout in attrs["layouts"]]
        attrs.update(
            num_tables=3,
            num_partitions=sum(partitioned),
            num_dense_shapes=sum(layout.startswith(b"sparse") for layout in attrs["layouts"]),
            num_weights=sum(attrs["weighted"]),
        )
        if "concatenate" in attrs:
            attrs["num_features"] = 1 if attrs["concatenate"] else count
            attrs["num_weight_partitions"] = int(np.dot(np.int32(partitioned), attrs["weighted"]))
        else:
            attrs.update(
                num_divisors=rng.choice([0, 3]),
                num_grads=3,
                table_names=["a", "b", "c"],
                combiners=["sum"] * count,
                feature_columns=[rng.choice([-1, -1, 0, 1]) for _ in range(count)],
                padding_ids=[0] * count,
            )
    if "num_plan" in attrs and rng.random() < 0.9:
        attrs.update(num_plan=rng.choice([0, 3]), num_transposed_plan=0, has_plan_weights=0)
    if op.name == "Segops>HashKeys" and rng.random() < 0.9:
        attrs["num_rows"] = [5] * attrs["num_arrays"]
    return attrs


def call(rng, op, attrs):
    takes_tuples = TAKES_TUPLES.search(f"{op.name} {attrs}") is not None
    style = Style(
        rng.choice([0, 1, 2, 3, 5]),
        rng.choice([[], [2]]),
        takes_tuples,
        rng.choice([0.02, 0.1, 0.3]),
    )
    variables, sizes, arguments = [], [0], dict(attrs)

    def one(dtype, name):
        if dtype != tf.resource:
            return tensor(rng, dtype, name, style)
        dtype = attrs.get("T", attrs.get("dtype", tf.float32)) if rng.random() < 0.95 else tf.int8
        variables.append(tf.raw_ops.VarHandleOp(dtype=dtype, shape=None, shared_name=ANONYMOUS))
        if rng.random() < 0.98:
            value = tensor(rng, dtype, name, style)
            sizes.extend(value.shape)
            tf.raw_ops.AssignVariableOp(resource=variables[-1], value=value)
        return variables[-1]

    for arg in op.input_arg:
        if arg.type_list_attr:
            value = [one(dtype, arg.name) for dtype in attrs[arg.type_list_attr]]
        else:
            dtype = attrs[arg.type_attr] if arg.type_attr else tf.as_dtype(arg.type)
            value = [one(dtype, arg.name) for _ in range(attrs.get(arg.number_attr, 1))]
        if arg.name == "plan" and value:
            value[0] = one(tf.int64, "partition_of_plan")
        arguments[arg.name] = value if arg.number_attr or arg.type_list_attr else value[0]
        for inferred in arg.type_attr, arg.number_attr, arg.type_list_attr:
            arguments.pop(inferred, None)

    if not op.name.startswith("Segops>"):
        return getattr(tf.raw_ops, op.name)(**arguments)
    run = getattr(library.generated, op.name.replace(">", "_"))
    if rng.random() < 0.003:  # Through the shape function, and perhaps the compiler.

        def in_graph():
            outputs = run(**arguments)
            return outputs if op.output_arg else None

        # XLA crashes on a huge empty variable before it looks at any op.
        compiles = rng.random() < 0.5 and max(sizes) < 2**31
        return tf.function(in_graph, autograph=False, jit_compile=compiles)()
    if rng.random() < 0.2:  # As the wrappers call it, perhaps straight on its kernel.
        inputs = {arg.name: arguments.pop(arg.name) for arg in op.input_arg}
        bound = bind_op(op.name, lambda *_, **rest: run(**inputs, **rest), arguments)
        return bound(*inputs.values())
    return run(**arguments)


def main(calls, seed=0):
    rng, outcomes = random.Random(seed), collections.defaultdict(collections.Counter)
    ops = [(op, None) for op in current().values()]
    ops += [(op_def_registry.get(name), dtypes) for name, dtypes in so.accelerate().items()]
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    tf.get_logger().setLevel("ERROR")
    for node in range(calls // CALLS_PER_NODE):
        op, dtypes = ops[node % len(ops)]
        attrs = attributes(rng, op, dtypes)
        print(op.name, attrs, file=sys.stderr)  # The last line names what crashed or hung.
        faulthandler.dump_traceback_later(60, exit=True)
        for _ in range(CALLS_PER_NODE):
            try:
                call(rng, op, attrs)
                outcomes[op.name]["result"] += 1
            except (tf.errors.OpError, ValueError) as error:
                outcomes[op.name][type(error).__name__] += 1
    faulthandler.cancel_dump_traceback_later()
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
