"""Finds slices by id and by window, with their arguments, their arrows and the slices that enclose them."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, BeforeValidator, Field

from npuscope.columns.arrays import Ints, contiguous, numbers, text, with_columns
from npuscope.errors import BadRequest
from npuscope.schema.json_values import LARGEST_JSON_INTEGER, Row
from npuscope.schema.rows import Track
from npuscope.schema.tables import STORED
from npuscope.schema.vocabulary import CALL_STACK
from npuscope.services.alignment import ClockChoice
from npuscope.services.declarations import listing, question, row_of
from npuscope.services.paging import Filter, Integer, NameFragment, Selection, containing, records
from npuscope.storage.profile import Profile, pick, require_row

COLUMNS = ["name", "category", "track", "depth", "start_ns", "duration_ns", "task", "parent"]
DEEPEST_ARGS = 32
MOST_ARROWS = 1000

_ROW_BITS = 32


def _float_or_text(digits: str) -> float | str:
    return number if math.isfinite(number := float(digits)) and abs(number) <= LARGEST_JSON_INTEGER else digits


_ARGS = msgspec.json.Decoder(dict[str, Any], float_hook=_float_or_text)


def _split_commas(values: Sequence[Any]) -> list[str]:
    return [item for value in values for item in str(value).split(",")]


class TrackFilter(Filter, ClockChoice):
    track: Annotated[list[int], BeforeValidator(_split_commas)] = Field(
        [], description="Track ids, repeated or separated by commas. Without any, all tracks."
    )

    def tracks(self, profile: Profile, kind: Literal["slices", "counter"]) -> list[Track]:
        known = profile.tracks
        chosen = [pick(known, track_id, "track") for track_id in sorted(set(self.track))] or known
        return [track for track in chosen if track.kind == kind]


class WindowFilter(TrackFilter):
    start_ns: Integer = 0
    end_ns: Integer | None = Field(
        None, description="The window ends before this time. The default is the profile's end."
    )

    def window(self, profile: Profile) -> tuple[int, int]:
        end = max(profile.manifest.duration_ns or 0, self.start_ns) + 1 if self.end_ns is None else self.end_ns
        if end <= self.start_ns:
            raise BadRequest(f"The window ends at {end}, which is not after its start at {self.start_ns}.")
        return self.start_ns, end


class SliceFilter(WindowFilter):
    q: NameFragment = None


@row_of(STORED["slices"], COLUMNS)
class Slice(BaseModel):
    """Anything on a track that has a start and a duration."""


class Arrow(BaseModel):
    kind: str = Field(description="`launch` and `operator` end on a task. Other kinds are the source's own.")
    slice: Slice = Field(description="The other end.")


class SliceDetails(Slice):
    args: dict[str, Any] = Field(description="A number that JSON clients would round or refuse is given as text.")
    parents: list[Slice] = Field(description="The slices around it on its track, innermost first.")
    incoming: list[Arrow] = Field(description="The first 1,000.")
    outgoing: list[Arrow] = Field(description="The first 1,000.")
    incoming_count: int
    outgoing_count: int


class Layer(NamedTuple):
    """The slices of one depth of a track that lie in a window."""

    track: Track
    depth: int
    rows: slice


@question("/slices/{slice}", SliceDetails, tag="timeline")
def get_slice(profile: Profile, slice: int, query: ClockChoice) -> Row:
    """One slice, with its arguments, the slices around it and its arrows."""
    require_row(profile.tables["slices"], slice, "slice")
    own, *parents = slice_records(profile, [slice, *enclosing(profile, slice, [track_of(profile, slice)])])
    details = own | {"args": args_of(profile, slice), "parents": parents}
    details["incoming"], details["incoming_count"] = _arrows(profile, slice, "target")
    details["outgoing"], details["outgoing_count"] = _arrows(profile, slice, "source")
    return details


@listing("/slices")
def list_slices(profile: Profile, query: SliceFilter) -> Selection:
    """The slices that reach into a window of some tracks, as one file."""
    table = profile.tables["slices"].select(COLUMNS)
    inside = np.zeros(len(table), np.bool_)
    for layer in layers(profile, query):
        inside[layer.rows] = True
    return Selection(_with_track_names(profile, table), [inside, containing(table["name"], query.q or "")])


@listing("/counters")
def list_counters(profile: Profile, query: WindowFilter) -> Selection:
    """The counter samples in a window of some tracks, as one file."""
    table = profile.tables["counters"]
    inside = np.zeros(len(table), np.bool_)
    for _, rows in samples(profile, query):
        inside[rows] = True
    units = text(numbers(table["track"]), [track.unit for track in profile.tracks])
    return Selection(with_columns(_with_track_names(profile, table), unit=units), [inside])


def _with_track_names(profile: Profile, table: pa.Table) -> pa.Table:
    tracks, ids = profile.tracks, numbers(table["track"])
    return with_columns(
        table,
        rank=pa.array([track.rank for track in tracks], pa.int32()).take(ids),
        process=text(ids, [track.process for track in tracks]),
        track_name=text(ids, [track.name for track in tracks]),
    )


def _arrows(profile: Profile, slice_id: int, end: Literal["source", "target"]) -> tuple[list[Row], int]:
    rows = arrows_at(profile, end, slice_id)
    flows = records(profile.tables["flows"], rows[:MOST_ARROWS])
    others = slice_records(profile, [flow["source" if end == "target" else "target"] for flow in flows])
    return [{"kind": flow["kind"], "slice": other} for flow, other in zip(flows, others, strict=True)], len(rows)


def slice_records(profile: Profile, ids: Ints | Sequence[int]) -> list[Row]:
    return records(profile.tables["slices"].select(COLUMNS), ids)


def args_of(profile: Profile, slice_id: int) -> Row:
    row = profile.tables["slices"]["args"][slice_id].as_py()
    encoded = "{}" if row is None else profile.args[row]
    try:
        args: Row = _json_safe(_ARGS.decode(encoded), DEEPEST_ARGS)
    except (msgspec.DecodeError, RecursionError):
        args = {"unparsed": encoded}
    stack = profile.tables["slices"]["stack"][slice_id].as_py()
    return args if stack is None else args | {CALL_STACK: stack_texts(profile, pa.array([stack]))[0].as_py()}


def stack_frames(profile: Profile, stacks: pa.Array) -> pa.LargeListArray:
    """The names of each stack's frames, innermost first."""
    frames = contiguous(profile.tables["stacks"]["frames"]).take(stacks)
    names = contiguous(profile.tables["frames"]["name"]).take(frames.values).cast(pa.large_string())
    return pa.LargeListArray.from_arrays(frames.offsets.cast(pa.int64()), names, mask=stacks.is_null())


