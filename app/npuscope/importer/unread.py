"""Why a file is not read, and whether it could have held events."""

import re
import sqlite3
from collections.abc import Callable, Mapping
from typing import NamedTuple

from npuscope.decoders.database.sqlite import MAGIC, stored_tables
from npuscope.decoders.file_names import parse_name
from npuscope.schema.upload import BROKEN_LINK, UploadedFile

FORMATS_READ = (
    "npuscope reads raw msprof captures (PROF_*), torch_npu and MindSpore profiler folders, their databases, traces "
    "and CSV files, allocator snapshots, and compiled graphs (.om, .om2, .air, ge_proto dumps, JSON), loose or in zip "
    "and tar archives."
)
_BROKEN_LINK = BROKEN_LINK.read_bytes()
SUMMARY, WRITE_AHEAD_LOG = "summary", "write_ahead_log"


class Verdict(NamedTuple):
    kind: str
    reason: str
    is_loss: bool = False


def _by_name(rules: Mapping[str, Verdict]) -> Callable[[UploadedFile], Verdict | None]:
    patterns = {re.compile(f"(?i)(?:^|/)(?:{name})$"): verdict for name, verdict in rules.items()}
    return lambda file: next((verdict for pattern, verdict in patterns.items() if pattern.search(file.path)), None)


SUMMARY_VERDICT = Verdict(
    SUMMARY, "This is a summary of the events. npuscope computes such figures from the events themselves."
)
EMPTY_VERDICT = Verdict("empty", "The file is empty.")
_MSPROF_OP = Verdict(
    "msprof_op",
    "This is output of `msprof op`, which profiles inside one kernel and is not read. Open it in MindStudio Insight, "
    "or capture the program with plain `msprof`.",
    is_loss=True,
)
_MEMSCOPE = Verdict(
    "memscope",
    "This is a memory dump of msMemScope or msleaks, which is not read. Open it in MindStudio Insight, or capture with "
    "profile_memory=True.",
    is_loss=True,
)
_EXECUTION_TRACE = Verdict(
    "execution_trace",
    "This is a PyTorch execution trace: a graph of operators with no times. Upload the profiler's trace instead.",
)
_NEVER_INPUT = {
    r"__MACOSX/.*|\._[^/]*|\.DS_Store": Verdict("litter", "macOS added this file. It holds no profile data."),
    r"Thumbs\.db|desktop\.ini|~\$[^/]*": Verdict("litter", "Windows added this file. It holds no profile data."),
    r"(host|device_\d+)/sqlite/[^/]*|mindstudio_profiler_log/[^/]*|[^/]*\.complete": Verdict(
        "intermediate", "An earlier export left this working file behind. It holds no events of its own."
    ),
    r"mindstudio_insight_data\.db": Verdict(
        "intermediate", "This is MindStudio Insight's cache. npuscope reads the files that it was made from."
    ),
    r"OPPROF_[^/]*/(.*/)?dump/[^/]*": _MSPROF_OP,
}
_KNOWN_NAMES = {
    r"(op_statistic|api_statistic|communication_statistic|hccl_statistic|step_trace_time|operator_details|cluster_\w+)"
    r"[^/]*\.(csv|json|db)|(analysis|communication_analyzer)\.db|communication(_matrix|_group)?\.json": SUMMARY_VERDICT,
    r"[^/]*-wal": Verdict(WRITE_AHEAD_LOG, "Changes in a database's write-ahead log are not applied."),
    r"[^/]*\.db-(shm|journal)": Verdict("intermediate", "SQLite's working file holds no profile data."),
    r"mindstudio_profiler_output/README\.txt": Verdict("metadata", "msprof's description of its files holds no data."),
    r"[^/]*\.log": Verdict("log", "A log holds no profile data."),
    r"(l2_cache|msprof_tx|fusion_op|aicpu|data_preprocess|hbm|ddr|llc_\w+|pcie|hccs|nic|roce|soc_pmu)(_[\d_]+)?\.csv": (
        Verdict("unsupported", "This table of the profiler's is not read.")
    ),
    r"OPPROF_.*|visualize_data\.bin|(OpBasicInfo|(Pipe|Arithmetic)Utilization|Memory(L0|UB)|ResourceConflictRatio)"
    r"(_\d+)?\.csv": _MSPROF_OP,
    r"(memscope|leaks)_dump[^/]*\.(db|csv)": _MEMSCOPE,
}
_as_never_input, _as_known_name = _by_name(_NEVER_INPUT), _by_name(_KNOWN_NAMES)
_SETTINGS_NAME = re.compile(r"(?i)(profiler_(info|metadata)|info|sample|incompatible_features|config)[\d_]*\.json")
_DATA_NAME = re.compile(r"(?i).*\.(json|csv|db|trace|zip|tar|tgz|gz|bz2|xz|7z|rar|zst)")
_PACKED_NAME = re.compile(
    r"(?i).*\.(lz4|lzo|lzma|br|z\d\d|(zip|7z|tar|tgz|gz|bz2|xz|zst)[._-]?(part[._-]?)?(\d+|[a-z]{2}))"
)
_GRAPH_OR_TRACE_NAME = re.compile(r"(?i).*\.(om|om2|air|trace\.json)|ge_proto_.*\.txt|.*snapshot.*\.(pkl|pickle)")
_SCHEMA_MEMBER = re.compile(rb'\W{0,64}"schema"\s*:\s*"[\d.]+[^"]*"')
_TELLING_NAME = re.compile(r"(?i)rank|trace|prof|kernel|timeline|op_summary|memory")
_HARMLESS_NAME = re.compile(
    r"(?i)(?!ge_proto_).*\.(log|txt|md|py|sh|ya?ml|png|jpe?g|so[.\d]*|pt|pth|safetensors)|latest|current|last|best"
)


