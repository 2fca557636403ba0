"""The programs that the processes of a cluster on loopback run. TF_CONFIG gives each its role."""

import json
from pathlib import Path

import keras
import tensorflow as tf

import tf_segops as so
from tests import models


def compiled(build, **options):
    model = build(**options)
    model.compile(so.optimizers.Adagrad(0.1), keras.losses.BinaryCrossentropy(from_logits=True))
    return model


def train_in_replicas(strategy, **options):
    with strategy.scope():
        model = compiled(models.functional, **options)
    step = tf.function(lambda batch: strategy.run(model.train_step, (batch,)))
    for batch in strategy.experimental_distribute_dataset(models.batches().repeat(2)):
        step(batch)
    return model.get_weights()


def report(**results):
    print(json.dumps(tf.nest.map_structure(lambda x: getattr(x, "tolist", lambda: x)(), results)))


def worker():
    report(weights=train_in_replicas(tf.distribute.MultiWorkerMirroredStrategy()))


def server():
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    tf.distribute.Server(
        resolver.cluster_spec(), resolver.task_type, resolver.task_id, "grpc"
    ).join()


def loopback_bytes():
    lines = Path("/proc/net/dev").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.split()[0] == "lo:")


def coordinator():
    strategy = tf.distribute.ParameterServerStrategy(
        tf.distribute.cluster_resolver.TFConfigClusterResolver()
    )
    cluster = tf.distribute.coordinator.ClusterCoordinator(strategy)

    with strategy.scope():
        model = compiled(models.functional, num_shards=2)
        model.optimizer.build(model.trainable_weights)
    batches = iter(cluster.create_per_worker_dataset(lambda: models.batches().repeat()))
    step = tf.function(lambda batches: strategy.run(model.train_step, (next(batches),)))
    for _ in range(4):
        cluster.schedule(step, (batches,))
    cluster.join()

    with strategy.scope():
        layers = [
            so.layers.EmbeddingBag(1 << 20, 16, num_shards=2),
            so.layers.EmbeddingBag(1 << 20, 16, "max", num_shards=2, max_norm=0.1),
            so.layers.EmbeddingBag(1 << 19, 16),
            so.layers.EmbeddingBagCollection({"ids": (1 << 19, 16)}, combiner="max"),
        ]
        for layer in layers:
            layer.build()
        tables = [weight for layer in layers for weight in layer.weights]
        scale, optimizer = tf.Variable(1.0), so.optimizers.Adagrad()
        optimizer.build([*tables, scale])

    def large_step():
        ids = tf.random.uniform([64, 8], 0, 1 << 19, tf.int64)
        with tf.GradientTape() as tape:
            weights = scale * tf.ones([64, 8])  # Their gradient needs the tables' values.
            bags = [layer(2 * ids, weights) for layer in layers[:2]]
            bags += [layers[2](ids, weights), layers[3]({"ids": ids}, {"ids": weights})["ids"]]
        optimizer.apply(tape.gradient(bags, [*tables, scale]))

    before = loopback_bytes()
    cluster.schedule(tf.function(lambda: strategy.run(large_step)))
    cluster.join()
    report(
        weights=model.get_weights(),
        traffic=loopback_bytes() - before,
        devices=[table.value.device for table in tables[:2]],
        scale=scale.numpy(),
    )
