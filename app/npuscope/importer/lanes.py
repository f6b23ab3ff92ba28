"""Sorts slices and counters into their tracks, and indexes them for zooming."""

import re
from collections import defaultdict
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from numpy.typing import NDArray

from npuscope.columns.arrays import (
    Ints,
    Mask,
    contiguous,
    equals,
    numbers,
    release_memory,
    reordered,
    repeated_text,
    stacked,
    with_columns,
    within,
)
from npuscope.columns.depths import Rows, call_tree, lay_out
from npuscope.columns.range_maxima import build_index
from npuscope.columns.sorting import group_starts, inverse, sort_order
from npuscope.importer.clock import Clock, spans
from npuscope.importer.tasks import device_lanes
from npuscope.runtime.resources import usable_cores
from npuscope.schema import tables
from npuscope.schema.part import Part
from npuscope.schema.rows import Track
from npuscope.schema.vocabulary import LAUNCH, OPERATOR, PYTHON_FRAME, Role

_FIRST_ROLES: dict[Role | None, int] = {Role.FRAMEWORK: 0, Role.CANN: 1}
_DIGITS = re.compile(r"\d+")
BATCH_ROWS = 1 << 16
MANY_SLICES = 1 << 19
"""With fewer, touching released memory again costs more than the release saves."""
LARGEST_SAMPLE = 2.0**53


def lay_out_lanes(part: Part, tasks: pa.Table, clock: Clock) -> tuple[list[Track], dict[str, pa.Table]]:
    """The tracks in display order, and the tables that draw them, with `tasks` linked to their slices."""
    lanes, lane_of_task = device_lanes(tasks)
    is_kept = clock.keeps("host slices", *spans(part.slices))
    slices = _take_slices(part, is_kept, tasks, lane_of_task, clock)
    counters, host_count = _usable_samples(part.counters, clock), len(slices) - len(tasks)
    tracks, track_ids = _in_display_order(part.tracks + lanes, slices, counters)
    slices, counters = (with_columns(one, track=track_ids.take(numbers(one["track"]))) for one in (slices, counters))
    if len(slices) > MANY_SLICES:
        release_memory()
    with ThreadPoolExecutor(usable_cores()) as threads:
        samples = threads.submit(_indexed_samples, counters)
        part.counters = counters = tables.COUNTERS.empty_table()  # to free them once they are sorted
        slices, slice_ids, range_depths = _nested(slices, len(tracks), threads)

    host_ids = np.full(len(is_kept) + 1, -1, np.int32)  # the spare last entry takes the -1 of a null link
    host_ids[:-1][is_kept] = slice_ids[:host_count]
    links = {name: host_ids[numbers(tasks[name])] for name in (LAUNCH, OPERATOR)}
    tasks = with_columns(tasks, slice=slice_ids[host_count:], **{name: within(ids) for name, ids in links.items()})

    counters = samples.result()["counters"]
    bounds = _bounds(numbers(slices["track"]), numbers(slices["depth"])) | _bounds(numbers(counters["track"]))
    for number, rows in bounds.items():
        extent = {"bounds": tuple(rows), "count": rows[-1] - rows[0], "depths": len(rows) - 1}
        tracks[number] = replace(tracks[number], id=number, range_depths=int(range_depths[number]), **extent)
    return tracks, samples.result() | {"tasks": tasks, "slices": slices, "flows": _flows(part.flows, host_ids, tasks)}


def _take_slices(part: Part, is_kept: Mask, tasks: pa.Table, lane_of_task: Ints, clock: Clock) -> pa.Table:
    """The host's slices and then one for each task. The part gives its own up, so that they are not held twice."""
    host, part.slices = part.slices, part.slices.schema.empty_table()
    host = host if is_kept.all() else host.filter(is_kept)
    host = with_columns(host, start_ns=numbers(host["start_ns"]) - clock.first, task=pa.nulls(len(host), pa.int32()))
    device = pa.table(
        {
            "track": (lane_of_task + len(part.tracks)).astype(np.int32),
            **{name: tasks[name] for name in ("name", "start_ns", "duration_ns", "args")},
            "category": tasks["kind"],
            "task": np.arange(len(tasks), dtype=np.int32),
        }
    )
    return stacked([host, device]).combine_chunks()


def _nested(slices: pa.Table, track_count: int, threads: Executor) -> tuple[pa.Table, Rows, Rows]:
    """The slices in stored order with their place in the call tree, each one's new id, and each `range_depths`."""
    range_depths = np.zeros(track_count, np.int32)
    order, parents, uncrossed, depths = _nest_in_batches(slices, range_depths, threads)
    ids = inverse(order, len(order) + 1)
    ordered = threads.map(lambda column: contiguous(column).take(order), slices.columns)
    nesting = {"parent": within(ids.take(parents)), "uncrossed_ns": uncrossed, "depth": depths}
    return pa.table(dict(zip(slices.column_names, ordered, strict=True)) | nesting), ids[:-1], range_depths


def _nest_in_batches(slices: pa.Table, range_depths: Rows, threads: Executor) -> list[NDArray[Any]]:
    """Tracks do not affect each other, so batches of them are nested side by side."""
    columns = [numbers(slices[name]) for name in ("track", "start_ns", "duration_ns")]
    columns += [numbers(slices["task"].is_valid()), equals(slices["category"], PYTHON_FRAME)]
    ends = np.cumsum(np.bincount(columns[0]))
    cuts = np.unique(ends[ends.searchsorted(np.arange(BATCH_ROWS, len(slices), BATCH_ROWS))])
    batches = np.split(sort_order(columns[0]).astype(np.int32), cuts[cuts < len(slices)])
    results = threads.map(partial(_nest, columns, range_depths), batches)
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


def _nest(columns: list[NDArray[Any]], range_depths: Rows, rows: Ints) -> tuple[NDArray[Any], ...]:
    """The rows of some tracks in stored order, with their parents, uncrossed times and depths. Sets `range_depths`.

    A range such as `ProfilerStep#1` opens in one Python frame and closes in another. Such ranges get the top rows of
    their track, so that each frame can lie directly under its caller.
    """
    tracks, starts, durations, is_task, is_frame = (column.take(rows) for column in columns)
    parents, uncrossed, (crossed, crossing) = call_tree(tracks, starts, durations)
    parents[(durations == 0) & is_task] = -1  # an event at a kernel's edge is not part of it
    is_main = np.ones(len(rows), np.bool_)
    is_main[np.where(is_frame[crossed], crossing, crossed)[is_frame[crossed] != is_frame[crossing]]] = False

    # An instant at an edge of its parent is laid out as if it were just inside.
    instants = np.flatnonzero((durations == 0) & (parents >= 0))
    instants = instants[durations[parents[instants]] > 1]
    first, length = starts[parents[instants]], durations[parents[instants]]
    starts[instants] = np.clip(starts[instants], first + 1, first + length - 1)
    order, depths = lay_out(2 * tracks + is_main, starts, durations)
    del starts, durations
    tracks, is_main = tracks[order], is_main[order]
    np.maximum.at(range_depths, tracks[~is_main], depths[~is_main] + 1)
    depths += range_depths.take(tracks) * is_main
    return rows[order], np.append(rows, np.int32(-1))[parents[order]], uncrossed[order], depths


def _indexed_samples(counters: pa.Table) -> dict[str, pa.Table]:
    counters = reordered(counters, sort_order(numbers(counters["track"]), numbers(counters["at_ns"])))
    values = numbers(counters["value"])
    extremes = pa.table({"highest": build_index(values), "lowest": build_index(-values)})
    return {"counters": counters, "counter_extremes": extremes}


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
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name)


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
