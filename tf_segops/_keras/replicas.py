"""Lets `fit` and `evaluate` take ragged, sparse and string inputs under a strategy.

Keras builds a model from the mean of its first batch over the replicas, which such inputs do not
have. It needs only the shapes, so a model with one of our layers is given the first replica's part.
"""

import functools
from typing import Any

from tf_segops._keras import keras


@functools.cache
def build_from_one_replica(ours: type) -> None:
    """`ours` is the base class of our layers."""
    build = keras.Model._maybe_symbolic_build

    def build_from_part(model: Any, iterator: Any = None, data_batch: Any = None) -> None:
        is_distributed = iterator is not None and model._distribute_strategy is not None
        if is_distributed and any(isinstance(x, ours) for x in model._flatten_layers()):
            for *_, batches in iterator:
                parts = model.distribute_strategy.experimental_local_results(next(batches))
                iterator, data_batch = None, parts[0]
                break
        build(model, iterator, data_batch)

    keras.Model._maybe_symbolic_build = build_from_part
