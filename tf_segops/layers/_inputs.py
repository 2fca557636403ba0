"""What Keras hands a layer, as what the ops take."""

from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from tf_segops._lookup.collection import Feature
from tf_segops._lookup.layouts import ids_from_lists
from tf_segops._runtime.arguments import TensorLike, as_ids, as_tensor, from_value
from tf_segops._runtime.devices import gpu_table_types

_LAST_EXACT_FLOAT = 2.0**24


def from_lists(value: Any, ids: Any = None) -> Any:
    """Keras would take lists of numbers for a structure of many inputs.

    Lists that go with ragged `ids` become ragged, even if they are of one length.
    """
    if isinstance(value, Mapping):
        by_name = ids if isinstance(ids, Mapping) else {}
        return {name: from_lists(item, by_name.get(name)) for name, item in value.items()}
    if not isinstance(value, list):
        return from_value(value)
    return ids_from_lists(value, ragged=isinstance(ids, tf.RaggedTensor))


def given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def check_id_type(dtype: Any, num_rows: int) -> None:
    if dtype == tf.float32 and num_rows > _LAST_EXACT_FLOAT:
        raise TypeError(
            f"ids must be integers for a table of {num_rows} rows, got float32, which rounds those "
            "above 2^24: start the model with a keras.Input of an integer dtype"
        )


def integer_ids(ids: TensorLike, num_rows: int | None = None) -> Any:
    """A `keras.Input` casts ids to float32 unless it is told their type, as does a `Sequential`
    without one. Below 2^24 rows, an id that this has rounded is a bad id either way."""
    if not isinstance(ids, (tf.RaggedTensor, tf.SparseTensor)):
        ids = as_ids(ids)
    if ids.dtype is tf.float32 and num_rows is not None:
        check_id_type(ids.dtype, num_rows)
    elif ids.dtype is tf.float32:
        message = "ids of 2^24 and over must be integers, got float32, which has rounded them"
        with tf.control_dependencies([tf.debugging.assert_less(ids, _LAST_EXACT_FLOAT, message)]):
            ids = tf.identity(ids)
    if ids.dtype is tf.string:
        raise TypeError("ids must be integers, got strings: look them up, or pass keys='hashed'")
    if ids.dtype is tf.float16 or ids.dtype is tf.bfloat16:
        raise TypeError(
            f"ids must be integers, got {ids.dtype.name}, which has rounded any large ones: start "
            "the model with a keras.Input of an integer dtype"
        )
    return ids if ids.dtype in (tf.int16, tf.int32, tf.int64) else tf.cast(ids, tf.int64)


def check_key_type(dtype: tf.DType) -> None:
    if not (dtype.is_integer or dtype is tf.string):
        raise TypeError(
            f"keys must be integers or strings, got {dtype.name}, which may have rounded them: "
            "start the model with a keras.Input of their dtype"
        )


def as_keys(keys: TensorLike) -> Any:
    if not isinstance(keys, (tf.RaggedTensor, tf.SparseTensor)):
        keys = as_ids(keys)
    elif keys.dtype is tf.float32 and keys.values.shape.num_elements() == 0:
        keys = tf.cast(keys, tf.int64)  # Bags built from empty lists hold float32.
    check_key_type(keys.dtype)
    return keys if keys.dtype in (tf.int32, tf.int64, tf.string) else tf.cast(keys, tf.int64)


def arrange_bags(feature: Feature) -> None:
    """Ids with one axis are bags of one."""
    is_flat = isinstance(feature.ids, tf.Tensor) and feature.ids.shape.rank == 1
    if feature.combiner is None:
        feature.ids, feature.weights = map(_without_gaps, (feature.ids, feature.weights))
    elif is_flat and feature.weights is None:
        feature.combiner = None
    else:
        feature.ids, feature.weights = map(_with_bag_axis, (feature.ids, feature.weights))


def _without_gaps(value: Any) -> Any:
    """A row for each of sparse ids is a ragged result."""
    return tf.RaggedTensor.from_sparse(value) if isinstance(value, tf.SparseTensor) else value


def _with_bag_axis(value: Any) -> Any:
    if value is None or isinstance(value, tf.RaggedTensor):
        return value
    value = value if isinstance(value, tf.SparseTensor) else as_tensor(value)
    if value.shape.rank not in (1, None):
        return value
    shape = value.dense_shape if isinstance(value, tf.SparseTensor) else tf.shape(value, tf.int64)
    missing = 1 if value.shape.rank == 1 else tf.cast(tf.equal(tf.size(shape), 1), tf.int32)
    if not isinstance(value, tf.SparseTensor):
        if value.shape.rank == 1:
            return tf.expand_dims(value, -1)
        return tf.reshape(value, tf.pad(shape, [[0, missing]], constant_values=1))
    bags = tf.SparseTensor(
        tf.pad(value.indices, [[0, 0], [0, missing]]),
        value.values,
        tf.pad(shape, [[0, missing]], constant_values=1),
    )
    bags.set_shape(value.shape.concatenate([1]))
    return bags


def should_compile(ids: Iterable[Any] = ()) -> bool:
    """Whether Keras may use XLA, as it does unasked where it sees a GPU.

    Not there without GPU kernels, nor for strings, nor for ragged or sparse ids, whose every batch
    has another size.
    """
    if not tf.config.get_visible_devices("GPU"):
        return True
    return bool(gpu_table_types()) and not any(
        x.ragged or x.sparse or x.dtype == "string" for x in ids
    )
