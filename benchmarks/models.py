"""Whole models through `fit`, beside default Keras and the best stock code."""

import collections
import statistics
import tempfile
import time
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.tsl.profiler.protobuf import xplane_pb2

import tf_segops as so
from benchmarks import recommenders

STEPS, ROUNDS, RATE = 24, 5, 0.01


def contenders(spec):
    ways = {
        "ours": (recommenders.our_embedder(spec), so.optimizers.Adagrad),
        "best stock": (
            recommenders.stock_embedder(spec, recommenders.Gathered),
            recommenders.SparseAdagrad,
        ),
        "default Keras": (
            recommenders.stock_embedder(spec, keras.layers.Embedding),
            keras.optimizers.Adagrad,
        ),
    }
    if "MLP" in spec.name:
        ways["no embeddings"] = recommenders.constant_embedder(spec), keras.optimizers.Adagrad
    return {
        name: recommenders.build(spec, embed, kind(RATE)) for name, (embed, kind) in ways.items()
    }


def fit(model, data):
    """The loss, and the time from each step to the next."""
    times = []

    class Clock(keras.callbacks.Callback):
        def on_train_batch_begin(self, batch, logs=None):
            times.append(time.perf_counter())

    run = model.fit(data, shuffle=False, verbose=0, callbacks=[Clock()])
    return run.history["loss"][0], np.diff(times)


def op_seconds(model, data):
    """The time in each type of op, from TensorFlow's profiler, apart from waiting for data."""
    with tempfile.TemporaryDirectory() as folder:
        options = tf.profiler.experimental.ProfilerOptions(host_tracer_level=3)
        with tf.profiler.experimental.Profile(folder, options):
            fit(model, data)
        space = xplane_pb2.XSpace.FromString(next(Path(folder).rglob("*.xplane.pb")).read_bytes())
    seconds = collections.Counter()
    for plane in space.planes:
        for event in (event for line in plane.lines for event in line.events):
            name, _, op_type = plane.event_metadata[event.metadata_id].name.rpartition(":")
            if name and ":" not in name and " " not in op_type and "Iterator" not in op_type:
                seconds[op_type] += event.duration_ps * 1e-12
    return seconds


def measure(spec):
    """The median seconds of each contender's step, and our ops' share of all op time."""
    data, models = recommenders.batches(spec, STEPS), contenders(spec)
    losses = {name: fit(model, data)[0] for name, model in models.items()}
    np.testing.assert_allclose(losses["ours"], losses["best stock"], 1e-3)
    samples = {name: [] for name in models}
    for _ in range(ROUNDS):
        for name, model in models.items():
            samples[name].extend(fit(model, data)[1])
    by_type = op_seconds(models["ours"], data)
    ours = sum(time for op_type, time in by_type.items() if op_type.startswith("Segops>"))
    return {name: statistics.median(own) for name, own in samples.items()}, ours / by_type.total()


def report(specs):
    print("\n| Step of `fit` | Ours | Peers | Embeddings' share of op time |\n|---|---|---|---|")
    results = {}
    for spec in specs:
        seconds, share = measure(spec)
        ours = seconds["ours"]
        peers = [f"{n} {t * 1e3:.3g} ({t / ours:.2f}x)" for n, t in seconds.items() if n != "ours"]
        name = f"{spec.name}, batch {spec.batch:,}"
        print(f"| {name} | {ours * 1e3:.3g} | {', '.join(peers)} | {share:.0%} |", flush=True)
        results[name] = seconds
    return results
