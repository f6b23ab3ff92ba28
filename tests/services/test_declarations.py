import subprocess
import sys

import pyarrow as pa
import pytest
from pydantic import BaseModel

from npuscope.schema.tables import INT, TEXT, optional, required
from npuscope.services.declarations import row_of
from npuscope.services.paging import condition


def test_a_row_type_takes_types_and_descriptions_from_its_table():
    table = pa.schema([required("size", INT, "Bytes."), optional("shape", TEXT, "Dims."), optional("unit", TEXT)])

    @row_of(table.append(required("internal", INT)), table.names)
    class Buffer(BaseModel):
        shape: list[int] | None
        extra: bool

    assert [(name, field.annotation, field.description) for name, field in Buffer.model_fields.items()] == [
        ("id", int, None),
        ("size", int, "Bytes."),
        ("shape", list[int] | None, "Dims."),
        ("unit", str | None, None),
        ("extra", bool, None),
    ]
    assert all(field.is_required() for field in Buffer.model_fields.values())


@pytest.mark.parametrize(
    ("name", "value", "kept"),
    [
        ("name", "AD", [0]),
        ("name", "", [0, 1, 2]),
        ("rank", 0, [0]),
        ("min_rank", 1, [2]),
        ("max_rank", 1, [0, 2]),
        ("max_rank", 2**40, [0, 2]),
        ("start_ns", 5, [1, 2]),
        ("end_ns", 5, [0]),
    ],
)
def test_the_rules_of_a_filter(name, value, kept):
    ranks = pa.array([0, None, 1], pa.int32())
    table = pa.table({"name": ["Add", "Mul", None], "rank": ranks, "start_ns": [0, 5, 9], "duration_ns": [5, 0, 1]})
    assert condition(table, name, value).nonzero()[0].tolist() == kept


def test_the_services_load_no_web_framework():
    script = (
        "import sys, npuscope.services.declarations as declarations;"
        "declarations.declared_questions();"
        "print({'fastapi', 'starlette'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
