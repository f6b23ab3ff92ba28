"""Reads the pieces of a trace's files, side by side, and joins them into one set of columns."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from npuscope.columns.arrays import Ints
from npuscope.decoders.trace.args import Mapper
from npuscope.decoders.trace.batch import LATEST_NS, Batch, read_batch
from npuscope.decoders.trace.events import Trace, TraceBuilder
from npuscope.decoders.trace.identify import ARRAY_START, EVENTS_KEY, HEADER_BYTES, KIND, OBJECT_START
from npuscope.decoders.trace.pieces import Outcome, plan_pieces
from npuscope.errors import BadInput
from npuscope.limits import MIB
from npuscope.schema.report import Report
from npuscope.schema.upload import DecodeContext, UploadedFile

PIECE_BYTES = 2 * MIB

_BASE_TIME = re.compile(rb'"baseTimeNanoseconds"\s*:\s*"?(\d{1,19})\b')
_DISTRIBUTED_INFO = re.compile(rb'"distributedInfo"\s*:\s*(?=\{)')


def gather(files: Sequence[UploadedFile], context: DecodeContext, mapper: Mapper) -> Trace:
    """Among several files, one with nothing to read costs that file alone."""
    builder = TraceBuilder()
    total, done = sum(file.size for file in files) or 1, 0
    errors = []
    for file in files:
        lengths = builder.lengths
        try:
            for position in _read_file(file, builder, context, mapper):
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


def _read_file(file: UploadedFile, builder: TraceBuilder, context: DecodeContext, mapper: Mapper) -> Iterator[int]:
    """Adds a file's events to the builder, and yields how far it has read."""
    header = _header(file.location)
    pieces = plan_pieces(file.location, len(header), PIECE_BYTES)
    lengths = builder.lengths
    total = Outcome(len(header))
    unknown_phases = Counter[str]()
    has_metadata = False
    guesses = mapper(partial(_try_piece, file.location), pieces)
    for (start, stop), batch in zip(pieces, guesses, strict=True):
        if total.end >= stop:
            continue
        if batch is None or start != total.end:
            batch = read_batch(file.location, total.end, stop)
        builder.add(batch)
        total = replace(batch.outcome, damaged=total.damaged + batch.outcome.damaged)
        unknown_phases += batch.unknown_phases
        has_metadata |= bool(batch.metadata)
        yield total.end
        if total.is_last:
            break
    if builder.lengths == lengths and not has_metadata:
        raise BadInput(_why_empty(total))
    with file.location.open("rb") as stream:
        stream.seek(total.end)
        trailer = stream.read(HEADER_BYTES)
    is_followed = EVENTS_KEY.search(trailer) if OBJECT_START.match(header) else trailer[1:].strip(b" \t\r\n\0,")
    _note_losses(file.name, total, trailer.startswith(b"]") and bool(is_followed), unknown_phases, context.report)
    if base := _BASE_TIME.search(header + trailer):
        _add_base_time(builder.times_since(lengths), int(base[1]))
    if builder.rank is None:
        builder.rank = _rank(header + trailer)


def _rank(wrapper: bytes) -> int | None:
    if not (key := _DISTRIBUTED_INFO.search(wrapper)):
        return None
    try:
        rank = json.JSONDecoder().raw_decode(wrapper[key.end() :].decode(errors="replace"))[0].get("rank")
    except (ValueError, RecursionError):
        return None
    return rank if type(rank) is int else None


def _header(location: Path) -> bytes:
    """Everything up to and including the bracket that opens the events."""
    for length in (MIB // 16, HEADER_BYTES):
        with location.open("rb") as stream:
            head = stream.read(length)
        if opening := ARRAY_START.match(head) or (OBJECT_START.match(head) and EVENTS_KEY.search(head)):
            return head[: opening.end()]
    raise BadInput("It is neither a JSON array of events nor an object with `traceEvents`. Upload a UTF-8 trace.")


def _try_piece(location: Path, piece: tuple[int, int]) -> Batch | None:
    """An error means nothing until the piece is known to start between two events. It is then read again."""
    # Once glibc has seen a block this large freed, it reuses memory from piece to piece instead of remapping it.
    np.empty(15 * PIECE_BYTES, np.uint8)
    try:
        return read_batch(location, *piece)
    except BadInput:
        return None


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
