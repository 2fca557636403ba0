"""What becomes of the gradients of all the lookups of one variable."""

from typing import Any

import tensorflow as tf

from tf_segops._keras import stock_optimizers
from tf_segops._runtime import junction
from tf_segops._runtime.devices import placed_on, unusual_device
from tf_segops._tables.slices import (
    Slices,
    merge_lookups,
    merge_repeats,
    merge_without_spares,
    with_spare_entry,
)


def _merge(handle: tf.Tensor, grad: Any) -> Any:
    if isinstance(grad, Slices) or not isinstance(grad, tf.IndexedSlices):
        return grad
    with placed_on(unusual_device(handle.device)):
        return merge_lookups(grad)


junction.register_merge(_merge)
stock_optimizers.register_merging(
    stock_optimizers.Merging(merge_repeats, with_spare_entry, merge_without_spares)
)
