"""Recognises the summaries that torch_npu, msprof and msprof-analyze write about communication and steps."""

import re
import sqlite3

from npuscope.decoders.csv.header import STEP_TIMES, find_header
from npuscope.decoders.database.sqlite import MAGIC, stored_tables
from npuscope.schema.upload import UploadedFile

TIMES, MATRIX, DATABASE = "communication_summary", "communication_matrix", "analysis_database"
OF_A_RANK = (TIMES, MATRIX, STEP_TIMES, DATABASE)
CLUSTER = "cluster_"
GROUPS = CLUSTER + "groups"
OF_A_CLUSTER = (GROUPS, *(CLUSTER + kind for kind in OF_A_RANK))

_FIRST_KEY = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"([^"]*)')
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:[\[{]|null)")
_RANK_PREFIX = re.compile(r"^rank[_-]?\d+[_-]")
_RANK_NAMES = {
    "communication.json": TIMES,
    "communication_matrix.json": MATRIX,
    "step_trace_time.csv": STEP_TIMES,
    "analysis.db": DATABASE,
}
_NAMES = {
    **_RANK_NAMES,
    **{CLUSTER + name: CLUSTER + kind for name, kind in _RANK_NAMES.items()},
    "communication_group.json": GROUPS,
}
_TABLE_NAME = re.compile(rb"CommAnalyzer|StepTraceTime|ClusterCommunication")
_STEP_TITLE = re.compile(rb"(?i)computing")
_EVENT_TABLES = {"TASK", "CANN_API", "PYTORCH_API", "COMMUNICATION_OP"}
_CLUSTER_TABLES = {"CLUSTERCOMMUNICATIONTIME", "CLUSTERCOMMUNICATIONMATRIX", "CLUSTERSTEPTRACETIME"}
_RANK_TABLES = {"COMMANALYZERTIME", "COMMANALYZERMATRIX", "STEPTRACETIME"}


def identify(file: UploadedFile, head: bytes) -> str | None:
    if head.startswith(MAGIC):
        return _database_kind(file) if _TABLE_NAME.search(head) or file.name.startswith(CLUSTER) else None
    if (key := first_key(head)) is not None:
        if b'"traceEvents"' in head:
            return None
        prefix = CLUSTER * (key.startswith(b"(") or key == b"p2p")
        if b'"Communication Time Info"' in head:
            return prefix + TIMES
        if b'"Transport Type"' in head and b'"Transit Size(MB)"' in head:
            return prefix + MATRIX
        return GROUPS if b'"comm_group_parallel_info"' in head or kind_by_name(file) == GROUPS else None
    if (named := kind_by_name(file)) and file.name.lower().endswith(".json"):
        # Its start is damaged. Its reader will say so, where passing over it would lose a rank in silence.
        return named if named == GROUPS or b'"Transit' in head or not _JSON_START.match(head) else None
    if _STEP_TITLE.search(head, 0, 4096) and (header := find_header(head)) and header.kind == STEP_TIMES:
        return CLUSTER * any(column.key == "index" for column in header.columns) + STEP_TIMES
    return None


def kind_by_name(file: UploadedFile) -> str | None:
    """For a file whose content cannot tell."""
    return _NAMES.get(_RANK_PREFIX.sub("", file.name.lower()))


def first_key(head: bytes) -> bytes | None:
    return match[1] if (match := _FIRST_KEY.match(head)) else None


def _database_kind(file: UploadedFile) -> str | None:
    try:
        names = stored_tables(file.location).keys()
    except sqlite3.Error:
        return None
    if names & _EVENT_TABLES:
        return None
    return CLUSTER + DATABASE if names & _CLUSTER_TABLES else DATABASE if names & _RANK_TABLES else None
