"""What the sweep runs for a function, in ours and in stock's form."""

import dataclasses
import operator
import re
from collections.abc import Callable

import keras
import tensorflow as tf
import torch

import tf_segops as so
from benchmarks import inputs
from examples import stock_layers


@dataclasses.dataclass
class FunctionJob:
    """`call` takes `so` or `tf`, and `data` or something to stand in for it."""

    data: tf.Tensor
    call: Callable
    torch_call: Callable | None = None

    def result(self, module, data):
        return self.call(module, data)

    def step(self, cell, module):
        if cell.interface == "Keras":
            model = JobModel(cell.dtype)
            weight = add_weight(model, self.data)
            return model.step(lambda: self.call(module, weight.value), cell, module)

        def forward():
            return self.call(module, self.data)

        if not cell.backward:
            return forward
        # Stock leaves a gather's repeated rows to be summed later, so both are made dense.
        gathers = cell.function in ("gather_nd", "segment_reduce", "layers.SegmentReduce")
        return with_gradient(forward, [self.data], tf.convert_to_tensor if gathers else None)


def values_of(result):
    return [x.values if isinstance(x, tf.SparseTensor) else x for x in tf.nest.flatten(result)]


def initializer_of(data):
    return lambda shape, dtype: tf.identity(data)


def add_weight(layer, data):
    return layer.add_weight(data.shape, initializer_of(data))


def with_gradient(forward, sources, finish=None):
    upstream = list(map(tf.ones_like, values_of(forward())))

    def run():
        with tf.GradientTape() as tape:
            tape.watch(sources)
            result = forward()
        grads = tape.gradient(values_of(result), sources, upstream)
        if any(grad is None for grad in grads):
            raise LookupError("no gradient")
        return result, list(map(finish, grads)) if finish else grads

    return run


class JobModel(keras.Model):
    """A model whose loss is the sum of what a job gives."""

    def __init__(self, dtype):
        super().__init__(dtype=dtype.name)

    def step(self, forward, cell, module, optimizer=None):
        """The function that `predict` or `fit` calls for a batch."""
        self.forward, batch = forward, tf.zeros([1])
        self(batch)
        if not (cell.backward or optimizer):
            return lambda: self.predict_step(batch)
        optimizer = optimizer or (so if module is so else keras).optimizers.SGD(1e-9)
        self.compile(optimizer, auto_scale_loss=False)
        return lambda: self.train_step(batch)

    def call(self, _):
        return self.forward()

    def compute_loss(self, x, y, y_pred, sample_weight, training=True):
        return tf.add_n([tf.reduce_sum(part) for part in values_of(y_pred)])


def function_job(cell, arrays):
    name, data, size = cell.function, arrays.data, arrays.size

    def calling(*arguments):
        functions = _namesakes(name)
        return lambda module, data: functions[module](data, *arguments)

    if "join" in name:
        return FunctionJob(data, calling(arrays.ids, size, " "))
    if re.search("sparse.reduce|split", name):
        return _sparse_job(cell, arrays)
    if "embedding" in name:
        return _lookup_job(cell, arrays)
    if name == "gather_nd":
        return FunctionJob(data, calling(arrays.picks[:, None]))
    if name.startswith("sparse"):
        return FunctionJob(data, calling(arrays.picks, arrays.ordered, size))
    if name.startswith("segment"):
        gathers = name == "segment_reduce"
        options = {"indices": arrays.picks, "weights": arrays.weights} if gathers else {}
        functions = {so: getattr(so, name), tf: getattr(stock_layers, name)}
        return FunctionJob(
            data, lambda module, data: functions[module](data, arrays.ids, size, **options)
        )

    ids = arrays.ids if "unsorted" in name else arrays.ordered
    job = FunctionJob(data, calling(ids, size) if "unsorted" in name else calling(ids))
    if name.endswith("sum"):
        index, rows = map(inputs.to_torch, (ids, data))
        job.torch_call = lambda: rows.new_zeros(size, cell.width).index_add_(0, index, rows)
    return job


def _namesakes(name):
    if name == "sparse.reduce_min":
        return {so: so.sparse.reduce_min, tf: _stock_reduce_min}
    return {module: operator.attrgetter(name)(module) for module in (so, tf)}


def _stock_reduce_min(matrix, axis):
    return -tf.sparse.reduce_max(matrix.with_values(-matrix.values), axis)


def _sparse_job(cell, arrays):
    indices = tf.cast(tf.stack([arrays.ordered, arrays.picks], 1), tf.int64)
    values = arrays.data[:, 0]
    matrix = tf.SparseTensor(indices, values, [arrays.size, cell.count])
    arguments = (*[2] * (cell.function == "sparse.split"), arrays.axis)
    functions = _namesakes(cell.function)

    def call(module, data):
        source = matrix if data is values else matrix.with_values(data)
        return functions[module](source, *arguments)

    return FunctionJob(values, call)


def _lookup_job(cell, arrays):
    table, bags = arrays.data, arrays.bags()
    if cell.function == "embedding_bag":
        ids, functions = bags, {so: so.embedding_bag, tf: tf.nn.embedding_lookup_sparse}
    else:
        ids, functions = bags.to_sparse(), _namesakes(cell.function)
    weights = {dtype: arrays.weights_like(ids, dtype) for dtype in (cell.dtype, tf.float64)}
    job = FunctionJob(table, lambda module, data: functions[module](data, ids, weights[data.dtype]))
    if cell.function == "embedding_bag" and not cell.weighted:  # PyTorch has no weighted mean.
        starts = tf.cast(bags.row_starts(), cell.id_type)
        shared = list(map(inputs.to_torch, (bags.values, table, starts)))
        job.torch_call = lambda: torch.nn.functional.embedding_bag(*shared)
    return job
