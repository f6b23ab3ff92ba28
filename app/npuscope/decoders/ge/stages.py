"""Picks the last compiler stage of each graph from a folder of dumps."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import PurePosixPath
from typing import NamedTuple

from npuscope.decoders.ge.identify import ONNX_DUMP
from npuscope.schema.report import Report
from npuscope.schema.upload import UploadedFile

_DUMP_NAME = re.compile(r"ge_proto_(\d{1,12})_(?:graph_(\d+)_)?(.*)\.txt", re.IGNORECASE)
_FIRST_STAGE, _PLANNED_STAGE = "prerunbegin", "build"


class _Dump(NamedTuple):
    graph: tuple[str, str]
    """The folder and the graph id in the file's name."""
    number: int
    stage: str
    file: UploadedFile


def final_stages(files: Sequence[UploadedFile], report: Report) -> list[UploadedFile]:
    """The files without the dumps of earlier stages, which are reported as unused. Other files pass through."""
    dumps = [
        _Dump((str(PurePosixPath(file.path).parent), found[2] or ""), int(found[1]), found[3].lower(), file)
        for file in files
        if (found := _DUMP_NAME.fullmatch(file.name))
    ]
    dropped = set()
    folders = {dump.graph[0] for dump in dumps}
    for file in files:
        if file.kind == ONNX_DUMP and str(PurePosixPath(file.path).parent) in folders:
            dropped.add(file.path)
            report.skip(file.path, file.kind, "ge_onnx dumps are unsupported. The ge_proto dumps are read instead.")
    for _, group in groupby(sorted(dumps, key=lambda dump: dump[:3]), key=lambda dump: dump.graph):
        for stages in _compilations(list(group)):
            # Stages dumped after Build describe the run-time graph or a subgraph, and not the memory plan.
            final = next((dump for dump in stages if dump.stage == _PLANNED_STAGE), stages[-1])
            for dump in stages:
                if dump is not final:
                    dropped.add(dump.file.path)
                    reason = f"Another compiler stage of this graph, {final.file.name}, is checked instead."
                    report.skip(dump.file.path, dump.file.kind, reason)
    return [file for file in files if file.path not in dropped]


def _compilations(dumps: list[_Dump]) -> list[list[_Dump]]:
    """One id may be compiled several times, and older names hold no id. Each compilation has at most one Build."""
    found: list[list[_Dump]] = [[]]
    seen: set[str] = set()
    for dump in dumps:
        if dump.stage in (_FIRST_STAGE, _PLANNED_STAGE) and seen & {dump.stage, _PLANNED_STAGE}:
            found.append([])
            seen.clear()
        found[-1].append(dump)
        seen.add(dump.stage)
    return found
