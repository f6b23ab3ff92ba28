"""Sorts slices and counters into their tracks, and indexes them for zooming."""

import re
from collections import defaultdict

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints, equals, numbers, reordered, repeated_text, stacked, with_columns, within
from npuscope.columns.depths import call_tree, lay_out
from npuscope.columns.range_maxima import build_index
from npuscope.columns.sorting import group_starts, inverse, sort_order
from npuscope.importer.clock import Clock, spans
from npuscope.importer.tasks import device_lanes
from npuscope.schema import tables
from npuscope.schema.part import Part
from npuscope.schema.rows import Track
from npuscope.schema.vocabulary import LAUNCH, OPERATOR, PYTHON_FRAME, Role

_FIRST_ROLES: dict[Role | None, int] = {Role.FRAMEWORK: 0, Role.CANN: 1}
LARGEST_SAMPLE = 2.0**53


def lay_out_lanes(part: Part, tasks: pa.Table, clock: Clock) -> tuple[list[Track], dict[str, pa.Table]]:
    """The tracks in display order, and the tables that draw them, with `tasks` linked to their slices."""
    lanes, lane_of_task = device_lanes(tasks)
    host_rows = np.flatnonzero(clock.keeps("host slices", *spans(part.slices)))
    host = part.slices if len(host_rows) == len(part.slices) else reordered(part.slices, host_rows)
    host = with_columns(host, start_ns=numbers(host["start_ns"]) - clock.first, task=pa.nulls(len(host), pa.int32()))
    device = pa.table(
        {
            "track": (lane_of_task + len(part.tracks)).astype(np.int32),
            **{name: tasks[name] for name in ("name", "start_ns", "duration_ns", "args")},
            "category": tasks["kind"],
            "task": np.arange(len(tasks), dtype=np.int32),
        }
    )
    slices, counters = stacked([host, device]), _usable_samples(part.counters, clock)
    tracks, track_ids = _in_display_order(part.tracks + lanes, slices, counters)
    slices, slice_ids, range_depths = _nested(with_columns(slices, track=track_ids[numbers(slices["track"])]))

    host_ids = np.full(len(part.slices) + 1, -1, np.int32)  # the spare last entry takes the -1 of a null link
    host_ids[host_rows] = slice_ids[: len(host)]
    links = {name: host_ids[numbers(tasks[name])] for name in (LAUNCH, OPERATOR)}
    tasks = with_columns(tasks, slice=slice_ids[len(host) :], **{name: within(ids) for name, ids in links.items()})

    counters = with_columns(counters, track=track_ids[numbers(counters["track"])])
    counters = reordered(counters, sort_order(numbers(counters["track"]), numbers(counters["at_ns"])))
    bounds = _bounds(numbers(slices["track"]), numbers(slices["depth"])) | _bounds(numbers(counters["track"]))
    for number, rows in bounds.items():
        extent = {"bounds": tuple(rows), "count": rows[-1] - rows[0], "depths": len(rows) - 1}
        tracks[number] = replace(tracks[number], id=number, range_depths=int(range_depths.get(number, 0)), **extent)
    values = numbers(counters["value"])
    return tracks, {
        "tasks": tasks,
        "slices": slices,
        "flows": _flows(part.flows, host_ids, tasks),
        "counters": counters,
        "longest_slices": pa.table({"row": build_index(numbers(slices["duration_ns"]))}),
        "counter_extremes": pa.table({"highest": build_index(values), "lowest": build_index(-values)}),
    }


