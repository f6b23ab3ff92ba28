"""Reads the pieces of a trace's files, side by side, and joins them into one set of columns."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from app.decoders.trace.args import Args, Mapper
from app.decoders.trace.batch import Batch, FlowPoints, Metadata, Signature, Spans, read_batch
from app.decoders.trace.counters import Samples, Series
from app.decoders.trace.identify import ARRAY_START, EVENTS_KEY, HEADER_BYTES, KIND, OBJECT_START
from app.decoders.trace.members import labels
from app.decoders.trace.pieces import plan_pieces
from app.model.columns import Ints, numbers, text
from app.model.errors import BadInput
from app.model.limits import MIB
from app.model.upload import DecodeContext, UploadedFile

PIECE_BYTES = 4 * MIB

_BASE_TIME = re.compile(rb'"baseTimeNanoseconds"\s*:\s*"?(\d{1,19})\b')
_RANK = re.compile(
    rb'"distributedInfo"\s*:\s*\{(?:[^{}\[\]]|\[(?:[^\[\]]|\[[^\[\]]*+\])*+\]){0,4096}?"rank"\s*:\s*(\d{1,9})\b'
)
_LATEST_BASE_NS = 1 << 62


@dataclass
class Trace:
    """Every event of a trace. Codes refer to the lists beside them."""

    signatures: list[Signature]
    metadata: list[Metadata]
    spans: Spans
    names: pa.Array
    async_ids: pa.Array
    args: Args
    flows: FlowPoints
    flow_ids: pa.Array
    samples: Samples
    rank: int | None

    def per_signature(self, function: Callable[[Signature], Any], kind: Any = np.bool_) -> Any:
        return np.array([function(signature) for signature in self.signatures], kind)

    def codes(self, key: Callable[[Signature], Hashable]) -> Ints:
        """A code per signature, equal where the keys are."""
        return _codes({}, [key(signature) for signature in self.signatures])

    def named(self, codes: Ints) -> pa.Array:
        """A text column of names, whose dictionary holds only those that it uses."""
        is_used = np.zeros(len(self.names), np.bool_)
        is_used[codes] = True
        return text((np.cumsum(is_used, dtype=np.int32) - 1)[codes], self.names.filter(is_used))


class _File(NamedTuple):
    batches: list[Batch]
    rank: int | None


def gather(files: Sequence[UploadedFile], context: DecodeContext, mapper: Mapper) -> Trace:
    """A bad file among several costs that file alone."""
    total = sum(file.size for file in files) or 1
    done = 0
    read: list[_File] = []
    errors = []
    for file in files:

        def progress(position: int, before: int = done) -> None:
            context.progress(0.9 * min((before + position) / total, 1))

        try:
            read.append(_read_file(file, context, mapper, progress))
            context.report.use(file.path, KIND)
        except BadInput as error:
            errors.append(type(error)(f"{file.name}: {error}"))
            context.report.skip(file.path, KIND, str(error))
        done += file.size
    if not read:
        raise errors[0]
    context.report.note(
        "trace-file-unreadable",
        "warning",
        "Some files of a sliced trace could not be read, so it has gaps.",
        len(errors),
    )
    rank = next((file.rank for file in read if file.rank is not None), None)
    return _joined([batch for file in read for batch in file.batches], rank)


def _read_file(file: UploadedFile, context: DecodeContext, mapper: Mapper, progress: Callable[[int], None]) -> _File:
    header = _header(file.location)
    pieces = plan_pieces(file.location, len(header), PIECE_BYTES)
    batches: list[Batch] = []
    position = len(header)
    guesses = mapper(partial(_try_piece, file.location, context.scratch), pieces)
    for (start, stop), guess in zip(pieces, guesses, strict=True):
        if position >= stop:
            continue
        batch = guess if guess and start == position else read_batch(file.location, position, stop, context.scratch)
        batches.append(batch)
        position = batch.outcome.end
        progress(position)
        if batch.outcome.is_last:
            break
    if not any(len(batch.spans.start) or len(batch.samples.at) for batch in batches):
        raise BadInput(_why_empty(batches))
    with file.location.open("rb") as stream:
        stream.seek(position)
        trailer = stream.read(HEADER_BYTES)
    _note_losses(file, batches, context)
    is_followed = EVENTS_KEY.search(trailer) if OBJECT_START.match(header) else trailer[1:].strip(b" \t\r\n\0,")
    if is_followed and not batches[-1].outcome.is_cut_off:
        context.report.note(
            "trace-trailing-data",
            "warning",
            f"{file.name} goes on after its list of events, and the rest was not read. Upload each trace as its own file.",
        )
    if base := _BASE_TIME.search(header + trailer):
        _add_base_time(batches, int(base[1]))
    rank = _RANK.search(header + trailer)
    return _File(batches, int(rank[1]) if rank else None)


def _header(location: Path) -> bytes:
    """Everything up to and including the bracket that opens the events."""
    for length in (MIB // 16, HEADER_BYTES):
        with location.open("rb") as stream:
            head = stream.read(length)
        if opening := ARRAY_START.match(head) or (OBJECT_START.match(head) and EVENTS_KEY.search(head)):
            return head[: opening.end()]
    raise BadInput("It is neither a JSON array of events nor an object with `traceEvents`. Upload a UTF-8 trace.")


def _try_piece(location: Path, scratch: Path, piece: tuple[int, int]) -> Batch | None:
    """An error means nothing until the piece is known to start between two events. It is then read again."""
    try:
        return read_batch(location, *piece, scratch)
    except BadInput:
        return None


def _why_empty(batches: list[Batch]) -> str:
    if damaged := sum(batch.outcome.damaged for batch in batches):
        return f"No event could be read, and {damaged} were malformed. Export the trace again."
    if batches[-1].outcome.is_cut_off:
        return "The trace was cut off before its first slice. Export it again, and let the profiler finish."
    return "The trace holds no slices or counters. Check that the profiler was active while the work ran."


def _note_losses(file: UploadedFile, batches: list[Batch], context: DecodeContext) -> None:
    note = context.report.note
    note(
        "trace-truncated",
        "warning",
        f"{file.name} was cut off while it was written. Its complete events are kept. What came later is missing, "
        "which with torch_npu is often the device's side. Export it again, and let the profiler finish.",
        batches[-1].outcome.is_cut_off,
    )
    note(
        "malformed-event",
        "warning",
        f"{file.name} has events that are damaged, or lack a valid phase, time, duration or value. They were left out.",
        sum(batch.outcome.damaged for batch in batches),
    )
    unknown = sum((batch.unknown_phases for batch in batches), Counter[str]())
    phases = ", ".join(sorted(phase[:8] for phase in unknown)[:10])
    note("unknown-phase", "info", f"Trace events of these phases are not read: {phases}.", unknown.total())


def _add_base_time(batches: list[Batch], base_ns: int) -> None:
    """Kineto counts from a base. Tools that rewrite its traces can add the base in and still state it."""
    starts = np.concatenate([batch.spans.start[:1024] for batch in batches])
    if base_ns >= _LATEST_BASE_NS or (len(starts) and np.median(starts) >= base_ns):
        return
    for batch in batches:
        for times in (batch.spans.start, batch.flows.at, batch.samples.at):
            times += base_ns


def _joined(batches: list[Batch], rank: int | None) -> Trace:
    signatures: dict[Signature, int] = {}
    series: dict[Series, int] = {}
    names = pa.chunked_array([batch.raw_names for batch in batches]).combine_chunks().dictionary_encode()
    name_codes = numbers(names.indices)
    first_name = first_args = 0
    for batch in batches:
        spans, samples = batch.spans, batch.samples
        known = _codes(signatures, batch.signatures)
        batch.spans = spans._replace(
            signature=known[spans.signature],
            name=name_codes[first_name:][spans.name],
            args=np.where(spans.args < 0, -1, spans.args + first_args),
        )
        batch.flows = batch.flows._replace(signature=known[batch.flows.signature])
        renamed = [one._replace(signature=int(known[one.signature])) for one in samples.series]
        batch.samples = samples._replace(code=_codes(series, renamed)[samples.code])
        first_name += len(batch.raw_names)
        first_args += batch.args.rows
    return Trace(
        signatures=list(signatures),
        metadata=list(dict.fromkeys(item for batch in batches for item in batch.metadata)),
        spans=Spans(*_stacked([batch.spans for batch in batches])),
        names=labels(names.dictionary).fill_null(""),
        async_ids=pa.chunked_array([batch.async_ids for batch in batches]).combine_chunks(),
        args=Args([batch.args for batch in batches]),
        flows=FlowPoints(*_stacked([batch.flows for batch in batches])),
        flow_ids=pa.chunked_array([batch.flow_ids for batch in batches]).combine_chunks(),
        samples=Samples(list(series), *_stacked([batch.samples[1:] for batch in batches])),
        rank=rank,
    )


def _codes(known: dict[Any, int], items: Sequence[Any]) -> Ints:
    return np.array([known.setdefault(item, len(known)) for item in items], np.int32)


def _stacked(pieces: Sequence[tuple[Any, ...]]) -> list[Any]:
    return [np.concatenate(column) for column in zip(*pieces, strict=True)]
