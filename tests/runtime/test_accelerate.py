"""A takeover lasts for its process, so each test starts another."""

import pickle

import numpy as np
import tensorflow as tf

from tests.helpers import random_values, run_python

OUR_MESSAGE = "segment_ids[0] = 7 is not in [0, 2)"


def stock_calls():
    """Seeded calls of stock's raw ops, with gaps, repeats, empty inputs and infinities."""
    rng = np.random.default_rng(0)
    for dtype in [tf.float32, tf.float64, tf.int32, tf.int64, tf.bfloat16] * 12:
        count, segments = rng.choice([0, 1, 9, 700]), int(rng.integers(1, 30))
        row = [(), (0,), (3,), (2, 20)][rng.integers(4)]
        id_type = rng.choice([np.int32, np.int64])
        data = random_values(rng, (count, *row), dtype)
        extreme = data.copy()
        if dtype.is_floating:
            extreme[rng.random(data.shape) < 0.3] = rng.choice([np.inf, -np.inf])
        ids = rng.integers(-1, segments, count).astype(id_type)
        ordered = np.sort(np.abs(ids) % segments)
        indices = rng.integers(count or 1, size=count).astype(rng.choice([np.int32, np.int64]))

        for fold in ("Sum", "Prod", "Max", "Min", "Mean"):
            values = extreme if fold in ("Max", "Min") else data
            yield f"Segment{fold}", dict(data=values, segment_ids=ordered)
            if fold != "Mean":
                yield (
                    f"UnsortedSegment{fold}",
                    dict(data=values, segment_ids=ids, num_segments=segments),
                )

        entries = dict(indices=indices, segment_ids=ordered)
        grad = random_values(rng, (segments, *row), dtype)
        for fold in ("Sum", "Mean", "SqrtN") if dtype.is_floating else ("Sum",):
            op = f"SparseSegment{fold}"
            yield op, dict(data=data, **entries)
            yield f"{op}WithNumSegments", dict(data=data, num_segments=segments + 1, **entries)
            if dtype.is_floating and count > 0:  # Stock leaves an empty gradient uninitialised.
                yield f"{op}Grad", dict(grad=grad, output_dim0=count + 2, **entries)
                yield f"{op}GradV2", dict(grad=grad, dense_output_dim0=count + 2, **entries)

        shape = rng.integers(2, 7, rng.integers(1, 4))
        cells, values = (
            rng.integers(shape, size=(count, len(shape))),
            random_values(rng, count, dtype),
        )
        axes = np.int32(rng.integers(-len(shape), len(shape), rng.integers(3)))
        for op in ("Sum", "Max", "SumSparse", "MaxSparse"):
            yield (
                f"SparseReduce{op}",
                dict(
                    input_indices=cells,
                    input_values=values,
                    input_shape=shape,
                    reduction_axes=axes,
                    keep_dims=bool(rng.integers(2)),
                ),
            )
        yield (
            "SparseSplit",
            dict(split_dim=-1, indices=cells, values=values, shape=shape, num_split=2),
        )
        params = random_values(rng, (*shape, 3), dtype)
        yield "GatherNd", dict(params=params, indices=cells.astype(id_type))
        yield "GatherNd", dict(params=params, indices=cells - 1, bad_indices_policy="IGNORE")
        yield "ResourceGatherNd", dict(resource=params, indices=cells, dtype=dtype)

        axis = int(rng.integers(params.ndim))
        batch_dims = int(rng.integers(axis + 1))
        tail = [(), (count,), (2, 3)][rng.integers(3)]
        picks = rng.integers(params.shape[axis], size=params.shape[:batch_dims] + tail).astype(
            id_type
        )
        yield (
            "GatherV2",
            dict(params=params, indices=picks, axis=axis - params.ndim, batch_dims=batch_dims),
        )
        picks = picks % params.shape[batch_dims]
        yield (
            "ResourceGather",
            dict(resource=params, indices=picks, dtype=dtype, batch_dims=batch_dims),
        )
        for op, updates in ("Add", data), ("Sub", data), ("Sub", random_values(rng, (), dtype)):
            if dtype is not tf.bfloat16:  # Stock's order of additions varies.
                yield (
                    f"ResourceScatter{op}",
                    dict(resource=grad, indices=np.abs(ids) % segments, updates=updates),
                )
        keys = random_values(rng, 50, tf.as_dtype(id_type))[rng.integers(50, size=count)]
        yield "Unique", dict(x=keys, out_idx=rng.choice([tf.int32, tf.int64]))
        yield from scatter_calls(rng, dtype, params, cells.astype(id_type))
        yield from sparse_calls(rng, dtype, count)


def scatter_calls(rng, dtype, params, cells):
    updates = random_values(rng, (len(cells), 3), dtype)
    yield "ScatterNd", dict(indices=cells, updates=updates, shape=cells.dtype.type(params.shape))
    if dtype not in (tf.float32, tf.float64):
        return
    for fold in "Add", "Sub", "Max", "Min":
        arguments = dict(tensor=params, updates=updates)
        yield f"TensorScatter{fold}", dict(arguments, indices=cells)
        yield (
            f"TensorScatter{fold}",
            dict(arguments, indices=cells - 1, bad_indices_policy="IGNORE"),
        )
    rows = rng.integers(30, size=len(cells))
    for indices in rows, np.unique(rows):
        arguments = dict(
            var=random_values(rng, (30, 3), dtype),
            accum=random_values(rng, (30, 3), dtype) + 2,
            lr=params.dtype.type(0.1),
            grad=updates[: len(indices)],
            indices=indices,
            update_slots=bool(rng.integers(4)),
        )
        if len(indices) < 100:  # Stock's threads race for repeated rows.
            yield "ResourceSparseApplyAdagrad", dict(arguments)
            yield "ResourceSparseApplyAdagradV2", dict(arguments, epsilon=params.dtype.type(0.5))


