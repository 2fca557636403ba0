"""What the sweep runs for a layer or an optimizer, in ours and in stock's form."""

import keras
import tensorflow as tf

import tf_segops as so
from benchmarks.function_jobs import (
    FunctionJob,
    JobModel,
    add_weight,
    initializer_of,
    with_gradient,
)
from examples import stock_layers

FEATURES = ("first", "second")


class StockSegmentReduce(keras.layers.Layer):
    def call(self, data, segment_ids, num_segments, indices, weights=None):
        return stock_layers.segment_reduce(
            data, segment_ids, num_segments, indices=indices, weights=weights
        )


class StockCollection(stock_layers.StockEmbeddingBag):
    def call(self, ids, weights=None):
        look_up = super().call
        return {name: look_up(ids[name], weights and weights[name]) for name in FEATURES}


def segment_layer_job(cell, arrays):
    layers = {
        (module, dtype): kind(dtype=dtype.name)
        for module, kind in ((so, so.layers.SegmentReduce), (tf, StockSegmentReduce))
        for dtype in (cell.dtype, tf.float64)
    }
    options = {"num_segments": arrays.size, "indices": arrays.picks, "weights": arrays.weights}
    return FunctionJob(
        arrays.data, lambda module, data: layers[module, data.dtype](data, arrays.ids, **options)
    )


class BagLayerJob:
    """The data is the layer's table. A collection has two features on it."""

    torch_call = None

    def __init__(self, cell, arrays):
        self.data, self._arrays = arrays.data, arrays
        self._is_collection = cell.function.endswith("Collection")

    def result(self, module, data):
        return self._layer(module, data)[1]()

    def step(self, cell, module):
        layer, forward = self._layer(module, self.data)
        if cell.interface == "Keras":
            model = JobModel(cell.dtype)
            model.layer = layer
            return model.step(forward, cell, module)
        tables = [weight.value for weight in layer.weights]
        return with_gradient(forward, tables) if cell.backward else forward

    def _layer(self, module, data):
        bags = self._arrays.bags()
        arguments = [bags, self._arrays.weights_like(bags, data.dtype)]
        options = {"embeddings_initializer": initializer_of(data), "dtype": data.dtype.name}
        if not self._is_collection:
            kind = so.layers.EmbeddingBag if module is so else stock_layers.StockEmbeddingBag
            layer = kind(*data.shape, **options)
        else:
            arguments = [None if x is None else _per_feature(x) for x in arguments]
            tables, features = {"table": tuple(data.shape)}, dict.fromkeys(FEATURES, "table")
            layer = (
                so.layers.EmbeddingBagCollection(tables, features, **options)
                if module is so
                else StockCollection(*data.shape, **options)
            )
        layer(*arguments)
        return layer, lambda: layer(*arguments)


def _per_feature(bags):
    """The second is reversed, or the graph optimizer would compute stock's only once."""
    return dict(zip(FEATURES, (bags, bags.with_values(bags.values[::-1])), strict=True))


class OptimizerJob:
    """The data is a table, and also the gradient of the rows picked from it."""

    torch_call = None

    def __init__(self, cell, arrays):
        self.data, self._rows = arrays.data, arrays.picks
        self._name = cell.function.removeprefix("optimizers.")

    def result(self, module, data):
        table = keras.Variable(data)
        # Stock takes a dense gradient, since it squares each repeat of a row by itself.
        grad = self._gradient(data)
        self._optimizer(module).apply(
            [grad if module is so else tf.convert_to_tensor(grad)], [table]
        )
        return table.value

    def step(self, cell, module):
        model, optimizer = JobModel(cell.dtype), self._optimizer(module)
        table = add_weight(model, self.data)
        if cell.interface == "Keras":
            return model.step(lambda: tf.gather(table.value, self._rows), cell, module, optimizer)
        optimizer.build([table])
        grad = self._gradient(self.data)
        return lambda: optimizer.apply([grad])

    def _gradient(self, data):
        return tf.IndexedSlices(data, self._rows, tf.shape(data))

    def _optimizer(self, module):
        kinds = (so if module is so else keras).optimizers
        if self._name == "LossScaleOptimizer":
            return kinds.LossScaleOptimizer(kinds.SGD(0.01), initial_scale=2.0)
        is_adam = self._name == "LazyAdam" and module is not so
        return getattr(kinds, "Adam" if is_adam else self._name)(0.01)
