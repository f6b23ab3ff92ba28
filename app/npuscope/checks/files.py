"""Checks graph files and folders on this machine, with no server. Nothing here may import a heavy library."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from npuscope.checks.verify import verify
from npuscope.decoders.ge.identify import ONNX_DUMP, identify
from npuscope.decoders.ge.read import read_models
from npuscope.decoders.ge.stages import final_stages
from npuscope.errors import BadInput
from npuscope.limits import Limits
from npuscope.memory_plan.results import CheckResult, Finding
from npuscope.runtime.garbage import collector_paused
from npuscope.schema.report import FileEntry, Report
from npuscope.schema.upload import UploadedFile
from npuscope.storage.upload_files import list_files

CLEAN, FINDINGS, UNCHECKED = 0, 1, 2

_GRAPH_NAMES = ("*.om", "*.om2", "*.air", "ge_proto_*.txt")
"""A file named like this is never skipped, so a damaged one fails the command."""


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

    def count(self, severity: str) -> int:
        return sum(finding.severity == severity for file in self.files for finding in file.findings)

    def exit_code(self, allow_warnings: bool = False) -> int:
        if any(file.error for file in self.files):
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
        files = _graph_files(path, report) if path.is_dir() else [UploadedFile(str(path), path, path.stat().st_size)]
    except (BadInput, OSError) as error:
        yield _unread(str(path), error)
        return
    if not files:
        remedy = "Give an .om, .om2 or .air file, a ge_proto dump or a JSON graph, and unpack archives first."
        yield CheckedFile(str(path), f"The folder holds no compiled graph. {remedy}")
    for file in files:
        try:
            yield _check_file(file, limits)
        except (BadInput, OSError) as error:
            yield _unread(file.path, error)


def _unread(path: str, error: BadInput | OSError) -> CheckedFile:
    if isinstance(error, BadInput):
        return CheckedFile(path, str(error))
    return CheckedFile(path, f"It cannot be opened: {error.strerror}. Check the path and its permissions.")


def _graph_files(folder: Path, report: Report) -> list[UploadedFile]:
    graphs = []
    for file in list_files(folder):
        file = replace(file, path=str(file.location))
        try:
            kind = identify(file, file.head())
        except OSError:
            graphs.append(file)  # It may be a graph, so reading it must fail the command.
            continue
        if (kind and kind != ONNX_DUMP) or any(fnmatchcase(file.name.lower(), name) for name in _GRAPH_NAMES):
            graphs.append(replace(file, kind=kind or file.kind))
        else:
            report.skip(file.path, kind or file.kind, "It is not a compiled graph.")
    return final_stages(graphs, report)


@collector_paused()
def _check_file(file: UploadedFile, limits: Limits) -> CheckedFile:
    checked = CheckedFile(file.path)
    models = read_models(file, limits)
    for model in models:
        verdict, first = verify(model, models), len(checked.graphs)
        checked.graphs += [graph.name for graph in model.graphs()]
        checked.unreached_graphs += model.unreached_graphs
        checked.checks += [replace(result, graph=first + result.graph) for result in verdict.checks]
        checked.findings += [replace(finding, graph=first + finding.graph) for finding in verdict.findings]
    return checked
