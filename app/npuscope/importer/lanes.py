"""Sorts slices and counters into their tracks, and indexes them for zooming."""

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from npuscope.columns.arrays import (
    Ints,
    contiguous,
    null_where,
    numbers,
    reordered,
    repeated_text,
    stacked,
    text,
    with_columns,
)
from npuscope.columns.depths import lay_out
from npuscope.columns.range_maxima import build_index
from npuscope.columns.sorting import group_starts, inverse, sort_order
from npuscope.importer.clock import Clock, spans
from npuscope.importer.tasks import device_lanes
from npuscope.schema import tables
from npuscope.schema.manifest import StoredTrack
from npuscope.schema.part import Part
from npuscope.schema.privacy import without_homes

HOST_ORDER = {"Python": 0, "CANN": 1}
LARGEST_SAMPLE = 2.0**53


def lay_out_lanes(
    part: Part, tasks: pa.Table, tracks: list[StoredTrack], clock: Clock
) -> tuple[list[StoredTrack], dict[str, pa.Table]]:
    """The tracks in display order, and the tables that draw them, with `tasks` linked to their slices."""
    lanes, lane_of_task = device_lanes(tasks)
    host_rows = np.flatnonzero(clock.keeps("host slices", *spans(part.slices)))
    host = part.slices if len(host_rows) == len(part.slices) else reordered(part.slices, host_rows)
    host = with_columns(host, start_ns=numbers(host["start_ns"]) - clock.first, task=pa.nulls(len(host), pa.int32()))
    names = contiguous(host["name"])  # those of Python frames hold source paths
    labels = without_homes(names.dictionary)
    host = with_columns(host, name=names if labels == names.dictionary else text(numbers(names), labels))
    device = pa.table(
        {
            "track": (lane_of_task + len(tracks)).astype(np.int32),
            **{name: tasks[name] for name in ("name", "start_ns", "duration_ns")},
            "category": tasks["kind"],
            "args": tasks["args"],
            "task": np.arange(len(tasks), dtype=np.int32),
        }
    )
    slices, counters = stacked([host, device]), _usable_samples(part.counters, clock)
    tracks, track_ids = _in_display_order(tracks + lanes, slices, counters)

    slices = with_columns(slices, track=track_ids[numbers(slices["track"])])
    order, depths = lay_out(*(numbers(slices[name]) for name in ("track", "start_ns", "duration_ns")))
    slices = with_columns(reordered(slices, order), depth=depths.astype(np.int32))
    _set_bounds(tracks, numbers(slices["track"]), depths)
    slice_ids = inverse(order, len(order))
    host_ids = np.full(len(part.slices) + 1, -1, np.int32)  # the spare last entry takes the -1 of a null link
    host_ids[host_rows] = slice_ids[: len(host)]
    links = {name: host_ids[numbers(tasks[name])] for name in ("launch", "operator")}
    tasks = with_columns(
        tasks, slice=slice_ids[len(host) :], **{name: null_where(ids, ids < 0) for name, ids in links.items()}
    )

    counters = with_columns(counters, track=track_ids[numbers(counters["track"])])
    counters = reordered(counters, sort_order(numbers(counters["track"]), numbers(counters["at_ns"])))
    _set_bounds(tracks, numbers(counters["track"]), np.zeros(len(counters), np.int64))
    values = numbers(counters["value"])
    return tracks, {
        "tasks": tasks,
        "slices": slices,
        "flows": _flows(part.flows, host_ids, tasks),
        "counters": counters,
        "longest_slices": pa.table({"row": build_index(numbers(slices["duration_ns"]))}),
        "counter_extremes": pa.table({"highest": build_index(values), "lowest": build_index(-values)}),
    }


def _usable_samples(counters: pa.Table, clock: Clock) -> pa.Table:
    times = numbers(counters["at_ns"])
    sane = np.abs(numbers(counters["value"])) < LARGEST_SAMPLE
    message = "Some counter samples are not finite numbers below 2^53; they are set aside."
    clock.report.note("bad-counter-value", "warning", message, len(sane) - int(np.count_nonzero(sane)))
    kept = sane & clock.keeps("counter samples", times, times)
    counters = with_columns(counters, at_ns=times - clock.first)
    return counters if kept.all() else counters.filter(kept)


def _in_display_order(
    tracks: list[StoredTrack], slices: pa.Table, counters: pa.Table
) -> tuple[list[StoredTrack], NDArray[np.int32]]:
    """Numbers the tracks that have rows: by run, then host, device and counters. Also gives each old track's id."""
    used = sum(np.bincount(numbers(table["track"]), minlength=len(tracks)) for table in (slices, counters))

    def place(position: int) -> tuple[object, ...]:
        track = tracks[position]
        process = track.info.process
        section = (track.info.kind == "counter", track.holds_tasks, HOST_ORDER.get(process, len(HOST_ORDER)))
        return track.run, section, _natural(process), track.info.device_id or 0, _natural(track.info.name)

    order = sorted(np.flatnonzero(used).tolist(), key=place)
    for track_id, position in enumerate(order):
        tracks[position].id = track_id
    return [tracks[position] for position in order], inverse(np.array(order, np.int64), len(tracks))


def _natural(name: str) -> str:
    """A key that puts Stream 2 before Stream 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _set_bounds(tracks: list[StoredTrack], track_of_row: Ints, depths: Ints) -> None:
    firsts = group_starts(track_of_row, depths).tolist()
    for first, stop in zip(firsts, [*firsts[1:], len(depths)], strict=False):
        bounds = tracks[track_of_row[first]].bounds
        bounds += [stop] if bounds else [first, stop]


def _flows(flows: pa.Table, host_ids: NDArray[np.int32], tasks: pa.Table) -> pa.Table:
    """Every arrow between two stored slices, those that launch a task included."""
    arrows = [(flows["kind"], host_ids[numbers(flows["source"])], host_ids[numbers(flows["target"])])]
    arrows += [
        (repeated_text(link, len(tasks)), numbers(tasks[link]), numbers(tasks["slice"]))
        for link in ("launch", "operator")
    ]
    return stacked(
        [
            tables.build(tables.FLOWS, {"kind": kinds, "source": sources, "target": targets}).filter(
                (sources >= 0) & (targets >= 0)
            )
            for kinds, sources, targets in arrows
        ]
    )
