import contextlib
import functools
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import keras
import tensorflow as tf

import tf_segops as so
from tests import cluster, models


@functools.cache
def mirrored():
    """The collective ops of two such strategies in one process would collide."""
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


def in_one_process(**options):
    return cluster.train_in_replicas(tf.distribute.get_strategy(), **options)


def test_mirrored_replicas_reach_the_weights_of_one():
    models.assert_same_weights(cluster.train_in_replicas(mirrored()), in_one_process())


def test_fit_with_mirrored_replicas_of_padded_ids():
    def build():
        bag = so.layers.EmbeddingBag(models.ROWS, 1, embeddings_initializer="zeros")
        return keras.Sequential([keras.Input([3], dtype="int32"), bag])

    def fit(strategy):
        with strategy.scope():
            model = cluster.compiled(build)
        model.fit(models.batches().map(lambda x, y: (x["padded"], y)), shuffle=False, verbose=0)
        return model.get_weights()

    models.assert_same_weights(fit(mirrored()), fit(tf.distribute.get_strategy()))


def test_one_replica_that_overflows_stops_the_step_on_all():
    strategy = mirrored()
    with strategy.scope():
        table, optimizer = (
            keras.Variable([0.0]),
            so.optimizers.LossScaleOptimizer(so.optimizers.SGD()),
        )
        optimizer.build([table])

    def step():
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        values = tf.gather([1.0, float("inf")], [replica])
        optimizer.apply([tf.IndexedSlices(values, tf.constant([0]), tf.constant([1]))], [table])

    tf.function(lambda: strategy.run(step))()
    assert table.numpy().tolist() == [0]


def free_address():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextlib.contextmanager
def running(**roles):
    """Starts a process for each program of each role, and yields them in order."""
    addresses = {role: [free_address() for _ in programs] for role, programs in roles.items()}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", f"from tests import cluster; cluster.{program}()"],
            cwd=Path(__file__).parents[2],
            env={name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
            | {"TF_CONFIG": json.dumps({"cluster": addresses, "task": {"type": role, "index": i}})},
            stdout=subprocess.PIPE,
            text=True,
        )
        for role, programs in roles.items()
        for i, program in enumerate(programs)
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def report_of(process):
    return json.loads(process.communicate(timeout=240)[0])


def test_two_worker_processes_reach_the_weights_of_one():
    with running(worker=["worker"] * 2) as workers:
        want = in_one_process()
        for worker in workers:
            models.assert_same_weights(report_of(worker)["weights"], want)


def test_parameter_servers_reduce_their_own_shards():
    with running(chief=["coordinator"], worker=["server"], ps=["server"] * 2) as (chief, *_):
        want, report = in_one_process(num_shards=2), report_of(chief)
    models.assert_same_weights(report["weights"], want)
    assert len(set(report["devices"])) == 2
    assert report["scale"] != 1
    shard_bytes = (1 << 19) * 16 * 4
    assert 0 < report["traffic"] < shard_bytes / 4
