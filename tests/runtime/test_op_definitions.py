"""Op definitions are stored in SavedModels, so they may only grow.

After adding an op or an attribute: python -m tests.runtime.test_op_definitions
"""

from pathlib import Path

import pytest
from google.protobuf import text_format
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.framework import op_def_registry

from tf_segops._runtime import library

RECORD = Path(__file__).with_name("op_definitions.txt")


def current():
    names = (
        name.replace("_", ">") for name in dir(library.generated) if name.startswith("Segops_")
    )
    return {name: op_def_registry.get(name) for name in names}


def recorded():
    return [text_format.Parse(line, op_def_pb2.OpDef()) for line in RECORD.read_text().splitlines()]


def test_every_op_is_recorded():
    assert sorted(op.name for op in recorded()) == sorted(current())


@pytest.mark.parametrize("old", recorded(), ids=lambda op: op.name)
def test_stored_graphs_still_load(old):
    new = current()[old.name]
    assert (new.input_arg, new.output_arg, new.is_stateful) == (
        old.input_arg,
        old.output_arg,
        old.is_stateful,
    )
    added = {attr.name: attr for attr in new.attr}
    for was in old.attr:
        now = added.pop(was.name)
        assert (now.type, now.default_value, now.minimum) == (
            was.type,
            was.default_value,
            was.minimum,
        )
        if now.HasField("allowed_values"):
            assert was.HasField("allowed_values")
            for field in ("type", "s"):
                assert set(getattr(was.allowed_values.list, field)) <= set(
                    getattr(now.allowed_values.list, field)
                )
    assert all(attr.HasField("default_value") for attr in added.values())


if __name__ == "__main__":
    RECORD.write_text(
        "".join(
            text_format.MessageToString(op, as_one_line=True) + "\n" for op in current().values()
        )
    )
