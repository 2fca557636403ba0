"""The layers with one table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tf_segops._keras import keras
from tf_segops._lookup.collection import Feature
from tf_segops._lookup.one_table import BAG_COMBINERS
from tf_segops._runtime.arguments import TensorLike, cast, check_choice
from tf_segops.layers._inputs import given
from tf_segops.layers._masks import is_not_padding, mask_of_rows
from tf_segops.layers._table_config import TableConfig, check_positive
from tf_segops.layers._tables import TableLayer, shape_of_rows


class OneTableLayer(TableLayer):
    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        *,
        weights: Any = None,
        keys: str = "index",
        batch_l2: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_positive("input_dim", input_dim)
        check_positive("output_dim", output_dim)
        if isinstance(weights, list) and len(weights) == 1 and np.ndim(weights[0]) == 2:
            (weights,) = weights  # As `get_weights` gives them.
        self.input_dim, self.output_dim = int(input_dim), int(output_dim)
        self._table = TableConfig(
            input_dim, output_dim, initializer=weights, keys=keys, batch_l2=batch_l2
        )
        if weights is not None:
            self.build()

    def build(self, ids_shape: Any = None) -> None:
        if not self.built:
            self.embeddings = self._add_tables()["embeddings"]

    def _table_configs(self) -> Mapping[str, TableConfig]:
        return {"embeddings": self._table}

    def _stored_name(self, table: str, index: int, count: int) -> str:
        return "embeddings" if count == 1 else super()._stored_name(table, index, count)

    def _look_up(self, feature: Feature, mask: Any = None, max_norm: Any = None) -> Any:
        id_filter = self._prepare([feature], [mask], ["embeddings"])
        result = feature.look_up(self.embeddings, id_filter, max_norm)
        return cast(result, tf.as_dtype(self.compute_dtype))

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "input_dim": self.input_dim,
            "output_dim": self.output_dim,
            "keys": self._table.keys,
            "batch_l2": self._table.batch_l2,
        }


@keras.saving.register_keras_serializable("tf_segops")
class EmbeddingBag(OneTableLayer):
    """Looks up bags of ids in a trained table and reduces each bag to one row.

    >>> layer = so.layers.EmbeddingBag(1000, 16)
    >>> layer(tf.ragged.constant([[3, 14, 15], [], [92]])).shape.as_list()
    [3, 16]

    Args:
      input_dim: The number of rows.
      output_dim: Their width.
      combiner, max_norm, padding_id, bad_indices_policy: As in `embedding_bag`.
      weights: Pretrained rows.
      keys, batch_l2: As in `TableConfig`.
      num_shards: The number of variables that hold the rows, for parameter servers.
      embeddings_initializer, embeddings_regularizer, embeddings_constraint: As in
        `keras.layers.Embedding`. The last two act on every row at every step.

    Call arguments:
      ids: Ragged, sparse or padded ids, whose last axis is a bag. With one axis, each id is one.
      weights: A factor per id, of the same kind and layout.
      mask: False for each id to skip, or with one axis less, for each bag.

    Attributes:
      embeddings: The table, or the list of its shards.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        combiner: str = "mean",
        *,
        max_norm: float | None = None,
        **kwargs: Any,
    ) -> None:
        check_choice("combiner", combiner, BAG_COMBINERS)
        super().__init__(input_dim, output_dim, **kwargs)
        self.combiner = combiner
        self.max_norm = max_norm

    def call(
        self,
        ids: TensorLike,
        weights: TensorLike | None = None,
        mask: Any = None,
        ids_mask: Any = None,
    ) -> Any:
        """Keras passes the mask of the ids as `ids_mask` when there are other tensors."""
        feature = Feature("ids", 0, self.combiner, ids, weights)
        return self._look_up(feature, ids_mask if mask is None else mask, self.max_norm)

    def compute_mask(self, ids: Any, previous_mask: Any = None) -> Any:
        return mask_of_rows(ids, previous_mask, self.padding_id, self.combiner)

    def compute_output_shape(self, ids_shape: Any) -> tuple[int | None, ...]:
        return shape_of_rows(ids_shape, self.combiner, self.output_dim)

    def compute_output_spec(
        self, ids: Any, weights: Any = None, mask: Any = None, ids_mask: Any = None
    ) -> Any:
        return self._output_spec(ids, "embeddings", self.combiner)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "combiner": self.combiner, "max_norm": self.max_norm}


@keras.saving.register_keras_serializable("tf_segops")
class Embedding(OneTableLayer):
    """As `keras.layers.Embedding`: a row for each id. Ragged ids give ragged rows.

    >>> so.layers.Embedding(1000, 16, mask_zero=True)(tf.constant([[3, 14, 0]])).shape.as_list()
    [1, 3, 16]

    It also takes `keys`, `batch_l2`, `num_shards`, `padding_id` and `bad_indices_policy`, as
    `EmbeddingBag` does. Padding gives a row of zeros and is masked, whereas `mask_zero` masks id 0,
    or the empty string, and still looks it up. LoRA and Keras's quantisation are refused.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        embeddings_constraint: Any = None,
        mask_zero: bool = False,
        weights: Any = None,
        lora_rank: int | None = None,
        lora_alpha: int | None = None,
        quantization_config: Any = None,
        **kwargs: Any,
    ) -> None:
        for name, value in given(
            lora_rank=lora_rank, quantization_config=quantization_config
        ).items():
            raise ValueError(f"{name} must be None, got {value!r}: use keras.layers.Embedding")
        kwargs.pop("input_length", None)  # Which Keras ignores too.
        super().__init__(
            input_dim,
            output_dim,
            embeddings_initializer=embeddings_initializer,
            embeddings_regularizer=embeddings_regularizer,
            embeddings_constraint=embeddings_constraint,
            weights=weights,
            **kwargs,
        )
        self.mask_zero = mask_zero
        self.supports_masking = mask_zero or self.padding_id is not None

    def __call__(self, inputs: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        return super().__call__(inputs, **kwargs)

    def call(self, inputs: TensorLike) -> Any:
        return self._look_up(Feature("inputs", 0, None, inputs, None))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        zeros = is_not_padding(inputs, 0) if self.mask_zero else None
        if self.padding_id is None and not isinstance(inputs, tf.SparseTensor):
            return zeros
        return mask_of_rows(inputs, zeros, self.padding_id, None)

    def compute_output_shape(self, input_shape: Any) -> tuple[int | None, ...]:
        return shape_of_rows(input_shape, None, self.output_dim)

    def compute_output_spec(self, inputs: Any) -> Any:
        return self._output_spec(inputs, "embeddings", None)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "mask_zero": self.mask_zero}
