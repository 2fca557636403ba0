"""SavedModels for serving."""

import contextlib
import os
import re
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tf_segops._export.portable import stock_ops_only
from tf_segops._keras.exporting import archive_of, input_specs
from tf_segops.layers._tables import TableLayer


def export(
    model: Any, path: str | os.PathLike[str], portable: bool = False, *, input_signature: Any = None
) -> None:
    """Writes a Keras model's forward pass as a SavedModel that keeps ragged and sparse inputs.

    `tf.saved_model.load(path).serve` takes the model's own inputs. The signature `serving_default`
    takes dense tensors by name: for a ragged input `x`, `x_values` and `x_row_splits`, with
    `x_row_splits_1` and so on for further ragged axes; for a sparse one, `x_indices`, `x_values`
    and `x_dense_shape`.

    Args:
      model: A built model or layer.
      path: The folder to write.
      portable: Uses stock ops only, for a runtime without tf_segops such as TensorFlow Serving.
      input_signature: The type spec of the model's input, or a structure of them. A model built
        from `keras.Input` needs none.
    """
    specs = input_specs(model, TableLayer) if input_signature is None else input_signature
    # A signature's inputs are ops, which take no other characters in their names.
    parts = [
        _parts_of(re.sub(r"[^A-Za-z0-9_.\-/]", "_", name), spec) for name, spec in _named(specs)
    ]
    names = [name for own in parts for name in own]
    if len(set(names)) < len(names):
        raise ValueError(f"the serving inputs must have distinct names, got {names}")

    def serve(inputs: Any) -> Any:
        return model(inputs, training=False)

    def serve_parts(tensors: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        pairs = zip(tf.nest.flatten(specs), parts, strict=True)
        inputs = [_assemble(spec, [tensors[name] for name in own]) for spec, own in pairs]
        results: dict[str, tf.Tensor] = {}
        for name, output in _named(serve(tf.nest.pack_sequence_as(specs, inputs)), "output"):
            own = _parts_of(name, tf.type_spec_from_value(output))
            if repeated := sorted(results.keys() & own):
                raise ValueError(
                    f"the serving outputs must have distinct names, got {repeated} twice"
                )
            results.update(zip(own, _components(output), strict=True))
        return results

    archive = archive_of(model)
    flat_specs = {name: spec for own in parts for name, spec in own.items()}
    with stock_ops_only() if portable else contextlib.nullcontext():
        for name, function, spec in (
            ("serve", serve, specs),
            ("serving_default", serve_parts, flat_specs),
        ):
            endpoint = tf.function(function, input_signature=[spec], autograph=False)
            graph = endpoint.get_concrete_function().graph
            if portable:
                _refuse_our_ops(graph.as_graph_def())
            archive.add_endpoint(name, endpoint)
        archive.write_out(os.fspath(path), verbose=False)


def _named(structure: Any, prefix: str = "input") -> list[tuple[str, Any]]:
    """The leaves in `tf.nest` order, named by their keys and positions."""
    if isinstance(structure, Mapping):
        stem = "" if prefix in ("input", "output") else f"{prefix}_"
        children = [(f"{stem}{key}", structure[key]) for key in sorted(structure)]
    elif isinstance(structure, (list, tuple)):
        children = [(f"{prefix}_{index}", item) for index, item in enumerate(structure)]
    else:
        return [(prefix, structure)]
    return [leaf for name, child in children for leaf in _named(child, name)]


def _parts_of(name: str, spec: tf.TypeSpec) -> dict[str, tf.TensorSpec]:
    if isinstance(spec, tf.SparseTensorSpec):
        parts = {
            f"{name}_indices": ([None, spec.shape.rank], tf.int64),
            f"{name}_values": ([None], spec.dtype),
            f"{name}_dense_shape": ([spec.shape.rank], tf.int64),
        }
    elif isinstance(spec, tf.RaggedTensorSpec):
        parts = {f"{name}_values": ([None, *spec.shape[1 + spec.ragged_rank :]], spec.dtype)}
        for axis in range(spec.ragged_rank):
            parts[f"{name}_row_splits{f'_{axis}' if axis else ''}"] = (
                [None],
                spec.row_splits_dtype,
            )
    elif isinstance(spec, tf.TensorSpec):
        parts = {name: (spec.shape, spec.dtype)}
    else:
        raise TypeError(
            f"{name} must be dense, ragged or sparse, got {type(spec).__qualname__}. Build "
            "Segments from their ids inside the model"
        )
    return {key: tf.TensorSpec(shape, dtype, key) for key, (shape, dtype) in parts.items()}


def _components(value: Any) -> list[tf.Tensor]:
    if isinstance(value, tf.SparseTensor):
        return [value.indices, value.values, value.dense_shape]
    if isinstance(value, tf.RaggedTensor):
        return [value.flat_values, *value.nested_row_splits]
    return [value]


def _assemble(spec: tf.TypeSpec, parts: list[tf.Tensor]) -> Any:
    if isinstance(spec, tf.SparseTensorSpec):
        value = tf.SparseTensor(*parts)
        value.set_shape(spec.shape)
        return value
    if isinstance(spec, tf.RaggedTensorSpec):
        return tf.RaggedTensor.from_nested_row_splits(parts[0], parts[1:])
    return parts[0]


def _refuse_our_ops(graph: Any) -> None:
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    ours = sorted({node.op for node in nodes if node.op.startswith("Segops>")})
    if ours:
        raise ValueError(
            f"the model calls a tf.function or SavedModel that was already traced with {ours}. "
            "For a portable export, call its Python function instead."
        )
