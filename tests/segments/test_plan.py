import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tf_segops as so
from tests.helpers import as_list, assert_close, gradient, id_types, raises_invalid, rngs
from tf_segops._segments.plan import Plan


@given(rngs, st.integers(0, 40), id_types)
def test_a_plan_reduces_and_its_transpose_gives_the_gradient(rng, count, id_type):
    ids, rows = rng.integers(-1, 6, count, id_type), rng.integers(0, 9, count, id_type)
    data, weights, upstream = (
        rng.normal(size=(9, 3)),
        rng.normal(size=count),
        rng.normal(size=(6, 3)),
    )

    def direct(data):
        return so.segment_reduce(data, ids, 6, indices=rows, weights=weights)

    plan = Plan.group(ids, 6, rows)
    assert as_list(plan.order) == [i for i in np.argsort(ids, stable=True) if ids[i] >= 0]
    assert_close(plan.reduce(data, weights=weights), direct(data))
    assert_close(
        plan.transpose(9).reduce(upstream, weights=weights),
        gradient(direct, data, tf.constant(upstream)),
    )


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_plan_passes_between_functions(jit_compile):
    compiled = tf.function(jit_compile=jit_compile)
    plan = compiled(lambda ids: Plan.group(ids, 3))(tf.constant([2, -1, 0, 2]))
    reduce = compiled(lambda plan, data: plan.reduce(data, "mean"))
    assert as_list(reduce(plan, tf.constant([1.0, 2.0, 4.0, 8.0]))) == [4, 0, 4.5]


def test_a_bad_plan_is_refused():
    with raises_invalid("segment_ids[1] = 3 is not in [0, 3)"):
        Plan.group([0, 3], 3)
    with pytest.raises(tf.errors.InvalidArgumentError, match="row_splits"):
        Plan(*(tf.constant(x, tf.int64) for x in ([0, 5], [0], [0]))).reduce([1.0])
