"""L2 regularisation of the rows that a batch uses."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tf_segops._lookup.description import ALL_IDS, Lookup
from tf_segops._lookup.layouts import describe_each_id
from tf_segops._lookup.one_table import look_up
from tf_segops._runtime.arguments import cast
from tf_segops._runtime.halves import widen
from tf_segops._segments.entries import Entries, unique_rows


def sum_of_squares(table: Any, num_rows: int, lookups: Sequence[Lookup]) -> tf.Tensor:
    """Of the distinct rows that `lookups` read. Its gradient is as sparse as theirs."""
    listed = [dataclasses.replace(lookup, weights=None).entries(num_rows)[0] for lookup in lookups]
    segment_ids = tf.concat([entries.segment_ids for entries in listed], 0)
    ids = tf.concat([cast(entries.rows, tf.int64) for entries in listed], 0)
    rows, _ = unique_rows(Entries(segment_ids, None, ids), num_rows)
    values = look_up(table, describe_each_id(rows), "sum", ALL_IDS)
    return tf.reduce_sum(tf.square(widen(values)))