def sparse_calls(rng, dtype, count):
    shape = np.int64([40, 30])
    cells = np.stack(np.divmod(rng.permutation(1200)[:count], 30), 1)
    ordered, values = np.unique(cells, axis=0), random_values(rng, count, dtype)
    yield "SparseReorder", dict(input_indices=cells, input_values=values, input_shape=shape)
    yield (
        "SparseConcat",
        dict(
            indices=[ordered, ordered[::2]],
            values=[values, values[::2]],
            shapes=[shape, shape],
            concat_dim=int(rng.integers(-2, 2)),
        ),
    )
    for indices in cells, ordered:
        filler = random_values(rng, (), dtype)
        yield (
            "SparseFillEmptyRows",
            dict(indices=indices, values=values, dense_shape=shape, default_value=filler),
        )
        if dtype not in (tf.float32, tf.float64):
            continue
        yield "SparseSoftmax", dict(sp_indices=indices, sp_values=values, sp_shape=shape)
        adjoint_a, adjoint_b = map(bool, rng.integers(2, size=2))
        b = random_values(rng, (40 if adjoint_a else 30, 5), dtype)
        yield (
            "SparseTensorDenseMatMul",
            dict(
                a_indices=indices.astype(rng.choice([np.int32, np.int64])),
                a_values=values,
                a_shape=shape,
                b=b.T if adjoint_b else b,
                adjoint_a=adjoint_a,
                adjoint_b=adjoint_b,
            ),
        )


def run_calls():
    results = []
    for op, arguments in stock_calls():
        names = [name for name in ("resource", "var", "accum") if name in arguments]
        variables = [tf.Variable(arguments[name]) for name in names]
        arguments.update(zip(names, (variable.handle for variable in variables), strict=True))
        outputs = getattr(tf.raw_ops, op)(**arguments)
        outputs = variables if outputs is None else outputs
        results.append((op, [np.asarray(x.numpy()) for x in tf.nest.flatten(outputs)]))
    return results


def test_results_are_those_of_stock(tmp_path):
    path = tmp_path / "results"
    run = run_python(f"""
import pickle, tf_segops
from tests.runtime.test_accelerate import run_calls
taken = tf_segops.accelerate()
pickle.dump((list(taken), run_calls()), open({str(path)!r}, "wb"))
""")
    assert run.returncode == 0, run.stderr
    taken, accelerated = pickle.loads(path.read_bytes())
    assert set(taken) == {op for op, _ in accelerated}
    for (op, got), (_, want) in zip(accelerated, run_calls(), strict=True):
        for own, expected in zip(got, want, strict=True):
            assert (own.dtype, own.shape) == (expected.dtype, expected.shape), op
            if own.dtype in (np.float32, np.float64):
                tolerance = 500 * np.finfo(own.dtype).eps
                np.testing.assert_allclose(own, expected, tolerance, tolerance, err_msg=op)
            else:
                assert own.tobytes() == expected.tobytes(), op


def test_our_kernels_run_everywhere_after_the_call_and_not_before(tmp_path):
    run = run_python(f"""
import tensorflow as tf
def reduce(ids):
    return tf.math.unsorted_segment_sum([1.0], ids, 2)
module = tf.Module()
module.reduce = tf.function(reduce, input_signature=[tf.TensorSpec([1], tf.int32)])
tf.saved_model.save(module, {str(tmp_path)!r})
loaded = tf.saved_model.load({str(tmp_path)!r})
def mapped(ids):
    return list(tf.data.Dataset.from_tensors(ids).map(reduce))

def report():
    for run in reduce, module.reduce, loaded.reduce, mapped:
        try:
            run(tf.constant([7]))
        except tf.errors.InvalidArgumentError as error:
            print({OUR_MESSAGE!r} in error.message, end=" ")

import tf_segops as so
report()
taken = so.accelerate()
assert so.accelerate() == taken and tf.float32 in taken["UnsortedSegmentSum"]
report()
""")
    assert run.stdout.split() == ["False"] * 4 + ["True"] * 4, run.stderr


def test_beside_a_gpu_an_op_that_stock_runs_there_is_left_alone():
    run = run_python("""
import ctypes, tensorflow as tf, tf_segops as so
# Stock's kernel for a GPU, whether or not this TensorFlow has them.
native = ctypes.CDLL(tf.sysconfig.get_lib() + "/libtensorflow_framework.so.2")
native.TF_NewKernelBuilder.restype = native.TF_NewStatus.restype = ctypes.c_void_p
builder = native.TF_NewKernelBuilder(b"SegmentSum", b"GPU", None, None, None)
native.TF_RegisterKernelBuilder(b"stock", *map(ctypes.c_void_p, (builder, native.TF_NewStatus())))
tf.config.get_visible_devices = lambda kind: ["GPU:0"]
taken = so.accelerate()
print("SegmentSum" in taken, "SparseReduceSum" in taken)
""")
    assert run.stdout == "False True\n", run.stderr
    assert "A GPU is visible, so accelerate() took over only" in run.stderr
