"""The forms in which users pass a table of several shards."""

import tensorflow as tf

from tf_segops._keras import keras
from tf_segops._keras.variables import unwrap_keras
from tf_segops._runtime.arguments import TensorLike
from tf_segops._runtime.variables import is_partitioned_variable


def shards_of(params: TensorLike) -> list[TensorLike]:
    if isinstance(params, (tf.Tensor, tf.Variable)):
        return [params]
    if isinstance(params, keras.Variable):
        return list(getattr(unwrap_keras(params)[0], "variables", [params]))
    if is_partitioned_variable(params):
        parts = list(params)
        is_cut_into_rows = all(part.shape[1:] == params.shape[1:] for part in parts)
        return parts if is_cut_into_rows else [params]
    if not isinstance(params, (list, tuple)):
        return list(getattr(params, "variables", [params]))  # A ShardedVariable lists its shards.
    if not params:
        raise ValueError("params must hold at least one shard")
    # Nested lists of numbers are one table, not shards.
    if not hasattr(params[0], "shape") or params[0].shape == ():
        return [params]
    return [shard for item in params for shard in shards_of(item)]
