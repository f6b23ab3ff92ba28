"""Reads a trace's files into one set of columns, and reports what was lost."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from io import BufferedIOBase

import numpy as np

from npuscope.columns.arrays import Ints
from npuscope.decoders.job import as_object, kineto_job
from npuscope.decoders.trace.events import Trace, TraceBuilder
from npuscope.decoders.trace.identify import EVENTS_KEY, HEADER_BYTES, KIND, first_character
from npuscope.decoders.trace.pieces import Outcome, PieceReader
from npuscope.decoders.trace.scan.output import LATEST_NS
from npuscope.errors import BadInput
from npuscope.limits import MIB
from npuscope.schema.report import Report
from npuscope.schema.text import to_text
from npuscope.schema.upload import DecodeContext, UploadedFile

PIECE_BYTES = 4 * MIB

_OPENINGS = {"[": re.compile(rb"\["), "{": EVENTS_KEY}
_BASE_TIME = re.compile(rb'"baseTimeNanoseconds"\s*:\s*"?(\d{1,19})\b')
_DISTRIBUTED_INFO = re.compile(rb'"distributedInfo"\s*:\s*(?=\{)')


def gather(files: Sequence[UploadedFile], context: DecodeContext) -> Trace:
    """Among several files, one with nothing to read costs that file alone."""
    builder, reader = TraceBuilder(), PieceReader(context.cores, PIECE_BYTES)
    total, done = sum(file.size for file in files) or 1, 0
    errors = []
    for file in files:
        lengths = builder.lengths
        try:
            for position in _read_file(file, builder, reader, context.report):
                context.progress(0.9 * min((done + position) / total, 1))
            context.report.use(file.path, KIND)
        except BadInput as error:
            errors.append(type(error)(f"{file.name}: {error}"))
            if builder.lengths != lengths:
                raise errors[-1] from None
            context.report.skip(file.path, KIND, str(error))
        done += file.size
    if len(errors) == len(files):
        raise errors[0]
    context.report.note("trace-file-unreadable", len(errors))
    return builder.build()


def _read_file(file: UploadedFile, builder: TraceBuilder, reader: PieceReader, report: Report) -> Iterator[int]:
    """Adds a file's events to the builder, and yields how far it has read."""
    lengths = builder.lengths
    total = Outcome()
    unknown_phases = Counter[str]()
    has_metadata = False
    with file.open() as stream:
        header = _header(stream)
        for batch, outcome in reader.read(stream):
            unknown_phases += builder.add(batch)
            total = replace(outcome, damaged=total.damaged + outcome.damaged + unknown_phases.pop("", 0))
            has_metadata |= bool(batch.metadata)
            yield stream.tell()
        while stream.read(MIB):  # A compressed stream's checksum comes last.
            pass
    if builder.lengths == lengths and not has_metadata:
        raise BadInput(_why_empty(total))
    trailer = total.rest
    is_followed = EVENTS_KEY.search(trailer) if EVENTS_KEY.search(header) else trailer[1:].strip(b" \t\r\n\0,")
    _note_losses(file.name, total, total.is_closed and bool(is_followed), unknown_phases, report)
    if base := _BASE_TIME.search(header + trailer):
        _add_base_time(builder.times_since(lengths), int(base[1]))
    if builder.rank is None:
        info = _distributed_info(header + trailer)
        builder.rank, builder.job = rank if type(rank := info.get("rank")) is int else None, kineto_job(info)


def _distributed_info(wrapper: bytes) -> dict[str, object]:
    if not (key := _DISTRIBUTED_INFO.search(wrapper)):
        return {}
    try:
        return as_object(json.JSONDecoder().raw_decode(to_text(wrapper[key.end() :]))[0])
    except (ValueError, RecursionError):
        return {}


def _header(stream: BufferedIOBase) -> bytes:
    """Reads everything up to and including the bracket that opens the events."""
    for length in (MIB // 16, HEADER_BYTES):
        stream.seek(0)
        head = stream.read(length)
        pattern = _OPENINGS.get(first_character(head))
        if pattern and (opening := pattern.search(head)):
            return head[: stream.seek(opening.end())]
    raise BadInput("It is neither a JSON array of events nor an object with `traceEvents`. Upload a UTF-8 trace.")


def _why_empty(outcome: Outcome) -> str:
    if outcome.damaged:
        return f"No event could be read, and {outcome.damaged} were malformed. Export the trace again."
    if outcome.is_cut_off:
        return "The trace was cut off before its first event. Export it again, and let the profiler finish."
    return "The trace holds no events. Check that the profiler was active while the work ran."


def _note_losses(name: str, outcome: Outcome, is_followed: bool, unknown_phases: Counter[str], report: Report) -> None:
    report.note("trace-truncated", outcome.is_cut_off, file=name)
    report.note("trace-trailing-data", is_followed, file=name)
    report.note("malformed-event", outcome.damaged, file=name)
    phases = ", ".join(sorted(phase[:8] for phase in unknown_phases)[:10])
    report.note("unknown-phase", unknown_phases.total(), phases=phases)


def _add_base_time(columns: list[Ints], base_ns: int) -> None:
    """Kineto counts from a base. Tools that rewrite its traces can add the base in and still state it."""
    absolute = sum(np.count_nonzero(times >= base_ns) for times in columns)
    if base_ns < LATEST_NS and 2 * absolute <= sum(map(len, columns)):
        for times in columns:
            times += base_ns
