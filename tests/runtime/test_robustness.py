import concurrent.futures
import json

import numpy as np
import tensorflow as tf

import tf_segops as so
from tests.cases import CASES, IDS, X, assert_same, with_gradient
from tests.helpers import run_python
from tests.runtime.test_op_definitions import current


def test_malformed_calls_of_raw_ops_give_a_result_or_a_clean_error():
    run = run_python("from tests.runtime import fuzz_ops; fuzz_ops.main(12000)")
    assert run.returncode == 0, run.stderr[-2000:]
    outcomes = json.loads(run.stdout)
    assert set(current()) < set(outcomes)
    assert sum("result" in counts for counts in outcomes.values()) > 0.9 * len(outcomes)
    assert not any("InternalError" in counts for counts in outcomes.values())


def test_an_absurd_output_is_refused_under_a_memory_cap():
    run = run_python(
        """
import resource, tensorflow as tf, tf_segops as so
resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
huge, ids = 1 << 40, tf.constant([1 << 40], tf.int64)
wide = tf.SparseTensor([[0, 0]], [1], [huge, 1])
for call in (
    lambda: so.math.segment_sum([1.0], ids),
    lambda: so.math.unsorted_segment_sum([1.0], [0], 2**31),
    lambda: so.math.unsorted_segment_max([1.0], [0], huge),
    lambda: so.embedding_bag([[1.0], [2.0]], wide),
    lambda: so.sparse.reduce_sum(wide, 1),
    lambda: so.math.unsorted_segment_sum([1.0], [0], 2**62 - 1),
    lambda: so.strings.unsorted_segment_join(["a"], [0], huge),
    lambda: so.gather_nd([1.0], tf.zeros([huge, 0], tf.int32)),
):
    try:
        call()
    except tf.errors.ResourceExhaustedError as error:
        # In our own words: oneDNN's allocator would have taken 10 s to say so in its.
        print("refused" if "cannot allocate" in error.message else error.message)
""",
        TF_ENABLE_ONEDNN_OPTS="1",
    )
    assert run.stdout.split() == ["refused"] * 8, run.stderr


def test_many_threads_call_at_once():
    functions = list(map(with_gradient, CASES.values()))
    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        results = list(pool.map(lambda function: function(X, IDS), functions * 8))
    assert_same(results, [function(X, IDS) for function in functions] * 8)


def test_a_lookup_sees_a_table_before_an_update_or_after_it():
    rows, steps = 20_000, 60
    table, optimizer = tf.Variable(tf.zeros([rows, 16])), so.optimizers.SGD(1.0)
    everything = tf.IndexedSlices(-tf.ones([rows, 16]), tf.range(rows))
    bags = tf.reshape(tf.range(rows), [-1, 4])

    def update():
        for _ in range(steps):
            optimizer.apply([everything], [table])

    def distinct_values(combiner):
        return np.unique(so.embedding_bag(table, bags, combiner=combiner)).size

    with concurrent.futures.ThreadPoolExecutor(5) as pool:
        updates = pool.submit(update)
        assert set(pool.map(distinct_values, ["mean", "max"] * steps)) == {1}
    updates.result()
    assert np.unique(table).tolist() == [steps]
