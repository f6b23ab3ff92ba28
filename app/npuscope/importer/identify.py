"""Identifies the files of an upload and groups them into sources that decode apart from one another."""

from collections.abc import Iterable
from dataclasses import replace

from npuscope.decoders.formats import FORMATS
from npuscope.decoders.ge.stages import final_stages
from npuscope.importer.grouping import group_runs
from npuscope.importer.unclaimed import WRITE_AHEAD_LOG, never_input, why_unclaimed
from npuscope.schema.report import Report
from npuscope.schema.upload import Source, UploadedFile

_IDENTIFIERS = list(dict.fromkeys(format.identify for format in FORMATS))


def find_sources(files: Iterable[UploadedFile], report: Report) -> list[Source]:
    """One source per profiled process and per graph file. Every other file is listed in the report, with a reason."""
    graphs: list[UploadedFile] = []
    run_files: list[UploadedFile] = []
    for file in files:
        if kind := _identify(file, report):
            (graphs if kind.startswith("graph_") else run_files).append(replace(file, kind=kind))
    graph_sources = [Source("graph", file.name, (file,)) for file in final_stages(graphs, report)]
    return group_runs(run_files, report) + graph_sources


def _identify(file: UploadedFile, report: Report) -> str | None:
    if verdict := never_input(file):
        report.skip(file.path, *verdict)
        return None
    head = file.head()
    for identify in _IDENTIFIERS:
        if kind := identify(file, head):
            return kind
    kind, reason = why_unclaimed(file, head)
    report.skip(file.path, kind, reason)
    report.note("write-ahead-log", kind == WRITE_AHEAD_LOG)
    return None