def _is_export_name(file: UploadedFile) -> bool:
    is_vendors = parse_name(file).stem is not None and bool(_DATA_NAME.fullmatch(file.name))
    return is_vendors or bool(_GRAPH_OR_TRACE_NAME.fullmatch(file.name))


def is_doubtful(file: UploadedFile, verdict: Verdict) -> bool:
    """Whether only its extension suggests that a file held events."""
    is_text = verdict.kind in ("empty", "unknown") and file.name.lower().endswith((".json", ".csv"))
    return is_text and not _is_export_name(file) and not _TELLING_NAME.search(file.name)


def could_hold_events(path: str) -> bool:
    """For a file whose content is out of reach, such as a link's target."""
    return not _HARMLESS_NAME.fullmatch(path.rpartition("/")[2])


def never_input(file: UploadedFile, head: bytes) -> Verdict | None:
    """A verdict on a file that no format need look at."""
    if verdict := _as_never_input(file):
        return verdict
    if not head:
        is_data = bool(_DATA_NAME.fullmatch(file.name)) or _is_export_name(file)
        if is_data and not _SETTINGS_NAME.fullmatch(file.name) and not _as_known_name(file):
            return Verdict("empty", "The file is empty. Copy or export it again.", is_loss=True)
        return EMPTY_VERDICT
    if head == _BROKEN_LINK:
        reason = "It is a link to something that does not exist. Mend the link, or upload its target."
        return Verdict("link", reason, could_hold_events(file.path))
    if _SCHEMA_MEMBER.match(head) and b'"nodes"' in head:
        return _EXECUTION_TRACE
    return None


def why_unclaimed(file: UploadedFile, head: bytes) -> Verdict:
    """A verdict on a file that no format recognises."""
    if verdict := _as_known_name(file):
        return verdict
    is_export = _is_export_name(file)
    is_data = is_export or bool(_DATA_NAME.fullmatch(file.name))
    if head.startswith(MAGIC):
        return _why_database_unclaimed(file, is_export)
    if _PACKED_NAME.fullmatch(file.name) or head.startswith(b"\x04\x22\x4d\x18"):
        reason = "It is one piece of a split archive, or packed in a way that is not read. Send one zip or tar.gz."
        return Verdict("archive", reason, is_loss=True)
    if head.startswith(b"version https://git-lfs"):
        reason = "This is a Git LFS pointer, not the file itself. Run `git lfs pull` and upload it again."
        return Verdict("unknown", reason, could_hold_events(file.path))
    if head.startswith((b"\xff\xfe", b"\xfe\xff")) or (is_data and re.match(rb"\0?([ -~]\0){4}", head)):
        return Verdict("unknown", "This text is UTF-16. Save it as UTF-8 and upload it again.", is_data)
    is_garbled = is_data and (
        b"\0" in head or (file.name.lower().endswith(".json") and not re.match(rb"\W*([\[{]|null)", head))
    )
    if is_export or is_garbled:
        reason = (
            "It is named like a profiler's or compiler's file, but its start is damaged or its header lacks the "
            "columns for names, times or sizes. Upload the file as it was written."
        )
        return Verdict("unknown", reason, is_loss=True)
    return Verdict("unknown", "This is not a capture, an exported profile or a graph of a known kind.")


def _why_database_unclaimed(file: UploadedFile, is_export: bool) -> Verdict:
    try:
        names = stored_tables(file.location).keys()
    except sqlite3.Error:
        return Verdict("unknown", "This SQLite database is damaged or cut short. Copy it again.", is_loss=True)
    if names & {"MEMSCOPE_DUMP", "LEAKS_DUMP"}:
        return _MEMSCOPE
    reason = "This SQLite database has none of the tables that msprof, torch_npu or MindSpore export."
    return Verdict("unknown", reason + " Export it again." * is_export, is_export)
