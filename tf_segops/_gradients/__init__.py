"""Registers the gradients. Each is built of differentiable ops, which gives higher derivatives and
forward mode."""

from tf_segops._gradients import bags, collection, gather_nd, primitives, segments, sparse  # noqa: F401
