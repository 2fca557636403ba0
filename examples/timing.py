import statistics
import time

import keras


class StepTimer(keras.callbacks.Callback):
    """The median time of a training step."""

    def on_train_begin(self, logs=None):
        self.seconds = []

    def on_train_batch_begin(self, batch, logs=None):
        self.start = time.perf_counter()

    def on_train_batch_end(self, batch, logs=None):
        self.seconds.append(time.perf_counter() - self.start)

    def __str__(self):
        return f"{1e3 * statistics.median(self.seconds):.1f} ms a step"
