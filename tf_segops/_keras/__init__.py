"""What depends on Keras's private API, or on its generation."""
