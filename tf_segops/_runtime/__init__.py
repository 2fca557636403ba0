"""Loading and calling the ops, and every use of TensorFlow's private API."""
