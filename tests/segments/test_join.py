import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_segops as so
from tests.helpers import as_list, id_types, raises_invalid, rngs, traced

join = so.strings.unsorted_segment_join


def random_strings(rng, shape, shortest):
    strings = [rng.bytes(rng.integers(shortest, 30)) for _ in range(np.prod(shape, dtype=int))]
    return np.array(strings, object).reshape(shape)


@given(
    rng=rngs,
    ids_shape=st.sampled_from([(), (0,), (9,), (60,), (3, 4)]),
    row=st.sampled_from([(), (0,), (2,), (2, 3)]),
    separator=st.binary(max_size=20),
    id_type=id_types,
)
def test_matches_reference(rng, ids_shape, row, separator, id_type):
    inputs = random_strings(rng, ids_shape + row, shortest=0)
    ids = rng.integers(4, size=ids_shape).astype(id_type)
    rows = inputs.reshape(ids.size, *row)
    want = np.empty((5, *row), object)
    for segment, *cell in np.ndindex(want.shape):
        want[(segment, *cell)] = separator.join(rows[(ids.ravel() == segment, *cell)])
    assert as_list(join(tf.constant(inputs, tf.string), ids, 5, separator)) == want.tolist()


@pytest.mark.parametrize("ordered", [False, True])
def test_large_input_matches_stock(ordered):
    rng = np.random.default_rng(0)
    inputs, ids = random_strings(rng, 60_000, shortest=1), rng.zipf(1.3, 60_000) % 9000
    arguments = (inputs, np.sort(ids) if ordered else ids, 9000, ", ")
    assert as_list(join(*arguments)) == as_list(tf.strings.unsorted_segment_join(*arguments))


def test_ids_of_rank_two():
    assert as_list(join([["a", "b"], ["c", "d"]], [[1, 0], [1, 1]], 3, "-")) == [
        b"b",
        b"a-c-d",
        b"",
    ]


def test_leading_empty_strings_are_kept():
    assert as_list(join(["", "a", "", "b"], [0, 0, 0, 0], 1, "-")) == [b"-a--b"]


@pytest.mark.parametrize("separator", [b"\0\xff", "\0é"])
def test_separator_bytes_are_kept_in_a_graph(separator):
    raw = separator if isinstance(separator, bytes) else separator.encode()
    assert as_list(tf.function(lambda: join(["a", "b"], [0, 0], 1, separator))()) == [
        b"a" + raw + b"b"
    ]


def test_empty_lists():
    assert as_list(join([], [], 2)) == [b"", b""]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["a", "b"], [0, -1], 1), "segment_ids[1] = -1 is not in [0, 1)"),
        (([["a", "b"]], [[0, 2]], 2), "segment_ids[0,1] = 2 is not in [0, 2)"),
        ((["a"], [0], 0), "segment_ids[0] = 0 is not in [0, 0)"),
        ((["a", "b"], [0], 1), "must be a prefix of the shape of inputs"),
        ((["a"], [0], -1), "num_segments = -1 is negative"),
        (([["a", "b", "c"]], [0], 2**62), "more than 2^63 - 1 elements"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with raises_invalid(message):
        join(*arguments)


def test_an_output_too_large_to_allocate_is_refused():
    with pytest.raises(tf.errors.ResourceExhaustedError):
        join(["a"], [0], 2**50)
    with pytest.raises(tf.errors.ResourceExhaustedError):
        join(tf.fill([10**6], ""), tf.range(10**6) // 2, 10**6, "-" * 10**7)


def test_static_shape():
    specs = tf.TensorSpec([None, None, 3], tf.string), tf.TensorSpec([None, None], tf.int32)
    assert traced(lambda inputs, ids: join(inputs, ids, 4), *specs).shape == [4, 3]


def test_in_a_dataset():
    joined = tf.data.Dataset.from_tensors(["a", "b"]).map(lambda words: join(words, [0, 0], 1, " "))
    assert as_list(joined.get_single_element()) == [b"a b"]
