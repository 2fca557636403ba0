"""Keras layers."""

from tf_segops.layers._embedding_bags import EmbeddingBag, EmbeddingBagCollection
from tf_segops.layers._segment_reduce import SegmentReduce

__all__ = ["EmbeddingBag", "EmbeddingBagCollection", "SegmentReduce"]
