"""What ops and their gradients ask of the host. Only the emulated GPU can count that."""

import numpy as np
import pytest
import tensorflow as tf

import tf_segops as so
from tests.gpu import emulate
from tests.gpu.counts import counted
from tests.helpers import ragged, raises_invalid
from tf_segops.optimizers._updates import Rule, Update, run_updates

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not emulate.LOADED, reason="needs the emulated GPU"),
]


def gradient(function, source, upstream):
    with tf.GradientTape() as tape:
        tape.watch(source)
        result = function()
    return tape.gradient(result, source, upstream)


def test_a_lookups_gradient_waits_only_for_its_size_and_sorts_only_rows():
    table, ids, upstream = tf.Variable(np.ones((9, 4), "f")), ragged([[1, 2], [1]]), tf.ones([2, 4])

    def values(combiner):
        return gradient(
            lambda: so.embedding_bag(table, ids, combiner=combiner), table, upstream
        ).values

    sums, means = (counted(tf.function(lambda c=c: values(c))) for c in ("sum", "mean"))
    assert sums.waits == means.waits == sums.downloads == 2
    assert means.launches == sums.launches + 2  # To count, and to divide.


def test_a_constant_size_is_not_read_back():
    data, ids = tf.ones([3, 2]), tf.identity(np.int64([0, 2, 0]))

    def total():
        return so.math.unsorted_segment_sum(data, ids, tf.constant(3, tf.int64))

    assert counted(tf.function(total)).downloads == 1
    with tf.device("CPU:0"):
        data, ids = tf.identity(data), tf.identity(ids)
        assert counted(tf.function(total, jit_compile=True)).waits == 1


def test_a_half_tables_count_of_steps_stays_on_the_device():
    table = tf.Variable(np.ones((9, 4), np.float16))
    grad = tf.IndexedSlices(tf.identity(np.ones((1, 4), np.float16)), tf.identity(np.int64([2])))
    rate, step = tf.identity(0.5), tf.identity(np.float64(7))
    update = tf.function(
        lambda: run_updates(Rule("sgd"), [rate], [Update(grad, table, [], 0)], step)
    )
    assert counted(update).downloads == 1
    assert table.numpy()[1:3, 0].tolist() == [1, 0]


@pytest.mark.parametrize("make", [tf.Variable, tf.identity], ids=["variable", "tensor"])
def test_a_gradient_whose_result_is_unused_still_reports_bad_input(make):
    table, upstream = make(np.ones((9, 4), "f")), tf.ones([2, 4])
    ids = tf.RaggedTensor.from_row_splits(np.int64([1, 2]), np.int64([0, 3, 2]), validate=False)
    step = tf.function(
        lambda: gradient(lambda: so.embedding_bag(table, ids), table, upstream).values
    )
    with raises_invalid("row_splits must be sorted"):
        step()
