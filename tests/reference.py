"""The definitions, in plain NumPy: float64 for floats and exact Python integers."""

from fractions import Fraction

import numpy as np


def widen(values):
    values = np.asarray(values)
    if values.dtype.kind in "iu":
        return values.astype(object)
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def combine(rows, weights, combiner):
    """One non-empty segment."""
    terms = rows if weights is None else (rows.T * weights).T
    if combiner in ("sum", "max", "min", "prod"):
        return getattr(terms, combiner)(0)
    weights = np.ones(len(rows), int) if weights is None else weights
    divisor = weights.sum() if combiner == "mean" else np.sqrt(np.square(weights).sum())
    total = terms.sum(0)
    if rows.dtype == object:
        return np.frompyfunc(lambda x: int(Fraction(x, int(divisor))), 1, 1)(total)
    return total / divisor if divisor else np.zeros_like(total)


def segment_reduce(data, ids, num_segments, combiner="sum", indices=None, weights=None, empty=0):
    dtype, data, ids = np.asarray(data).dtype, widen(data), np.asarray(ids)
    rows = data.reshape(ids.size, *data.shape[ids.ndim :]) if indices is None else data
    picks = np.arange(ids.size) if indices is None else np.ravel(indices)
    out = np.full((num_segments, *rows.shape[1:]), empty, data.dtype)
    order = np.argsort(ids.ravel(), kind="stable")
    segments, starts = np.unique(ids.ravel()[order], return_index=True)
    for segment, members in zip(segments, np.split(order, starts[1:]), strict=False):
        if segment >= 0:
            factors = None if weights is None else widen(weights).ravel()[members]
            out[segment] = combine(rows[picks[members]], factors, combiner)
    return (out % 2**64).astype(np.uint64).astype(dtype) if out.dtype == object else out


def embedding_bag(table, bags, weights=None, combiner="mean", max_norm=None):
    """`bags` and `weights` are lists of lists."""
    if max_norm is not None:
        norms = np.linalg.norm(widen(table).reshape(len(table), -1), axis=1)
        table = (widen(table).T * np.minimum(1, max_norm / np.maximum(norms, 1e-300))).T
    ids = np.array([i for bag in bags for i in bag], int)
    segments = np.repeat(np.arange(len(bags)), [len(bag) for bag in bags])
    flat_weights = None if weights is None else np.array([w for bag in weights for w in bag], float)
    return segment_reduce(table, segments, len(bags), combiner, ids, flat_weights)


def sparse_reduce(indices, values, shape, axes, keepdims, combiner):
    """The sorted output coordinates, their values, and the output shape."""
    reduced = set(range(len(shape))) if axes is None else {axis % len(shape) for axis in axes}

    def project(items, filler):
        return tuple(
            filler if a in reduced else int(item)
            for a, item in enumerate(items)
            if keepdims or a not in reduced
        )

    keys = [project(index, 0) for index in indices]
    cells = sorted(set(keys))
    ids = np.array([cells.index(key) for key in keys], int)
    return cells, segment_reduce(values, ids, len(cells), combiner), project(shape, 1)


def gather_nd(params, indices, batch_dims=0):
    """Zeros for a bad tuple."""
    indexed = params.shape[batch_dims : batch_dims + indices.shape[-1]]
    out = np.zeros(indices.shape[:-1] + params.shape[batch_dims + len(indexed) :], params.dtype)
    for position in np.ndindex(indices.shape[:-1]):
        if all(0 <= i < size for i, size in zip(indices[position], indexed, strict=True)):
            out[position] = params[position[:batch_dims] + tuple(indices[position])]
    return out


def segment_softmax(logits, ids):
    logits = widen(logits)
    out = np.zeros_like(logits)
    for segment in np.unique(ids[ids >= 0]):
        powers = np.exp(logits[ids == segment] - logits[ids == segment].max(0))
        out[ids == segment] = powers / powers.sum(0)
    return out
