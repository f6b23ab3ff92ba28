"""Finds the header of an exported CSV file, wherever a spreadsheet left it and however it is spelled."""

import csv
import re
import unicodedata
from itertools import islice
from typing import NamedTuple

from npuscope.decoders import kinds

_TITLE_LINES = 50
_DELIMITERS = ",;\t|"
_COULD_BE_HEADER = re.compile(r"[^{\[]*?(name|component|event)", re.IGNORECASE)
"""Spares parsing JSON, which can be one line of thousands of commas."""
_UNIT = re.compile(r"\(([^()]*)\)$")

# The first kind whose columns are all present wins.
_SIGNATURES = (
    (kinds.OP_SUMMARY, {"opname", "taskstarttime", "taskduration"}),
    (kinds.OP_SUMMARY, {"opname", "starttime", "duration", "optype"}),
    (kinds.OP_SUMMARY, {"opname", "starttime", "taskduration"}),
    (kinds.KERNEL_DETAILS, {"name", "starttime", "duration", "acceleratorcore"}),
    (kinds.KERNEL_DETAILS, {"name", "starttime", "duration", "type"}),
    (kinds.TASK_TIME, {"kernelname", "kerneltype", "taskstart", "tasktime"}),
    (kinds.OPERATOR_MEMORY, {"name", "size", "allocationtime"}),
    (kinds.MEMORY_RECORD, {"component", "timestamp", "totalallocated", "totalreserved"}),
    (kinds.MODULE_MEMORY, {"component", "timestamp", "totalreserved"}),
    (kinds.DEVICE_MEMORY, {"event", "timestamp", "hbm", "ddr"}),
    (kinds.STATIC_PLAN, {"opname", "graphid", "nodeindexstart", "nodeindexend", "size"}),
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


def find_header(head: bytes) -> Header | None:
    offset = 0
    for raw in islice(head.splitlines(keepends=True), _TITLE_LINES):
        offset += len(raw)
        line = raw.decode("utf-8-sig", "replace").strip("\r\n")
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
