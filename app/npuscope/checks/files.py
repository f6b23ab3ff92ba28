"""Checks graph files and folders on this machine, with no server. Nothing here may import a heavy library."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from npuscope.checks.verify import verify
from npuscope.decoders.ge.bounds import check_size
from npuscope.decoders.ge.identify import DUMP, ONNX_DUMP, identify, is_wide_text
from npuscope.decoders.ge.read import read_models
from npuscope.decoders.ge.stages import final_stages
from npuscope.errors import BadInput
from npuscope.limits import Limits
from npuscope.memory_plan.results import CheckResult, Finding
from npuscope.runtime.garbage import collector_paused
from npuscope.schema.report import FileEntry, Report
from npuscope.schema.text import to_text
from npuscope.schema.upload import UploadedFile
from npuscope.storage.upload_files import walk_files

CLEAN, FINDINGS, UNCHECKED = 0, 1, 2

_GRAPH_NAMES = ("*.om", "*.om2", "*.omc", "*.exeom", "*.air", "ge_proto_*.txt")
"""A file named like this is never skipped, so a damaged one fails the command."""

_ARCHIVE = re.compile(
    rb"PK\x03\x04|\x1f\x8b|BZh[1-9]|\xfd7zXZ|Rar!\x1a|7z\xbc\xaf|\x28\xb5\x2f\xfd|.{257}ustar", re.DOTALL
)
_ZIP_DOCUMENTS = (".npz", ".pt", ".pth", ".whl", ".xlsx", ".docx", ".pptx")
_MACOS_METADATA = b"\x00\x05\x16\x07"


class _GraphKeys(msgspec.Struct):
    nodes: msgspec.Raw = msgspec.Raw()
    graph: msgspec.Raw = msgspec.Raw()


@dataclass
class CheckedFile:
    path: str
    error: str | None = None
    """Why it could not be read."""
    graphs: list[str] = field(default_factory=list)
    """The names of its graphs. The `graph` of a check or finding is a position here."""
    unreached_graphs: list[str] = field(default_factory=list)
    checks: list[CheckResult] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


@dataclass
class CheckRun:
    files: list[CheckedFile]
    skipped: list[FileEntry]

    @property
    def unread(self) -> list[CheckedFile]:
        return [file for file in self.files if file.error]

    def count(self, severity: str) -> int:
        return sum(finding.severity == severity for file in self.files for finding in file.findings)

    def exit_code(self, allow_warnings: bool = False) -> int:
        if self.unread:
            return UNCHECKED
        results = [result for file in self.files for result in file.checks]
        # A finding that was only counted may be an error.
        if self.count("error") or any(r.omitted or (r.finding_count and not allow_warnings) for r in results):
            return FINDINGS
        return UNCHECKED if any(result.obstructed for result in results) else CLEAN


def check_paths(paths: Sequence[Path], limits: Limits) -> CheckRun:
    report = Report()
    files = [checked for path in dict.fromkeys(paths) for checked in _check_path(path, limits, report)]
    return CheckRun(files, list(report.files.values()))


def _check_path(path: Path, limits: Limits, report: Report) -> Iterator[CheckedFile]:
    try:
        files, unread = _graph_files(path, limits, report) if path.is_dir() else ([_file_at(path)], [])
    except (BadInput, OSError) as error:
        yield _unread(str(path), error)
        return
    yield from unread
    if not (files or unread):
        remedy = "Give an .om, .om2 or .air file, a ge_proto dump or a JSON graph."
        yield CheckedFile(str(path), f"The folder holds no compiled graph. {remedy}")
    for file in files:
        try:
            yield _check_file(file, limits)
        except (BadInput, OSError) as error:
            yield _unread(file.path, error)


def _file_at(path: Path) -> UploadedFile:
    if path.is_symlink() and not path.exists():
        raise BadInput("It is a link to something that does not exist. Repair the link, or remove it.")
    return UploadedFile(str(path), path, path.stat().st_size)


def _unread(path: str, error: BadInput | OSError) -> CheckedFile:
    if isinstance(error, BadInput):
        return CheckedFile(path, str(error))
    return CheckedFile(path, f"It cannot be opened: {error.strerror}. Check the path and its permissions.")


def _graph_files(folder: Path, limits: Limits, report: Report) -> tuple[list[UploadedFile], list[CheckedFile]]:
    """The files to check, and those that may hold a graph but cannot be read. Only what is surely none is skipped."""
    graphs, unread = [], []
    for path in sorted(walk_files(folder)):
        try:
            file = _file_at(path)
            if kind := _graph_kind(file, limits):
                graphs.append(replace(file, kind=kind))
            else:
                report.skip(file.path, file.kind, "It is not a compiled graph.")
        except (BadInput, OSError) as error:
            unread.append(_unread(str(path), error))
    final = final_stages(graphs, report)
    # The stage that is checked may not be the last one, if another is damaged. Reading that one gives the reason.
    damaged = [file for file in graphs if file.path in report.files and not _is_whole_stage(file)]
    for file in damaged:
        del report.files[file.path]
    return final + damaged, unread


def _graph_kind(file: UploadedFile, limits: Limits) -> str | None:
    """None if the file is no graph. Raises `BadInput` if it may hold one that cannot be read."""
    name = file.name.lower()
    head = file.head() if file.location.is_file() else b""  # Reading a pipe would wait for ever.
    if head.startswith(_MACOS_METADATA):
        return None
    if kind := identify(file, head):
        return kind
    if not name.endswith(_ZIP_DOCUMENTS):
        _refuse_archive(head)
    if is_wide_text(head) or any(fnmatchcase(name, pattern) for pattern in _GRAPH_NAMES):
        return file.kind
    if name.endswith(".json"):
        _refuse_unreadable_json(file, head, limits)
    return None


def _refuse_archive(head: bytes) -> None:
    if _ARCHIVE.match(head):
        raise BadInput("It is an archive, which may hold a model. Unpack it, or name only the graph files.")


def _refuse_unreadable_json(file: UploadedFile, head: bytes, limits: Limits) -> None:
    """A file is identified by its start, so a graph may have been cut before its nodes, or have them further on."""
    if b'"traceEvents"' in head or to_text(head).lstrip().startswith("["):
        return
    check_size("This JSON may be a graph. It", file.size, limits.graph_text_bytes, "graph_text_bytes")
    try:
        keys = msgspec.json.decode(to_text(file.location.read_bytes() if head else head), type=_GraphKeys)
    except msgspec.ValidationError:
        return
    except (msgspec.DecodeError, RecursionError) as error:
        remedy = "Export it again, or name only the graph files."
        raise BadInput(f"It may be a graph, but is not valid UTF-8 JSON: {error}. {remedy}") from None
    if any(bytes(found).startswith(b"[") for found in (keys.nodes, keys.graph)):
        raise BadInput("Its `nodes` or `graph` key is too far into the file to identify it. Put that key first.")


def _is_whole_stage(file: UploadedFile) -> bool:
    """Judged by its two ends, as a folder of dumps is too large to read in full. ONNX dumps are never read."""
    if file.kind != DUMP:
        return file.kind == ONNX_DUMP
    with file.location.open("rb") as stream:
        stream.seek(max(file.size - 4096, 0))
        last_line = stream.read().rstrip().rpartition(b"\n")[2]
    return last_line.endswith(b"}") and not last_line.startswith(b" ")


@collector_paused()
def _check_file(file: UploadedFile, limits: Limits) -> CheckedFile:
    if file.size and not identify(file, file.head()):
        _refuse_archive(file.head())
    checked = CheckedFile(file.path)
    models = read_models(file, limits)
    if not all(model.has_graph for model in models):
        checked.error = "The package does not include its graph. Check the .om file or the ge_proto dump of this model."
    for model in models:
        verdict, first = verify(model, models, file.path), len(checked.graphs)
        checked.graphs += [graph.name for graph in model.graphs()]
        checked.unreached_graphs += model.unreached_graphs
        checked.checks += [replace(result, graph=first + result.graph) for result in verdict.checks]
        checked.findings += [replace(finding, graph=first + finding.graph) for finding in verdict.findings]
    return checked
