"""The same layers in stock ops, for the examples and benchmarks to compare with."""

import dataclasses

import keras
import tensorflow as tf

gather_nd = tf.gather_nd


class StockEmbeddingBag(keras.layers.Layer):
    def __init__(self, rows, width, embeddings_initializer="uniform", **kwargs):
        super().__init__(autocast=False, **kwargs)
        self.embeddings = self.add_weight((rows, width), embeddings_initializer)

    def call(self, ids, weights=None):
        return tf.nn.embedding_lookup_sparse(self.embeddings.value, ids, weights, "mean")

    def compute_output_spec(self, ids, weights=None):
        return keras.KerasTensor((ids.shape[0], self.embeddings.shape[1]))


@dataclasses.dataclass
class Segments:
    segment_ids: tf.Tensor
    num_segments: int
    indices: tf.Tensor
    num_rows: int | None = None
    weights: tf.Tensor | None = None


def segment_reduce(
    data, segment_ids, num_segments=None, combiner="sum", indices=None, weights=None
):
    if isinstance(edges := segment_ids, Segments):
        segment_ids, num_segments, indices = edges.segment_ids, edges.num_segments, edges.indices
        weights = edges.weights if weights is None else weights
    rows = tf.gather(data, indices)
    if weights is not None:
        weights = tf.cast(weights, rows.dtype)
        rows *= weights[(..., *[None] * (rows.shape.rank - weights.shape.rank))]
    return getattr(tf.math, f"unsorted_segment_{combiner}")(rows, segment_ids, num_segments)


def segment_softmax(logits, segment_ids, num_segments=None):
    if isinstance(segment_ids, Segments):
        segment_ids, num_segments = segment_ids.segment_ids, segment_ids.num_segments
    largest = tf.stop_gradient(tf.math.unsorted_segment_max(logits, segment_ids, num_segments))
    powers = tf.exp(logits - tf.gather(largest, segment_ids))
    totals = tf.math.unsorted_segment_sum(powers, segment_ids, num_segments)
    return powers / tf.gather(totals, segment_ids)
