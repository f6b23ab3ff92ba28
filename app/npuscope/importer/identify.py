"""Identifies the files of an upload, and says of each other file why it is not read."""

import re
import sqlite3
from collections.abc import Iterable
from dataclasses import replace

from npuscope.decoders.database.sqlite import MAGIC, stored_tables
from npuscope.decoders.formats import FORMATS
from npuscope.decoders.ge.stages import final_stages
from npuscope.importer.grouping import group_runs
from npuscope.schema.report import Report
from npuscope.schema.upload import Source, UploadedFile

Verdict = tuple[str, str]
"""A kind and a reason."""

WRITE_AHEAD_LOG = "write_ahead_log"


def _rule(pattern: str, kind: str, reason: str) -> tuple[re.Pattern[str], Verdict]:
    return re.compile(f"(?:^|/)(?:{pattern})$", re.IGNORECASE), (kind, reason)


_NEVER_INPUT = (
    _rule(r"__MACOSX/.*|\._[^/]*|\.DS_Store", "litter", "macOS added this file. It holds no profile data."),
    _rule(r"Thumbs\.db|desktop\.ini|~\$[^/]*", "litter", "Windows added this file. It holds no profile data."),
    _rule(
        r"(host|device_\d+)/sqlite/[^/]*|mindstudio_profiler_log/[^/]*|[^/]*\.complete",
        "intermediate",
        "An earlier export left this working file behind. The capture and its exports hold the same data.",
    ),
    _rule(
        r"mindstudio_insight_data\.db",
        "intermediate",
        "This is MindStudio Insight's cache. Upload the files that it was made from.",
    ),
)

_KNOWN_BUT_UNREAD = (
    _rule(
        r"(op_statistic|api_statistic|communication_statistic|hccl_statistic|step_trace_time|operator_details"
        r"|cluster_\w+)[^/]*\.(csv|json|db)|(analysis|communication_analyzer)\.db|communication(_matrix|_group)?\.json",
        "summary",
        "This is a summary derived from the events, and such figures are computed from the events instead."
        " Upload it with its database, trace or kernel CSV.",
    ),
    _rule(
        r"profiler_metadata\.json",
        "metadata",
        "It holds environment variables and job settings, which are not needed and not served.",
    ),
    _rule(r"[^/]*-wal", WRITE_AHEAD_LOG, "Changes in a database's write-ahead log are not applied."),
    _rule(r"[^/]*\.db-(shm|journal)", "intermediate", "SQLite's working file holds no profile data."),
    _rule(r"mindstudio_profiler_output/README\.txt", "metadata", "msprof's description of its files holds no data."),
    _rule(r"[^/]*\.log", "log", "A log holds no profile data."),
    _rule(
        r"(l2_cache|step_trace|msprof_tx|fusion_op|aicpu|data_preprocess|hbm|ddr|llc_\w+|pcie|hccs|nic|roce|soc_pmu)"
        r"(_[\d_]+)?\.csv",
        "unsupported",
        "This table of the profiler's is not read.",
    ),
)

_EXPECTED_CONTENT = re.compile(
    r"(kernel_details|op_summary|task_time|operator_memory|memory_record|npu_module_mem|static_op_mem).*\.csv"
    r"|(ascend_\w+_profiler|msprof).*\.db|(trace_view|msprof).*\.json",
    re.IGNORECASE,
)


def _never_input(file: UploadedFile) -> Verdict | None:
    """A verdict that needs no look at the content."""
    verdict = next((verdict for pattern, verdict in _NEVER_INPUT if pattern.search(file.path)), None)
    return verdict or (None if file.size else ("empty", "The file is empty."))


def _why_unclaimed(file: UploadedFile, head: bytes) -> Verdict:
    if verdict := next((verdict for pattern, verdict in _KNOWN_BUT_UNREAD if pattern.search(file.path)), None):
        return verdict
    if head.startswith(MAGIC):
        try:
            stored_tables(file.location)
        except sqlite3.Error:
            return "unknown", "This SQLite database is damaged or cut short. Copy it again."
        return "unknown", "This SQLite database has none of the tables that msprof, torch_npu or MindSpore export."
    if head.startswith(b"version https://git-lfs"):
        return "unknown", "This is a Git LFS pointer, not the file itself. Run `git lfs pull` and upload it again."
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "unknown", "This text is UTF-16. Save it as UTF-8 and upload it again."
    if _EXPECTED_CONTENT.fullmatch(file.name):
        return "unknown", (
            "It is named like a profiler export, but its start is damaged or its header lacks the columns for names,"
            " times or sizes. Upload the file as the profiler wrote it."
        )
    return "unknown", "This is not a capture, an exported profile or a graph of a known kind."


def find_sources(files: Iterable[UploadedFile], report: Report) -> list[Source]:
    """One source per profiled process and per graph file. Every other file is listed in the report, with a reason."""
    graphs: list[UploadedFile] = []
    run_files: list[UploadedFile] = []
    for file in files:
        if kind := _identify(file, report):
            (graphs if kind.startswith("graph_") else run_files).append(replace(file, kind=kind))
    graph_sources = [Source(file.name, (file,)) for file in final_stages(graphs, report)]
    return group_runs(run_files, report) + graph_sources


def _identify(file: UploadedFile, report: Report) -> str | None:
    if verdict := _never_input(file):
        report.skip(file.path, *verdict)
        return None
    head = file.head()
    for identify in dict.fromkeys(format.identify for format in FORMATS):
        if kind := identify(file, head):
            return kind
    kind, reason = _why_unclaimed(file, head)
    report.skip(file.path, kind, reason)
    report.note("write-ahead-log", kind == WRITE_AHEAD_LOG)
    return None
