"""Finds the header of an exported CSV file, wherever a spreadsheet left it and however it is spelled."""

import csv
import re
import unicodedata
from itertools import islice
from typing import NamedTuple

from npuscope.schema.text import to_text
from npuscope.schema.upload import UploadedFile

KERNEL_DETAILS, OP_SUMMARY, TASK_TIME = "kernel_details", "op_summary", "task_time"
OPERATOR_MEMORY, MEMORY_RECORD, STATIC_PLAN = "operator_memory", "memory_record", "static_op_mem"
MODULE_MEMORY, DEVICE_MEMORY, ITERATIONS = "npu_module_mem", "npu_mem", "step_trace"
STEP_TIMES = "step_trace_time"

_TITLE_LINES = 50
_DELIMITERS = ",;\t|"
_COULD_BE_HEADER = re.compile(r"[^{\[]*?(name|component|event|iteration|computing)", re.IGNORECASE)
"""Spares parsing JSON, which can be one line of thousands of commas."""
_UNIT = re.compile(r"\(([^()]*)\)$")

# The first kind whose columns are all present wins.
_SIGNATURES = (
    (OP_SUMMARY, {"opname", "taskstarttime", "taskduration"}),
    (OP_SUMMARY, {"opname", "starttime", "duration", "optype"}),
    (OP_SUMMARY, {"opname", "starttime", "taskduration"}),
    (KERNEL_DETAILS, {"name", "starttime", "duration", "acceleratorcore"}),
    (KERNEL_DETAILS, {"name", "starttime", "duration", "type"}),
    (TASK_TIME, {"kernelname", "kerneltype", "taskstart", "tasktime"}),
    (OPERATOR_MEMORY, {"name", "size", "allocationtime"}),
    (MEMORY_RECORD, {"component", "timestamp", "totalallocated", "totalreserved"}),
    (MODULE_MEMORY, {"component", "timestamp", "totalreserved"}),
    (DEVICE_MEMORY, {"event", "timestamp", "hbm", "ddr"}),
    (STATIC_PLAN, {"opname", "graphid", "nodeindexstart", "nodeindexend", "size"}),
    (ITERATIONS, {"iterationid", "iterationend", "iterationtime"}),
    (STEP_TIMES, {"step", "computing", "communication", "free"}),
)


class Column(NamedTuple):
    title: str
    key: str
    """The title's letters and digits in lower case, without its unit: `Start Time(us)` is `starttime`."""
    unit: str


class Header(NamedTuple):
    kind: str
    columns: list[Column]
    delimiter: str
    body_offset: int


def identify(file: UploadedFile, head: bytes) -> str | None:
    return header.kind if (header := find_header(head)) else None


def find_header(head: bytes) -> Header | None:
    offset = 0
    for raw in islice(head.splitlines(keepends=True), _TITLE_LINES):
        offset += len(raw)
        line = to_text(raw).strip("\r\n")
        if "\0" in line:
            return None
        if not _COULD_BE_HEADER.match(line):
            continue
        for delimiter in _DELIMITERS:
            columns = [_column(title) for title in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
            keys = {column.key for column in columns}
            if kind := next((kind for kind, required in _SIGNATURES if required <= keys), None):
                return Header(kind, columns, delimiter, offset)
    return None


def _column(title: str) -> Column:
    title = unicodedata.normalize("NFKC", title).strip()
    unit = _UNIT.search(title)
    key = re.sub(r"[\W_]", "", _UNIT.sub("", title).lower())
    return Column(title, key, unit[1].strip().lower().replace("\N{GREEK SMALL LETTER MU}", "u") if unit else "")
