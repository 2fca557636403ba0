"""A way into `tf.train.Checkpoint`'s restoring, for values that it cannot match one to one."""

import inspect
from typing import Any

import tensorflow as tf


class Saved:
    """An object in a checkpoint that is being restored."""

    def __init__(self, position: Any) -> None:
        self._position, self._restore = position, position.checkpoint

    def children(self) -> dict[str, "Saved"]:
        return {
            child.local_name: Saved(self._position.create_child_position(child.node_id))
            for child in self._position.object_proto.children
        }

    def variables(self) -> dict[int, "Saved"]:
        """Those that this holds, if it is a list."""
        return {
            int(name): item
            for name, item in self.children().items()
            if name.isdigit() and item._position.is_simple_variable()
        }

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._position.value_shape())

    @property
    def dtype(self) -> tf.DType:
        return self._restore.dtype_map[self._position.object_proto.attributes[0].checkpoint_key]

    def read(self) -> tf.Tensor:
        return self._position.value_tensors()["VARIABLE_VALUE"]

    def restore(self, target: Any) -> None:
        """As TensorFlow would, unless that was done."""
        if not self.is_taken():
            self._position.restore(target)

    def is_taken(self) -> bool:
        return self._position.proto_id in self._restore.object_by_proto_id

    def take(self, owner: "Restorer") -> None:
        """Keeps TensorFlow from restoring this, and from reporting it as unused."""
        if not self.is_taken():
            self._position.bind_object(owner)

    def is_taken_by_another(self, variable: Any = None) -> bool:
        owner = self._position.trackable if self.is_taken() else variable
        return owner is not variable and not isinstance(owner, Restorer)

    def foreign_holders(self) -> list["Saved"]:
        """The objects being restored, other than ours, that hold this in a list."""
        nodes = self._restore.object_graph_proto.nodes
        lists = {
            index
            for index, node in enumerate(nodes)
            if any(child.node_id == self._position.proto_id for child in node.children)
        }
        holders = (
            Saved(self._position.create_child_position(index))
            for index, node in enumerate(nodes)
            if any(child.node_id in lists for child in node.children)
        )
        return [holder for holder in holders if holder.is_taken_by_another()]

    def is_built(self) -> bool:
        return bool(self._position.trackable.built)

    def has_filled(self, variable: Any) -> bool:
        return ("filled", id(variable)) in self._restore.object_by_proto_id

    def fill(self, variable: Any, value: tf.Tensor) -> None:
        """Assigns a value made from this one, and has the variable count as restored."""
        storage = variable.value if hasattr(variable, "path") else variable
        assignment = storage.assign(tf.cast(value, storage.dtype))
        if not tf.executing_eagerly():
            self._restore.new_restore_ops([assignment])
        self._restore.object_by_proto_id["filled", id(variable)] = variable


class Restorer:
    """For a Keras layer or optimizer, to come before that class among the bases."""

    def on_restore(self, saved: Saved) -> None:
        """Runs before TensorFlow matches the saved object's children to this one's attributes."""
        raise NotImplementedError

    def keep_until_built(self, saved: Saved) -> None:
        vars(self)["_saved"] = saved  # Out of the sight of tracking.

    def kept_until_built(self) -> Saved | None:
        saved: Saved | None = vars(self).pop("_saved", None)
        return saved

    def _checkpoint_adapter(self, path: str) -> None:
        # This is called at just the right time, but is not told which saved object is ours.
        caller: Any = inspect.currentframe()
        with tf.init_scope():
            self.on_restore(Saved(caller.f_back.f_locals["checkpoint_position"]))
