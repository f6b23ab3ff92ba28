"""The pipeline's stages as isolated processes run them: on local files, with no use of the database or the store."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npuscope.errors import WorkerCrashed
from npuscope.importer import pipeline
from npuscope.jobs.isolation import Progress
from npuscope.limits import Limits
from npuscope.runtime.processes import usable_cores
from npuscope.schema.report import Report
from npuscope.schema.upload import DecodeContext, Source
from npuscope.storage.table_files import StaleTables, read_tables
from npuscope.storage.upload_files import list_files

UPLOAD, PART, TABLES = "upload", "part", "tables"  # folders in a job's scratch folder


@dataclass(frozen=True)
class Plan:
    sources: list[Source]
    report: Report


def plan(scratch: Path, limits: Limits, progress: Progress) -> Plan | dict[str, Any]:
    """An upload of one source has nothing to share out, and is finished here: the result is then its summary."""
    report = Report()
    sources = pipeline.plan(list_files(scratch / UPLOAD), scratch / "unpacked", limits, report)
    if len(sources) > 1:
        return Plan(sources, report)
    cores = usable_cores()
    context = DecodeContext(report, limits, cores, lambda done: progress(overall(done)))
    return pipeline.finish([pipeline.decode(source, context) for source in sources], report, scratch / TABLES).summary()


def decode(source: Source, share: float, scratch: Path, limits: Limits, progress: Progress) -> None:
    cores = max(1, round(usable_cores() * share))
    pipeline.decode_to_folder(source, scratch / PART, limits, cores)


def finish(parts: list[Path], report: Report, scratch: Path, progress: Progress) -> dict[str, Any]:
    try:
        for part in parts:
            read_tables(part, verify=True)
    except StaleTables:
        raise WorkerCrashed("a decoded rank was damaged in the store, or came from an older worker") from None
    return pipeline.finish(pipeline.load_parts(parts, report), report, scratch / TABLES).summary()


def overall(decoded: float) -> float:
    """An upload's progress when this fraction of it is decoded."""
    return pipeline.PLANNED + decoded * (pipeline.DECODED - pipeline.PLANNED)
