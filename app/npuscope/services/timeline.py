"""Tracks, and windows of them. The cost of a window depends on its pixels, not on its events."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from npuscope.columns.arrays import Ints, contiguous
from npuscope.columns.range_maxima import largest_rows
from npuscope.errors import BadRequest
from npuscope.limits import Limits
from npuscope.runtime.resources import usable_cores
from npuscope.schema import rows as stored
from npuscope.schema.json_values import LARGEST_JSON_INTEGER, Row
from npuscope.services.declarations import listing, question, row_of
from npuscope.services.paging import Filter, Integer, NameFragment, Page, Selection
from npuscope.services.search import longest_matches
from npuscope.services.slices import WindowFilter
from npuscope.storage.profile import Profile, pick

_FIELDS = ["name", "kind", "count", "run", "rank", "process", "device_id", "stream_id", "holds_tasks", "depths", "unit"]
_LEAST_LANES, _LONG_LANE = 4, 100_000
_THREADS = ThreadPoolExecutor(min(usable_cores(), 4))

Width = Annotated[int, Field(ge=1, le=20_000, description="The number of pixels that the window is drawn in.")]


class TrackListFilter(Filter):
    kind: Literal["slices", "counter"] | None = None
    run: Integer | None = None
    rank: Integer | None = None


class TimelineQuery(WindowFilter):
    width: Width = 1000
    q: NameFragment = None


@row_of(stored.schema_of(stored.Track), _FIELDS)
class Track(BaseModel):
    kind: Literal["slices", "counter"]


class SliceColumns(BaseModel):
    """One entry for each depth and pixel in which slices start: the longest of them, and their number.

    A slice that began before the window counts in the first pixel. Entries are ordered by depth, then time.
    """

    id: int
    kind: Literal["slices"]
    slice: list[int]
    start_ns: list[int]
    duration_ns: list[int]
    depth: list[int]
    count: list[int]
    name: list[int] = Field(description="Positions in `names`.")
    names: list[str]


class CounterColumns(BaseModel):
    """One entry for each pixel that has samples. The last sample before the window comes first."""

    id: int
    kind: Literal["counter"]
    at_ns: list[int] = Field(description="The time of the pixel's first sample.")
    count: list[int]
    min: list[float]
    max: list[float]
    last: list[float]


class Timeline(BaseModel):
    start_ns: int
    end_ns: int
    width: int
    tracks: list[SliceColumns | CounterColumns]


@listing("/tracks", Page[Track], tag="timeline", limit=10_000)
def list_tracks(profile: Profile, query: TrackListFilter) -> Selection:
    """Host, device and counter lanes, in display order."""
    tracks = profile.tables["tracks"].select(_FIELDS)
    return Selection(tracks, query.conditions(tracks))


@question("/timeline", Timeline, tag="timeline", has_arrays=True)
def get_timeline(profile: Profile, query: TimelineQuery, limits: Limits) -> Row:
    """Tracks in a window, as columns whose length depends on `width` and not on the number of events."""
    known = profile.tracks
    tracks = [pick(known, track_id, "track") for track_id in dict.fromkeys(query.track)] or known
    end = min(query.window(profile)[1], LARGEST_JSON_INTEGER)
    edges = pixel_edges(query.start_ns, end, query.width)
    cells = sum(min(stop - first, query.width) for track in tracks for first, stop in pairwise(track.bounds))
    if cells > limits.timeline_cells:
        raise BadRequest(
            f"The reply could hold {cells:,} cells, and the limit is {limits.timeline_cells:,}. "
            "Ask for fewer tracks or a smaller width, or raise NPUSCOPE_MAX_TIMELINE_CELLS."
        )

    def lane(track: stored.Track) -> Row:
        return _counter(profile, track, edges) if track.kind == "counter" else _slices(profile, track, edges, query.q)

    # Long lanes mostly wait for memory, which threads can do side by side. Short ones would only take turns.
    is_long = len(tracks) >= _LEAST_LANES and sum(track.count for track in tracks) > _LONG_LANE * len(tracks)
    lanes = list(_THREADS.map(lane, tracks) if is_long else map(lane, tracks))
    return {"start_ns": query.start_ns, "end_ns": end, "width": query.width, "tracks": lanes}


def pixel_edges(start: int, end: int, width: int) -> Ints:
    """Time t falls in pixel (t - start) * width // (end - start)."""
    if end <= start:
        raise BadRequest(f"The window ends at {end}, which is not after its start at {start}.")
    whole_steps, remainder = divmod(end - start, width)
    pixels = np.arange(width + 1)
    return start + pixels * whole_steps - (-pixels * remainder // width)


def _filled_ranges(bounds: Ints) -> tuple[Ints, Ints]:
    """The row ranges between consecutive bounds that are not empty."""
    filled = np.flatnonzero(bounds[1:] > bounds[:-1])
    return bounds[filled], bounds[filled + 1]


def sample_ranges(times: Ints, first: int, stop: int, edges: Ints) -> tuple[Ints, Ints]:
    """The rows of the last sample before the window, then those of each pixel that has samples."""
    bounds = first + times[first:stop].searchsorted(edges)
    return _filled_ranges(np.append(max(bounds[0] - 1, first), bounds))


def _slices(profile: Profile, track: stored.Track, edges: Ints, q: str | None) -> Row:
    starts, durations = profile.numbers("slices", "start_ns"), profile.numbers("slices", "duration_ns")
    ranges = []
    for first, stop in pairwise(track.bounds):
        bounds = first + starts[first:stop].searchsorted(edges)
        earlier = bounds[0] - 1
        if earlier >= first and starts[earlier] + durations[earlier] > edges[0]:
            bounds[0] = earlier
        ranges.append(_filled_ranges(bounds))
    firsts, stops = np.concatenate(ranges, axis=1)
    depths = np.repeat(np.arange(len(ranges)), [len(depth_firsts) for depth_firsts, _ in ranges])
    if q:
        filled, rows, counts = longest_matches(profile, q, firsts, stops)
        depths = depths[filled]
    else:
        rows, counts = largest_rows(durations, profile.numbers("longest_slices", "row"), firsts, stops), stops - firsts
    codes, names = np.unique(profile.numbers("slices", "name")[rows], return_inverse=True)
    return {
        "id": track.id,
        "kind": "slices",
        "slice": rows,
        "start_ns": starts[rows],
        "duration_ns": durations[rows],
        "depth": depths,
        "count": counts,
        "name": names,
        "names": contiguous(profile.tables["slices"]["name"]).dictionary.take(codes).to_pylist(),
    }


def _counter(profile: Profile, track: stored.Track, edges: Ints) -> Row:
    times, values = profile.numbers("counters", "at_ns"), profile.numbers("counters", "value")
    firsts, stops = sample_ranges(times, track.bounds[0], track.bounds[1], edges)
    lowest = largest_rows(values, profile.numbers("counter_extremes", "lowest"), firsts, stops, sign=-1)
    highest = largest_rows(values, profile.numbers("counter_extremes", "highest"), firsts, stops)

    def at(rows: Ints) -> NDArray[Any]:
        return values[rows].astype(np.int64) if track.unit == "bytes" else values[rows]

    samples = {"at_ns": times[firsts], "count": stops - firsts}
    return {"id": track.id, "kind": "counter", **samples, "min": at(lowest), "max": at(highest), "last": at(stops - 1)}
