from typing import Any

import keras
import tensorflow as tf

from tf_segops._arguments import COMBINERS, TensorLike, cast, check_choice
from tf_segops._segment_reduce import segment_reduce
from tf_segops.layers._base import FusedLayer
from tf_segops.layers._inputs import from_lists, given, integer_ids


@keras.saving.register_keras_serializable("tf_segops")
class SegmentReduce(FusedLayer):
    """`segment_reduce` as a layer, for message passing and pooling.

    >>> nodes = tf.constant([[1.0], [2.0], [4.0]])
    >>> layer = so.layers.SegmentReduce("sum")
    >>> layer(nodes, tf.constant([1, 1]), indices=tf.constant([0, 2])).numpy().tolist()
    [[0.0], [5.0], [0.0]]

    Args:
      combiner: "sum", "mean", "sqrtn", "max", "min" or "prod".
      num_segments: The number of output rows, unless a call gives it. Without either, it is the
        number of rows of `data` if there are `indices`, and otherwise the largest id plus one.
      empty_value: The scalar that fills a segment without entries.

    Call arguments:
      data, segment_ids, num_segments, indices, weights: As in `segment_reduce`.
    """

    def __init__(
        self,
        combiner: str = "sum",
        num_segments: int | None = None,
        empty_value: float = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_choice("combiner", combiner, COMBINERS)
        self.combiner = combiner
        self.num_segments = num_segments
        self.empty_value = empty_value

    def __call__(
        self,
        data: Any,
        segment_ids: Any,
        num_segments: Any = None,
        indices: Any = None,
        weights: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Keras takes a number only by keyword."""
        kwargs |= given(indices=from_lists(indices), weights=from_lists(weights))
        return super().__call__(
            from_lists(data), from_lists(segment_ids), num_segments=num_segments, **kwargs
        )

    def call(
        self,
        data: TensorLike,
        segment_ids: TensorLike,
        num_segments: TensorLike | None = None,
        indices: TensorLike | None = None,
        weights: TensorLike | None = None,
    ) -> tf.Tensor:
        data, segment_ids = tf.convert_to_tensor(data), integer_ids(segment_ids)
        if num_segments is None:
            num_segments = self.num_segments
        if num_segments is None and indices is not None:
            num_segments = tf.shape(data, tf.int64)[0]
        if num_segments is None:
            num_segments = tf.maximum(tf.reduce_max(tf.cast(segment_ids, tf.int64)), -1) + 1
        return segment_reduce(
            cast(data, tf.as_dtype(self.compute_dtype)) if data.dtype.is_floating else data,
            segment_ids,
            num_segments,
            self.combiner,
            indices=None if indices is None else integer_ids(indices),
            weights=weights,
            empty_value=self.empty_value,
        )

    def get_config(self) -> dict[str, Any]:
        names = ("combiner", "num_segments", "empty_value")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
