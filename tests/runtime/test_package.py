import inspect
import operator

import pytest
import tensorflow as tf

import tf_segops as so
from tests.helpers import run_python

DROP_INS = ["gather_nd"] + [
    f"{module}.{name}"
    for module in ("math", "nn", "sparse", "strings")
    for name in getattr(so, module).__all__
    if name != "reduce_min"
]


@pytest.mark.parametrize("path", DROP_INS)
def test_signature_matches_stock(path):
    def positional(module):
        parameters = inspect.signature(operator.attrgetter(path)(module)).parameters.values()
        return [(p.name, p.default) for p in parameters if p.kind != p.KEYWORD_ONLY]

    assert positional(so) == positional(tf)


def test_another_tensorflow_is_refused_before_the_library_loads():
    result = run_python(
        "import tensorflow as tf; tf.__version__ = '2.99.0'; tf.load_op_library = None; "
        "import tf_segops"
    )
    assert "ImportError: tf_segops was built against TensorFlow 2.22" in result.stderr
    assert "pip install" in result.stderr


def test_the_environment_selects_the_instruction_set():
    code = """
import tf_segops as so
print(so.build_info()["instruction_set"], so.math.segment_sum([1, 2], [0, 0]).numpy())
"""
    baseline = so.build_info()["instruction_sets"][0]
    assert run_python(code, TF_SEGOPS_ISA=baseline).stdout == f"{baseline} [3]\n"
    assert "TF_SEGOPS_ISA: instruction set 'mmx'" in run_python(code, TF_SEGOPS_ISA="mmx").stderr
