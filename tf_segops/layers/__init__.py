"""Keras layers."""

from tf_segops.layers._collection import EmbeddingBagCollection
from tf_segops.layers._one_table import Embedding, EmbeddingBag
from tf_segops.layers._segment_reduce import SegmentReduce
from tf_segops.layers._table_config import TableConfig

__all__ = ["Embedding", "EmbeddingBag", "EmbeddingBagCollection", "SegmentReduce", "TableConfig"]
