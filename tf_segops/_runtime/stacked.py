"""An op as `tf.vectorized_map` presents it."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.ops.parallel_for import pfor

from tf_segops._runtime.attributes import Inputs, get_attr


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
        self.names = Inputs(self.original).names()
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


def copy_op(op: tf.Operation, inputs: list[tf.Tensor]) -> tf.Operation:
    return pfor._create_op(op.type, inputs, [x.dtype for x in op.outputs], dict(op.node_def.attr))


def register_vectorization(op_type: str, rule: Callable[[StackedOp], list[Stacked]]) -> None:
    pfor.RegisterPFor(op_type)(lambda op: [pfor.wrap(*output) for output in rule(StackedOp(op))])
