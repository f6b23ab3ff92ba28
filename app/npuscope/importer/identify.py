"""Identifies the files of an upload, and groups them into sources that decode apart from one another."""

from collections.abc import Iterable
from dataclasses import replace

from npuscope.decoders.formats import FORMATS
from npuscope.decoders.ge.stages import final_stages
from npuscope.decoders.snapshot.identify import KIND as SNAPSHOT
from npuscope.decoders.summaries.identify import kind_by_name
from npuscope.importer.cut_copies import without_cut_copies
from npuscope.importer.grouping import clear_doubts, group_runs, report_summaries_without_a_run
from npuscope.importer.summary_sources import set_summaries_apart, with_summaries
from npuscope.importer.unread import (
    EMPTY_VERDICT,
    SUMMARY,
    SUMMARY_VERDICT,
    WRITE_AHEAD_LOG,
    is_doubtful,
    never_input,
    why_unclaimed,
)
from npuscope.schema.report import Report
from npuscope.schema.upload import Source, UploadedFile


def find_sources(files: Iterable[UploadedFile], report: Report) -> list[Source]:
    """One source per profiled process, snapshot and graph file. The report lists every other file, with a reason."""
    graphs: list[UploadedFile] = []
    run_files: list[UploadedFile] = []
    summaries: list[UploadedFile] = []
    doubtful: list[UploadedFile] = []
    for file in files:
        head = file.head()
        verdict = never_input(file, head)
        if verdict and verdict.kind == EMPTY_VERDICT.kind and (kind := kind_by_name(file)):
            # Whether an empty summary is a loss depends on the files beside it, which its reader sees.
            run_files.append(replace(file, kind=kind))
            continue
        identifiers = () if verdict else dict.fromkeys(format.identify for format in FORMATS)
        if kind := next(filter(None, (identify(file, head) for identify in identifiers)), None):
            (graphs if kind.startswith("graph_") else run_files).append(replace(file, kind=kind))
            continue
        verdict = verdict or why_unclaimed(file, head)
        report.skip(file.path, *verdict)
        doubtful += [file] if verdict.is_loss and is_doubtful(file, verdict) else []
        report.note("write-ahead-log", verdict.kind == WRITE_AHEAD_LOG, file=file.path)
        summaries += [file] if verdict.kind == SUMMARY else []
    snapshots = [Source(file.name, (file,)) for file in run_files if file.kind == SNAPSHOT]
    apart = set_summaries_apart([file for file in run_files if file.kind != SNAPSHOT])
    runs, unplaced = with_summaries(without_cut_copies(group_runs(apart.run_files, report), report), apart.beside_runs)
    runs += apart.sources
    for file in unplaced:
        report.skip(file.path, *(SUMMARY_VERDICT if file.size else EMPTY_VERDICT))
    clear_doubts(doubtful, runs, report)
    report_summaries_without_a_run(summaries + unplaced, runs, report)
    return runs + snapshots + [Source(file.name, (file,)) for file in final_stages(graphs, report)]
