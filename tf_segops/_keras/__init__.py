"""What depends on Keras's private API or its generation. Other modules take `keras` from here."""

import keras

__all__ = ["keras"]