def stack_texts(profile: Profile, stacks: pa.Array) -> pa.Array:
    """Stacks as torch_npu writes them in a trace."""
    return pc.binary_join(stack_frames(profile, stacks), pa.scalar(";\r\n", pa.large_string()))


def _json_safe(value: Any, depth: int) -> Any:
    """Turns integers above 2^53, and values nested deeper than `depth`, into text."""
    if isinstance(value, dict | list) and not depth:
        return msgspec.json.encode(value).decode()
    if isinstance(value, dict):
        return {key: _json_safe(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_json_safe(item, depth - 1) for item in value]
    return str(value) if isinstance(value, int) and abs(value) > LARGEST_JSON_INTEGER else value


def arrows_at(profile: Profile, end: Literal["source", "target"], slice_id: int) -> Ints:
    """The rows of `flows` whose `source`, or whose `target`, is this slice."""

    def index() -> Ints:
        ends = profile.numbers("flows", end)
        packed = ends.astype(np.int64) << _ROW_BITS | np.arange(len(ends))
        packed.sort()
        return packed

    packed = profile.remember(("arrows by", end), index)
    first, stop = packed.searchsorted([slice_id << _ROW_BITS, (slice_id + 1) << _ROW_BITS])
    return packed[first:stop] & ((1 << _ROW_BITS) - 1)


def track_of(profile: Profile, slice_id: int) -> Track:
    return profile.tracks[int(profile.numbers("slices", "track")[slice_id])]


def enclosing(profile: Profile, slice_id: int, tracks: Sequence[Track]) -> list[int]:
    """The slices of the given tracks that enclose this one, innermost first."""
    starts, durations = profile.numbers("slices", "start_ns"), profile.numbers("slices", "duration_ns")
    own_track, start, duration = track_of(profile, slice_id), starts[slice_id], durations[slice_id]
    found = []
    for track in tracks:
        for first, stop in pairwise(track.bounds):
            row = first + int(starts[first:stop].searchsorted(start, "right")) - 1
            is_around = row >= first and starts[row] + durations[row] >= start + max(duration, 1)
            # Of two slices with the same range, the one with the smaller depth is the parent.
            if is_around and (durations[row] > duration or track is not own_track or row < slice_id):
                found.append(row)
    return sorted(found, key=lambda row: (-starts[row], durations[row], -row))


def layers(profile: Profile, wanted: WindowFilter) -> Iterator[Layer]:
    starts, durations = profile.numbers("slices", "start_ns"), profile.numbers("slices", "duration_ns")
    start, end = wanted.window(profile)
    for track in wanted.tracks(profile, "slices"):
        for depth, (first, stop) in enumerate(pairwise(track.bounds)):
            low, high = (first + starts[first:stop].searchsorted([start, end])).tolist()
            if low > first and starts[low - 1] + durations[low - 1] > start:
                low -= 1
            if low < high:
                yield Layer(track, depth, slice(low, high))


def samples(profile: Profile, wanted: WindowFilter) -> Iterator[tuple[Track, slice]]:
    """Each counter with its rows in the window."""
    times, window = profile.numbers("counters", "at_ns"), wanted.window(profile)
    for track in wanted.tracks(profile, "counter"):
        first, stop = track.bounds
        yield track, slice(*(first + times[first:stop].searchsorted(window)).tolist())
