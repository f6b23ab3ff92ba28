"""From uploaded files to stored tables, in three stages: plan, decode each source, finish.

The stages pass data only through their results and through files, so each can run in a process of its own. `ingest`
runs them on one machine, and a cluster runs each as a job. Only those processes load `stages.py` and the decoders.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

from npuscope.limits import Limits
from npuscope.runtime.resources import usable_cores
from npuscope.schema.report import Report
from npuscope.schema.upload import Source, UploadedFile

Progress = Callable[[float], None]
StageName = Literal["plan_stage", "stream_stage", "decode_stage", "finish_stage"]
Summary = dict[str, Any]
Runner = Callable[[Callable[[Progress], Any], Progress], Any]
"""Runs a stage, passes its progress on, and returns its result."""

TABLES = "tables"  # the finished tables' folder, inside the scratch folder
PLANNED, DECODED = 0.05, 0.85  # progress after those stages


class Plan(NamedTuple):
    sources: list[Source]
    report: Report

    def shares(self) -> list[float]:
        """Each source's fraction of the upload's bytes."""
        sizes = [sum(file.size for file in source.files) + 1 for source in self.sources]
        total = sum(sizes)
        return [size / total for size in sizes]


def ingest(files: list[UploadedFile], scratch: Path, limits: Limits, run: Runner, progress: Progress) -> Summary:
    """Writes the tables to `scratch / TABLES`. The sources are dealt into one batch of similar size for each core."""
    plan: Plan | Summary = run(stage("plan_stage", files, scratch, limits), progress)
    if not isinstance(plan, Plan):
        return plan
    shares, folders = plan.shares(), [scratch / f"part-{number}" for number in range(len(plan.sources))]
    count = min(usable_cores(), len(shares))
    batches: list[dict[Path, Source]] = [{} for _ in range(count)]
    loads, done = [0.0] * count, [0.0] * count
    for number in sorted(range(len(shares)), key=shares.__getitem__, reverse=True):
        lightest = loads.index(min(loads))
        batches[lightest][folders[number]] = plan.sources[number]
        loads[lightest] += shares[number]

    def decode_batch(batch: int) -> None:
        def report_progress(fraction: float) -> None:
            done[batch] = fraction * loads[batch]
            progress(overall_progress(sum(done)))

        run(stage("decode_stage", batches[batch], loads[batch], limits), report_progress)

    with ThreadPoolExecutor(count) as threads:
        list(threads.map(decode_batch, range(count)))
    summary: Summary = run(stage("finish_stage", folders, plan.report, scratch), progress)
    return summary


def stage(name: StageName, *arguments: object) -> Callable[[Progress], Any]:
    """A function of `stages.py`, with all its arguments but the last."""
    return partial(_run_stage, name, *arguments)


def _run_stage(name: StageName, *arguments: object) -> object:
    from npuscope.importer import stages

    return getattr(stages, name)(*arguments)


def overall_progress(decoded: float) -> float:
    """An upload's progress when this fraction of it is decoded."""
    return PLANNED + decoded * (DECODED - PLANNED)
