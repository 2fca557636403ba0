"""Registers the gradients. Each is built of differentiable ops, which gives higher derivatives and
forward mode."""

from tf_segops._gradients import (  # noqa: F401
    bags,
    collection,
    gather_nd,
    merging,
    primitives,
    segments,
    sparse,
)
