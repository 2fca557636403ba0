"""What becomes of the gradients of all the lookups of one variable."""

from typing import Any

import keras
import tensorflow as tf

from tf_segops._entries import Slices, merge_repeats
from tf_segops._keras.calls import optimizer_of
from tf_segops._runtime import junction
from tf_segops._table import placed_on, unusual_device


def _merge(handle: tf.Tensor, grad: Any, more_may_come: bool) -> Any:
    if not isinstance(grad, tf.IndexedSlices):
        return grad
    with placed_on(unusual_device(handle.device)):
        if not isinstance(grad, Slices):
            grad = merge_repeats(grad)
        # Nothing of ours runs after TensorFlow has concatenated those of several graphs or
        # replicas. An optimizer of Keras's own passes over the whole table anyway.
        more_may_come |= tf.distribute.get_strategy().num_replicas_in_sync > 1
        if more_may_come and _needs_unique_rows(optimizer_of(handle)):
            return tf.convert_to_tensor(grad)
    return grad


def _needs_unique_rows(optimizer: Any) -> bool:
    if optimizer is None or hasattr(optimizer, "merges_repeated_rows"):
        return False
    clips = optimizer.clipnorm or optimizer.global_clipnorm or optimizer.clipvalue
    return bool(clips) or type(optimizer) is not keras.optimizers.SGD


junction.register_merge(_merge)