def _nested(slices: pa.Table) -> tuple[pa.Table, NDArray[np.int32], dict[int, int]]:
    """The slices in stored order with their place in the call tree, each one's new id, and the tracks' `range_depths`.

    A range such as `ProfilerStep#1` opens in one Python frame and closes in another. Such ranges get the top rows of
    their track, so that each frame can lie directly under its caller.
    """
    tracks, starts, durations = (numbers(slices[name]) for name in ("track", "start_ns", "duration_ns"))
    parents, uncrossed, (crossed, crossing) = call_tree(tracks, starts, durations)
    parents[(durations == 0) & numbers(slices["task"].is_valid())] = -1  # an event at a kernel's edge is not part of it
    is_frame, is_main = equals(slices["category"], PYTHON_FRAME), np.ones(len(slices), np.bool_)
    is_main[np.where(is_frame[crossed], crossing, crossed)[is_frame[crossed] != is_frame[crossing]]] = False

    # An instant at an edge of its parent is laid out as if it were just inside.
    instants = np.flatnonzero((durations == 0) & (parents >= 0))
    instants = instants[durations[parents[instants]] > 1]
    first, length, starts = starts[parents[instants]], durations[parents[instants]], starts.copy()
    starts[instants] = np.clip(starts[instants], first + 1, first + length - 1)
    order, depths = lay_out(2 * tracks + is_main, starts, durations)
    tracks, is_main = tracks[order], is_main[order]
    range_depths = np.zeros(tracks.max(initial=0) + 1, np.int64)
    np.maximum.at(range_depths, tracks[~is_main], depths[~is_main] + 1)
    ids = inverse(order, len(order) + 1)
    parent_ids = ids[parents[order]]
    nesting = {"parent": within(parent_ids), "uncrossed_ns": uncrossed[order]}
    nesting["depth"] = (depths + range_depths[tracks] * is_main).astype(np.int32)
    return with_columns(reordered(slices, order), **nesting), ids[:-1], dict(enumerate(range_depths))


def _usable_samples(counters: pa.Table, clock: Clock) -> pa.Table:
    times = numbers(counters["at_ns"])
    sane = np.abs(numbers(counters["value"])) < LARGEST_SAMPLE
    clock.report.note("bad-counter-value", np.count_nonzero(~sane))
    kept = sane & clock.keeps("counter samples", times, times)
    counters = with_columns(counters, at_ns=times - clock.first)
    return counters if kept.all() else counters.filter(kept)


def _in_display_order(
    tracks: list[Track], slices: pa.Table, counters: pa.Table
) -> tuple[list[Track], NDArray[np.int32]]:
    """The tracks that have rows: by run, then host, device and counters. Also gives each track's new position."""
    used = sum(np.bincount(numbers(table["track"]), minlength=len(tracks)) for table in (slices, counters))

    def place(position: int) -> tuple[object, ...]:
        track = tracks[position]
        section = (track.kind == "counter", track.holds_tasks, _FIRST_ROLES.get(track.role, len(_FIRST_ROLES)))
        return track.run, section, _natural(track.process), track.device_id or 0, _natural(track.name)

    order = sorted(np.flatnonzero(used).tolist(), key=place)
    return [tracks[position] for position in order], inverse(np.array(order, np.int64), len(tracks))


def _natural(name: str) -> str:
    """A key that puts Stream 2 before Stream 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _bounds(track_of_row: Ints, *depths: Ints) -> dict[int, list[int]]:
    bounds: dict[int, list[int]] = defaultdict(list)
    firsts = group_starts(track_of_row, *depths).tolist()
    for first, stop in zip(firsts, [*firsts[1:], len(track_of_row)], strict=False):
        its = bounds[int(track_of_row[first])]
        its += [stop] if its else [first, stop]
    return bounds


def _flows(flows: pa.Table, host_ids: NDArray[np.int32], tasks: pa.Table) -> pa.Table:
    """Every arrow between two stored slices, those that launch a task included."""
    arrows = [(flows["kind"], host_ids[numbers(flows["source"])], host_ids[numbers(flows["target"])])]
    arrows += [
        (repeated_text(link, len(tasks)), numbers(tasks[link]), numbers(tasks["slice"])) for link in (LAUNCH, OPERATOR)
    ]
    return stacked(
        [
            tables.build(tables.FLOWS, {"kind": kinds, "source": sources, "target": targets}).filter(
                (sources >= 0) & (targets >= 0)
            )
            for kinds, sources, targets in arrows
        ]
    )
