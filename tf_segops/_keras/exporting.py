"""What an export must know of a Keras model's insides."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tf_segops._keras import keras


def archive_of(model: Any) -> Any:
    """As `archive.track(model)`, which would trace each model in it again on dense inputs."""
    if not model.built:
        raise ValueError(f"{model.name} must be built before it is exported")
    archive = keras.export.ExportArchive()
    for name in ("variables", "trainable_variables", "non_trainable_variables"):
        getattr(archive, name).extend(variable.value for variable in getattr(model, name))
    seen, pending = set(), [model]
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, tf.saved_model.experimental.TrackableResource):
            archive.track(item)
        elif isinstance(item, Mapping):
            pending += item.values()
        elif isinstance(item, (list, tuple, set)):
            pending += item
        elif isinstance(item, tf.__internal__.tracking.AutoTrackable):  # A layer or a module.
            pending += vars(item).values()
    return archive


def input_specs(model: Any, takes_ids: type) -> Any:
    """`takes_ids` is the class of layers whose inputs cannot be floats."""

    def spec_of(tensor: keras.KerasTensor) -> tf.TypeSpec:
        if tensor.ragged:
            splits_type = tensor.row_splits_dtype or tf.int64
            return tf.RaggedTensorSpec(tensor.shape, tensor.dtype, tensor.ragged_rank, splits_type)
        if tensor.sparse:
            return tf.SparseTensorSpec(tensor.shape, tensor.dtype)
        return tf.TensorSpec(tensor.shape, tensor.dtype)

    inputs = getattr(model, "inputs", None)
    is_sequential = isinstance(model, keras.Sequential)
    # A sequential model without an Input makes one up, dense and float whatever it was called on.
    if not inputs or (
        is_sequential and isinstance(model.layers[0], takes_ids) and "float" in inputs[0].dtype
    ):
        raise ValueError(
            "a model that was not built from a keras.Input of its dtype needs an input_signature"
        )
    inputs = inputs if is_sequential else model.input
    if isinstance(inputs, list) and len(inputs) == 1:
        (inputs,) = inputs
    return keras.tree.map_structure(spec_of, inputs)
