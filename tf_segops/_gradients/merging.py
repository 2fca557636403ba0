"""What becomes of the gradients of all the lookups of one variable."""

from typing import Any

import tensorflow as tf

from tf_segops._entries import Slices, merge_repeats
from tf_segops._keras import stock_optimizers
from tf_segops._runtime import junction
from tf_segops._table import placed_on, unusual_device


def _merge(handle: tf.Tensor, grad: Any) -> Any:
    if isinstance(grad, Slices) or not isinstance(grad, tf.IndexedSlices):
        return grad
    with placed_on(unusual_device(handle.device)):
        return merge_repeats(grad)


junction.register_merge(_merge)
stock_optimizers.register_merge(merge_repeats)
