"""The same layers in stock ops, for the examples and benchmarks to compare with."""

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


def segment_reduce(data, segment_ids, num_segments, combiner="sum", *, indices, weights=None):
    rows = tf.gather(data, indices)
    if weights is not None:
        weights = tf.cast(weights, rows.dtype)
        rows *= weights[(..., *[None] * (rows.shape.rank - weights.shape.rank))]
    return getattr(tf.math, f"unsorted_segment_{combiner}")(rows, segment_ids, num_segments)


def segment_softmax(logits, segment_ids, num_segments):
    largest = tf.stop_gradient(tf.math.unsorted_segment_max(logits, segment_ids, num_segments))
    powers = tf.exp(logits - tf.gather(largest, segment_ids))
    totals = tf.math.unsorted_segment_sum(powers, segment_ids, num_segments)
    return powers / tf.gather(totals, segment_ids)
