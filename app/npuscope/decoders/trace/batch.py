"""What one piece of a trace becomes: columns of codes and integers that are cheap to pass between processes."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, Mask, numbers
from npuscope.columns.decimals import scaled_integers
from npuscope.decoders.trace.args import keep_args
from npuscope.decoders.trace.counters import Samples, read_samples
from npuscope.decoders.trace.members import MemberReader, Members, label
from npuscope.decoders.trace.pieces import Outcome, read_events

_SIGNATURE = ("ph", "pid", "tid", "cat", "bp")
_READER = MemberReader([*_SIGNATURE, "name", "id", "id2", "ts", "dur", "args"])

BEGINS, ENDS, ASYNC = set("BbS"), set("EeF"), set("bnSTpFe")
_SPAN, _FLOW, _COUNTER, _METADATA, _UNKNOWN = range(5)
_FAMILIES = {
    **dict.fromkeys({*"XiIR", *BEGINS, *ENDS, *ASYNC}, _SPAN),
    **dict.fromkeys("stf", _FLOW),
    "C": _COUNTER,
    "M": _METADATA,
}
LATEST_NS = 3 << 60
"""The year 2079. Twice this fits 64 bits."""


class Signature(NamedTuple):
    """The members that a trace has few combinations of. Numbers are kept as text, so that 7 and "7" are equal."""

    phase: str
    pid: str
    tid: str
    category: str
    binding: str


class Metadata(NamedTuple):
    pid: str
    tid: str
    name: str
    args: bytes


class Spans(NamedTuple):
    """Slices, instants, and the halves of begin and end pairs."""

    signature: Ints
    name: Ints
    start: Ints
    duration: Ints
    args: Ints
    """-1 for none."""


class FlowPoints(NamedTuple):
    signature: Ints
    at: Ints


@dataclass
class Batch:
    outcome: Outcome
    signatures: list[Signature]
    metadata: list[Metadata]
    spans: Spans
    raw_names: pa.Array
    async_ids: pa.Array
    """One for each span of an async phase."""
    args: pa.Table
    flows: FlowPoints
    flow_ids: pa.Array
    samples: Samples
    unknown_phases: Counter[str]


def read_batch(location: Path, start: int, stop: int) -> Batch:
    events, outcome = read_events(location, start, stop, _READER)
    codes, combinations = events.combinations(_SIGNATURE, events.all_rows)
    signatures = [Signature(*(label(raw) or "" for raw in values)) for values in combinations]
    phases = [signature.phase for signature in signatures]
    family = np.array([_FAMILIES.get(phase, _UNKNOWN) for phase in phases], np.int8)[codes]

    def having(wanted: set[str], rows: Ints) -> Mask:
        return np.array([phase in wanted for phase in phases], np.bool_)[codes[rows]]

    def timed(wanted: int) -> tuple[Ints, Ints]:
        rows = np.flatnonzero(family == wanted)
        times = _nanoseconds(events, "ts", rows)
        is_valid = (times > -LATEST_NS) & (times < LATEST_NS)
        outcome.damaged += len(rows) - int(is_valid.sum())
        return rows[is_valid], times[is_valid]

    rows, starts = timed(_SPAN)
    durations = np.zeros(len(rows), np.int64)
    is_complete = having({"X"}, rows)
    durations[is_complete] = _nanoseconds(events, "dur", rows[is_complete])
    is_valid = (durations >= 0) & (durations < LATEST_NS)
    outcome.damaged += len(rows) - int(is_valid.sum())
    rows, starts, durations = rows[is_valid], starts[is_valid], durations[is_valid]
    names = events.raw("name", rows).dictionary_encode()
    args, stored = keep_args(events, rows)

    flow_rows, flow_times = timed(_FLOW)
    counter_rows, counter_times = timed(_COUNTER)
    samples, without_values = read_samples(events, counter_rows, codes[counter_rows], counter_times)
    outcome.damaged += without_values
    unknown = np.bincount(codes[family == _UNKNOWN])
    unknown_phases: Counter[str] = Counter()
    for code in np.flatnonzero(unknown):
        unknown_phases[phases[code]] += int(unknown[code])
    outcome.damaged += unknown_phases.pop("", 0)
    return Batch(
        outcome=outcome,
        signatures=signatures,
        metadata=_metadata(events, np.flatnonzero(family == _METADATA), codes, signatures),
        spans=Spans(codes[rows], numbers(names.indices), starts, durations, args),
        raw_names=names.dictionary,
        async_ids=_ids(events, rows[having(ASYNC, rows)]),
        args=stored,
        flows=FlowPoints(codes[flow_rows], flow_times),
        flow_ids=_ids(events, flow_rows),
        samples=samples,
        unknown_phases=unknown_phases,
    )


def _nanoseconds(events: Members, key: str, rows: Ints) -> Ints:
    return numbers(scaled_integers(events.unquoted(key, rows), 3), LATEST_NS)


def _ids(events: Members, rows: Ints) -> pa.Array:
    """Ids stay text, as they pass 64 bits."""
    ids = events.unquoted("id", rows)
    is_scoped = events.begins_with("id2", "{", rows)
    return pc.if_else(is_scoped, events.raw("id2", rows), ids) if is_scoped.any() else ids


def _metadata(events: Members, rows: Ints, codes: Ints, signatures: list[Signature]) -> list[Metadata]:
    names, args = (events.raw(key, rows).view(pa.binary()).to_pylist() for key in ("name", "args"))
    return [
        Metadata(signatures[code].pid, signatures[code].tid, label(name) or "", values)
        for code, name, values in dict.fromkeys(zip(codes[rows].tolist(), names, args, strict=True))
    ]
