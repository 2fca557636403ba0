"""From keys to the rows of a table."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_segops._export.portable import stock_form_of
from tf_segops._runtime import ops
from tf_segops._runtime.arguments import optional
from tf_segops._runtime.shapes import as_int64

KEY_KINDS = ("index", "hashed")
MAX_HASHED_ROWS = 2**31 - 1


def hash_keys(keys: Sequence[Any], num_rows: Sequence[int], padding_id: int | None) -> list[Any]:
    """Dense, ragged or sparse keys as rows of the same kind, with -1 for padding."""
    flat = list(map(_flat_values, keys))
    rows: dict[int, tf.Tensor] = {}
    for dtype in dict.fromkeys(values.dtype for values in flat):
        own = [i for i, values in enumerate(flat) if values.dtype is dtype]
        op = ops.hash_keys(
            num_rows=tuple(num_rows[i] for i in own), padding_id=tuple(optional(padding_id))
        )
        rows.update(zip(own, op([flat[i] for i in own]), strict=True))
    return [_with_flat_values(own_keys, rows[i]) for i, own_keys in enumerate(keys)]


def _flat_values(keys: Any) -> tf.Tensor:
    if isinstance(keys, tf.RaggedTensor):
        return keys.flat_values
    return keys.values if isinstance(keys, tf.SparseTensor) else keys


def _with_flat_values(keys: Any, values: tf.Tensor) -> Any:
    if isinstance(keys, tf.RaggedTensor):
        return keys.with_flat_values(values)
    if not isinstance(keys, tf.SparseTensor):
        return values
    rows = keys.with_values(values)
    if not tf.executing_eagerly():
        rows.set_shape(keys.shape)
    return rows


@stock_form_of("HashKeys")
def _in_stock_ops(keys: Any, num_rows: Any, padding_id: Any, **_: Any) -> list[tf.Tensor]:
    results = []
    for own, count in zip(keys, num_rows, strict=True):
        is_text = own.dtype is tf.string
        own = own if is_text else tf.cast(own, tf.int64)
        rows = tf.strings.to_hash_bucket_fast(own, count) if is_text else _row_of_key(own, count)
        for padding in padding_id:
            rows = tf.where(tf.equal(own, "" if is_text else padding), as_int64(-1), rows)
        results.append(rows)
    return results


def _row_of_key(keys: tf.Tensor, num_rows: int) -> tf.Tensor:
    """As cc/core/key_hash.h, in signed integers that wrap."""

    def shifted(bits: tf.Tensor, count: int) -> tf.Tensor:
        return tf.bitwise.bitwise_and(tf.bitwise.right_shift(bits, count), 2 ** (64 - count) - 1)

    def mixed(bits: tf.Tensor, count: int) -> tf.Tensor:
        return tf.bitwise.bitwise_xor(bits, shifted(bits, count))

    bits = keys + (0x9E3779B97F4A7C15 - 2**64)
    bits = mixed(bits, 30) * (0xBF58476D1CE4E5B9 - 2**64)
    bits = mixed(mixed(bits, 27) * (0x94D049BB133111EB - 2**64), 31)
    low = tf.bitwise.bitwise_and(bits, 2**32 - 1)
    return shifted(shifted(bits, 32) * num_rows + shifted(low * num_rows, 32), 32)
