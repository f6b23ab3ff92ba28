"""What each stage of the pipeline does."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from npuscope.decoders.trace.identify import KIND as TRACE
from npuscope.errors import BadInput, LimitExceeded
from npuscope.importer.archives import unpack
from npuscope.importer.assemble import assemble
from npuscope.importer.copies import without_copies
from npuscope.importer.identify import find_sources
from npuscope.importer.pipeline import TABLES, Plan, Progress, Summary, overall_progress
from npuscope.importer.selection import decode_source
from npuscope.importer.streaming import BrokenStream, streamed_trace
from npuscope.importer.unread import FORMATS_READ
from npuscope.limits import Limits
from npuscope.runtime.resources import usable_cores
from npuscope.schema.manifest import Manifest
from npuscope.schema.part import Part
from npuscope.schema.privacy import public, public_report
from npuscope.schema.report import Report, located
from npuscope.schema.upload import DecodeContext, Source, UploadedFile
from npuscope.storage.parts import load_part, save_part
from npuscope.storage.table_files import TableWriter

log = logging.getLogger(__name__)

CAUSES_SHOWN = 5


def plan_stage(files: list[UploadedFile], scratch: Path, limits: Limits, progress: Progress) -> Plan | Summary:
    """Finds the sources. An upload with only one is also decoded and finished here, which saves writing its part."""
    if len(files) == 1 and (summary := stream_stage(files[0], scratch, limits, None, progress)):
        return summary
    report = Report()
    sources = plan(files, _cleared(scratch / "unpacked"), limits, report)
    return Plan(sources, report) if len(sources) > 1 else _decode_and_finish(sources, report, scratch, limits, progress)


def stream_stage(
    file: UploadedFile, scratch: Path, limits: Limits, end_marker: Path | None, progress: Progress
) -> Summary | None:
    """All three stages for a lone trace that is compressed or still arriving. None if it is anything else, or bad."""
    report = Report()
    with suppress(BrokenStream, BadInput):
        streamed = streamed_trace(file, limits, report, end_marker)
        sources = find_sources([streamed], report) if streamed else []
        if sources and sources[0].files[0].kind == TRACE:
            return _decode_and_finish(sources, report, scratch, limits, progress)
    return None


def _decode_and_finish(
    sources: list[Source], report: Report, scratch: Path, limits: Limits, progress: Progress
) -> Summary:
    context = DecodeContext(report, limits, usable_cores(), lambda done: progress(overall_progress(done)))
    return finish([decode(source, context) for source in sources], report, _cleared(scratch / TABLES)).summary


def decode_stage(sources: dict[Path, Source], share: float, limits: Limits, progress: Progress) -> None:
    """Saves each source's part in its folder, using this share of the machine's cores."""
    for done, (folder, source) in enumerate(sources.items(), 1):
        context = DecodeContext(limits=limits, cores=max(1, round(usable_cores() * share)))
        part = decode(source, context)
        context.report.locate_losses(source.files)
        save_part(_cleared(folder), part, context.report)
        progress(done / len(sources))


def finish_stage(folders: list[Path], report: Report, scratch: Path, progress: Progress) -> Summary:
    parts, reports = zip(*map(load_part, folders), strict=True)
    for part_report in reports:
        report.absorb(part_report)
    return finish(parts, report, _cleared(scratch / TABLES)).summary


def plan(files: list[UploadedFile], unpacked: Path, limits: Limits, report: Report) -> list[Source]:
    return find_sources(unpack(files, unpacked, limits, report), report)


def decode(source: Source, context: DecodeContext) -> Part:
    """A source that cannot be read gives an empty part, and costs the others nothing."""
    try:
        return decode_source(source, context)
    except (MemoryError, OSError, Warning):
        raise
    except BadInput as error:
        cause, code = str(error), "over-limit" if isinstance(error, LimitExceeded) else "unreadable-file"
    except Exception as error:
        log.exception("a decoder failed")
        cause = f"It is damaged in a way that the decoder did not expect ({type(error).__name__}). Please report this."
        code = "unreadable-file"
    for file in source.files:
        verdict = context.report.files.get(file.path)
        if verdict is None or verdict.used:
            context.report.skip(file.path, file.kind, cause)
    context.report.note(code, severity="error", cause=located(cause, source.files))
    return Part(source.name)


def finish(parts: Sequence[Part], report: Report, tables: Path) -> Manifest:
    parts = without_copies([part for part in parts if part.summaries or not part.is_empty], report)
    if not parts:
        raise _nothing_readable(report)
    with closing(TableWriter(tables)) as writer:
        manifest = assemble(parts, report, writer.add)
        if not any(manifest.summary["counts"].values()) and not any(part.summaries for part in parts):
            raise _nothing_readable(report)
        writer.finish(manifest)
    return manifest


def _cleared(folder: Path) -> Path:
    """A stage that was stopped for lack of memory runs again, and may find its earlier output."""
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def _nothing_readable(report: Report) -> BadInput:
    notes = sorted(report.notes.values(), key=lambda note: note.severity != "error")
    errors = [note.message.removeprefix("Left out: ") for note in notes if note.severity == "error"]
    skipped = sorted((file for file in report.files.values() if not file.used), key=lambda file: not file.is_loss)
    reasons = [f"{file.path}: {file.reason}" for file in skipped if file.is_loss or not errors]
    causes = errors + [note.message for note in notes if not errors] + reasons or ["The files hold no events."]
    more = f" And {len(causes) - CAUSES_SHOWN:,} more." if len(causes) > CAUSES_SHOWN else ""
    kind = LimitExceeded if any(note.code == "over-limit" for note in notes) else BadInput
    formats = "" if errors else f" {FORMATS_READ}"
    error = kind(f"Nothing in the upload could be read. {' '.join(public(causes[:CAUSES_SHOWN]))}{more}{formats}")
    error.report = public_report(report).beginning()
    return error
