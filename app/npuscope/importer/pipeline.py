"""From uploaded files to stored tables, in three stages: plan, decode each source, finish."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import as_completed
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from npuscope.decoders.ge.read import read_models
from npuscope.errors import BadInput, LimitExceeded
from npuscope.importer.archives import unpack
from npuscope.importer.assemble import assemble
from npuscope.importer.copies import without_copies
from npuscope.importer.graphs import graph_part
from npuscope.importer.identify import find_sources
from npuscope.importer.selection import decode_run
from npuscope.limits import Limits
from npuscope.runtime.processes import process_pool, usable_cores
from npuscope.schema.manifest import Manifest
from npuscope.schema.part import Part
from npuscope.schema.report import Report
from npuscope.schema.upload import DecodeContext, Source, UploadedFile
from npuscope.storage.parts import load_part, save_part
from npuscope.storage.table_files import write_tables

log = logging.getLogger(__name__)

PLANNED, DECODED = 0.05, 0.85  # progress after those stages
CAUSES_SHOWN = 5


def ingest(
    files: list[UploadedFile], scratch: Path, tables: Path, limits: Limits, progress: Callable[[float], None]
) -> Manifest:
    report = Report()
    sources = plan(files, scratch / "unpacked", limits, report)
    progress(PLANNED)
    parts = _decode_all(sources, scratch, limits, report, lambda done: progress(PLANNED + done * (DECODED - PLANNED)))
    progress(DECODED)
    return finish(parts, report, tables)


def plan(files: list[UploadedFile], unpacked: Path, limits: Limits, report: Report) -> list[Source]:
    return find_sources(unpack(files, unpacked, limits, report), report)


def decode(source: Source, context: DecodeContext) -> Part:
    """A source that cannot be read gives an empty part, and costs the others nothing."""
    try:
        if source.family == "run":
            return decode_run(source, context)
        (file,) = source.files
        models = read_models(file, context.limits)
        part = graph_part(source.name, models)
        message = f"{file.path} has subgraphs that no node calls. They are neither listed nor checked."
        context.report.note("uncalled-subgraph", "info", message, sum(len(model.unreached_graphs) for model in models))
        context.report.use(file.path, file.kind)
        return part
    except (MemoryError, OSError, BrokenProcessPool):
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
    context.report.note(code, "error", cause if source.name in cause else f"{source.name}: {cause}")
    return Part(source.name)


def decode_to_folder(source: Source, folder: Path, limits: Limits, cores: int) -> Path:
    context = DecodeContext(limits=limits, cores=cores)
    save_part(folder, decode(source, context), context.report)
    return folder


def load_parts(folders: Sequence[Path], report: Report) -> list[Part]:
    parts = []
    for part, its_report in map(load_part, folders):
        report.absorb(its_report)
        parts.append(part)
    return parts


def finish(parts: Sequence[Part], report: Report, tables: Path) -> Manifest:
    parts = without_copies([part for part in parts if not part.is_empty], report)
    if not parts:
        raise _nothing_readable(report)
    manifest, assembled = assemble(parts, report)
    if not any(manifest.counts.values()):
        raise _nothing_readable(report)
    write_tables(tables, manifest, assembled)
    return manifest


def _decode_all(
    sources: list[Source], scratch: Path, limits: Limits, report: Report, progress: Callable[[float], None]
) -> list[Part]:
    cores = usable_cores()
    if len(sources) <= 1:
        return [decode(source, DecodeContext(report, limits, cores, progress)) for source in sources]
    sizes = [sum(file.size for file in source.files) + 1 for source in sources]
    done, total = 0, sum(sizes)
    with process_pool(min(cores, len(sources))) as pool:
        jobs = {
            pool.submit(
                decode_to_folder, source, scratch / f"part-{number}", limits, max(1, round(cores * size / total))
            ): size
            for number, (source, size) in enumerate(zip(sources, sizes, strict=True))
        }
        for job in as_completed(jobs):
            done += jobs[job]
            progress(done / total)
    return load_parts([job.result() for job in jobs], report)


def _nothing_readable(report: Report) -> BadInput:
    notes = sorted(report.notes.values(), key=lambda note: note.severity != "error")
    errors = [note.message for note in notes if note.severity == "error"]
    skipped = [f"{file.path}: {file.reason}" for file in report.files.values() if not file.used]
    causes = errors or [note.message for note in notes] + skipped or ["The files hold no events."]
    more = f" And {len(causes) - CAUSES_SHOWN:,} more." if len(causes) > CAUSES_SHOWN else ""
    kind = LimitExceeded if any(note.code == "over-limit" for note in notes) else BadInput
    return kind(f"Nothing in the upload could be read. {' '.join(causes[:CAUSES_SHOWN])}{more}")
