from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_segops._keras import keras
from tf_segops._keras.calls import refuse_keras_2
from tf_segops._keras.replicas import build_from_one_replica
from tf_segops.layers._inputs import should_compile


class FusedLayer(keras.layers.Layer):  # type: ignore[misc]
    """A layer around one of our ops."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"autocast": False, **kwargs})  # Ids and weights keep their precision.
        self.supports_jit = should_compile()
        if tf.distribute.has_strategy():
            build_from_one_replica(FusedLayer)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        refuse_keras_2(self, (args, kwargs))
        return super().__call__(*args, **kwargs)

    def rematerialized_call(self, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """One op has no intermediate results to save, and recomputing makes gradients dense."""
        return call
