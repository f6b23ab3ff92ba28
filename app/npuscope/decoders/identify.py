"""Recognises the vendor's SQLite and CSV exports by their columns."""

import re
import sqlite3

from npuscope.decoders import kinds
from npuscope.decoders.csv.header import find_header
from npuscope.decoders.database.sqlite import MAGIC, stored_tables
from npuscope.schema.upload import UploadedFile

_FRAMEWORK_TABLES = {
    "PYTORCH_API": {"startns", "endns", "name"},
    "OP_MEMORY": {"size", "allocationtime"},
    "MEMORY_RECORD": {"timestamp", "totalallocated"},
}
_MSPROF_TABLES = {
    "TASK": {"startns", "endns"},
    "CANN_API": {"startns", "endns", "name"},
    "COMMUNICATION_OP": {"startns", "endns", "opname"},
    "MSTX_EVENTS": {"startns", "message"},
    "NPU_OP_MEM": {"addr", "size"},
    "NPU_MEM": {"hbm", "timestampns"},
    "NPU_MODULE_MEM": {"moduleid", "totalreserved"},
    "SESSION_TIME_INFO": {"starttimens"},
}
_FRAMEWORK_NAME = re.compile(r"ascend_(pytorch|mindspore)_profiler.*\.db", re.IGNORECASE)
_MSPROF_NAME = re.compile(r"msprof(_\d+)?\.db", re.IGNORECASE)
_INFO_NAME = re.compile(r"profiler_info(_\d+)?\.json", re.IGNORECASE)


def identify(file: UploadedFile, head: bytes) -> str | None:
    if head.startswith(MAGIC):
        return _database_kind(file)
    if _INFO_NAME.fullmatch(file.name) or (b'"common_config"' in head[:1024] and b'"experimental_config"' in head):
        return kinds.PROFILER_INFO
    header = find_header(head)
    return header.kind if header else None


def _database_kind(file: UploadedFile) -> str | None:
    named_by_framework = _FRAMEWORK_NAME.fullmatch(file.name)
    try:
        tables = stored_tables(file.location)
    except sqlite3.Error:
        # Claimed by its name alone, so that the reader can say what is wrong with it.
        return (
            kinds.FRAMEWORK_DATABASE
            if named_by_framework
            else kinds.DATABASE
            if _MSPROF_NAME.match(file.name)
            else None
        )

    def holds(signatures: dict[str, set[str]]) -> bool:
        return any(name in tables and columns <= tables[name].columns.keys() for name, columns in signatures.items())

    if holds(_FRAMEWORK_TABLES):
        return kinds.FRAMEWORK_DATABASE
    if holds(_MSPROF_TABLES):
        return kinds.FRAMEWORK_DATABASE if named_by_framework else kinds.DATABASE
    return None
