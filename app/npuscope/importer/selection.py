"""Decodes one source. A run's folder holds the same events up to four times, and each is taken from one format."""

from dataclasses import dataclass, field, replace

from npuscope.columns.arrays import equals
from npuscope.decoders.file_names import named_rank
from npuscope.decoders.formats import FORMATS, Format
from npuscope.decoders.msprof.identify import CLOSE_MARKER
from npuscope.errors import BadInput, LimitExceeded
from npuscope.importer.graphs import graph_part
from npuscope.importer.normalise import normalise
from npuscope.importer.summary_sources import decode_summaries, has_only_summaries
from npuscope.importer.task_details import join_tasks
from npuscope.importer.unread import EMPTY_VERDICT
from npuscope.runtime.garbage import collector_paused
from npuscope.schema.part import Part, contents_of, merge_parts, only, with_devices
from npuscope.schema.report import Report
from npuscope.schema.upload import DecodeContext, Files, Source
from npuscope.schema.vocabulary import COMMUNICATION, COMPUTE, Content, Role

_MOST_CAUSES = 5
_DESCRIBING = {Content.SETTINGS, Content.CAPTURE_STATE, Content.ENVIRONMENT}
_SEARCH_ORDER = dict.fromkeys([Content.SETTINGS, Content.TASKS, Role.FRAMEWORK, *Content, *Role])
"""The large formats come first, since they also hold most of what is looked for later."""


@dataclass(eq=False)
class _Decoded:
    """Its report counts only if something is taken from it."""

    format: Format
    files: Files
    part: Part
    report: Report
    taken: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.has_kernels = bool(equals(self.part.tasks["kind"], COMPUTE, COMMUNICATION).any())
        about_kernels = {Content.TASKS, Content.KERNEL_DETAILS, Content.KERNEL_STEPS} if self.has_kernels else set()
        self.contents = contents_of(self.part) - {Content.TASKS}
        self.contents |= self.format.provides & {*_DESCRIBING, *about_kernels}


def decode_source(source: Source, context: DecodeContext) -> Part:
    """Raises BadInput only if nothing in the source can be read."""
    if has_only_summaries(source):
        return decode_summaries(source, context)
    decoded, failures = _decode_what_is_needed(source.files, context)
    part = _combine(decoded, context.report)
    _report_files(source.files, decoded, context.report)
    if part.is_empty and not part.summaries:
        causes = [*failures]
        causes += [note.message for one in decoded for note in one.report.notes.values() if note.severity != "info"]
        causes = causes or [f"{source.name} holds no events. Check that the profiled code ran."]
        more = f" And {len(causes) - _MOST_CAUSES} more such problems." if len(causes) > _MOST_CAUSES else ""
        raise BadInput(" ".join(causes[:_MOST_CAUSES]) + more)
    for cause, is_loss in failures.items():
        context.report.note("unreadable-file", incomplete=is_loss, cause=cause)
    ranks = [*(one.part.rank for one in decoded), *map(named_rank, source.files)]
    part.rank = next((rank for rank in ranks if rank is not None and 0 <= rank < 1 << 31), None)
    part.level = next((one.part.level for one in decoded if one.part.level is not None), None)
    part.job = next((one.part.job for one in decoded if one.part.job), None)
    part.name, part.files = source.name, [file.path for file in source.files]
    # An export lacks the cores and the clock that the capture's metadata beside it states.
    stated = {device.id: device for one in decoded for device in one.part.devices if device.cube_cores}
    part = with_devices(part)
    part.devices = [stated.get(device.id, device) for device in part.devices]
    return part


def _decode_what_is_needed(files: Files, context: DecodeContext) -> tuple[list[_Decoded], dict[str, bool]]:
    """The decoded formats by priority, and why others could not be read, with whether they can hold events."""
    decoded: list[_Decoded] = []
    failures: dict[str, bool] = {}
    tried: list[Files] = []
    for wanted in _SEARCH_ORDER:
        for format in FORMATS:
            for version in format.versions(files) if wanted in format.provides else ():
                is_recorded = wanted != Role.FRAMEWORK or all(one.part.records_framework for one in decoded)
                if version in tried or not is_recorded or any(wanted in one.contents for one in decoded):
                    break
                tried.append(version)
                try:
                    decoded.append(_decode(format, version, replace(context, report=Report())))
                    break
                except LimitExceeded:
                    raise
                except BadInput as error:
                    failures[context.report.refuse(version, error)] = not format.provides <= _DESCRIBING
    return sorted(decoded, key=lambda one: FORMATS.index(one.format)), failures


@collector_paused()
def _decode(format: Format, files: Files, context: DecodeContext) -> _Decoded:
    part, report = format.decode(files, context), context.report
    report.note("uncalled-subgraph", sum(len(model.unreached_graphs) for model in part.models), file=files[0].path)
    part = graph_part(part.name, part.models, files[0].path) if part.models else normalise(part, report)
    return _Decoded(format, files, part, report)


def _combine(decoded: list[_Decoded], report: Report) -> Part:
    """Each content comes from the first format that has it. CANN calls come with the tasks that they are linked to."""
    with_tasks = [one for one in decoded if len(one.part.tasks)]
    task_source = min(
        with_tasks, key=lambda one: (Content.TASKS not in one.format.provides, not one.has_kernels), default=None
    )
    taken: set[str] = set()
    if task_source:
        task_source.taken = {Content.TASKS} | (task_source.contents & {Role.CANN})
        taken |= task_source.taken
    for one in decoded:
        one.taken |= one.contents - taken
        taken |= one.taken
    part = merge_parts([Part(""), *(only(one.part, one.taken) for one in decoded if one.taken)])
    details = next((one for one in decoded if Content.KERNEL_DETAILS in one.taken), task_source)
    if task_source and details and details is not task_source:
        part.tasks = join_tasks(part.tasks, details.part.tasks, report, task_source.format.has_exact_times)
    return part


def _report_files(files: Files, decoded: list[_Decoded], report: Report) -> None:
    used = [one for one in decoded if one.taken]
    for one in used:
        for file in one.files:
            report.use(file.path, file.kind)
        report.absorb(one.report)
    for one in decoded:
        if not one.taken and one.format.provides == {Content.TRANSFERS}:
            report.absorb(one.report)
    for file in files:
        if not file.size:
            report.skip(file.path, *EMPTY_VERDICT)
    for format in FORMATS:
        titles = [one.part.name for one in used if one.taken & format.provides]
        reason = f"It repeats data that was read from {' and '.join(titles)}."
        for file in (file for version in format.versions(files) for file in version if titles):
            if file.path not in report.files:
                report.skip(file.path, file.kind, reason)
    for file in files:
        if file.path not in report.files:
            is_marker = file.kind == CLOSE_MARKER
            reason = "It only marks another file as closed." if is_marker else "It holds no events that could be read."
            report.skip(file.path, file.kind, reason)
