"""Work on TensorFlow's tapes, graphs and checkpoints that needs its private API."""
