"""Other people's models with and without accelerate(). Each side runs in a process of its own."""

import multiprocessing
import os
from typing import NamedTuple
from unittest import mock

import numpy as np


class Shape(NamedTuple):
    nodes: int
    edges: int
    width: int
    rows: int
    batch: int
    bag_length: int
    features: int


MAIN = [Shape(50_000, 1_000_000, 64, 100_000, 4096, 20, 4)]
MORE = [Shape(20_000, 200_000, 32, 500_000, 1024, 10, 8)]


def serve(shape, accelerates, connection):
    from benchmarks import client_models

    client_models.tf.get_logger().setLevel("ERROR")  # Of deprecations, and of each new trace.
    if accelerates:
        import tf_segops

        tf_segops.accelerate()
    connection.send(list(client_models.MODELS))
    while (request := connection.recv()) is not None:
        if request:
            gradients, step = client_models.build(request, shape)
        connection.send(gradients() if request else step())


def cases(shape):
    from benchmarks.timing import Case

    context, sides = multiprocessing.get_context("spawn"), {}
    for side in ("ours", "stock"):
        sides[side], childs_end = context.Pipe()
        with mock.patch.dict(os.environ, TF_USE_LEGACY_KERAS="1"):
            arguments = shape, side == "ours", childs_end
            context.Process(target=serve, args=arguments, daemon=True).start()
        childs_end.close()

    def ask(side, request=""):
        sides[side].send(request)
        return sides[side].recv()

    for name in [connection.recv() for connection in sides.values()][0]:  # noqa: RUF015
        for got, want in zip(ask("ours", name), ask("stock", name), strict=True):
            np.testing.assert_allclose(got, want, 0, 1e-3 * np.abs(want).max(), err_msg=name)
        contenders = {side: lambda side=side: ask(side) for side in sides}
        yield Case(f"accelerated {name}", contenders, musts={"stock": 1.8})
    for connection in sides.values():
        connection.send(None)
