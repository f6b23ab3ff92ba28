"""Builds the tables about collectives: one row for each call on each device, its pieces, and the summaries."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import (
    TEXT,
    Ints,
    contiguous,
    equals,
    first_known,
    numbers,
    reordered,
    stacked,
    with_columns,
    within,
)
from npuscope.columns.joins import find, innermost, key, lookup, ordinals
from npuscope.columns.sorting import inverse, sort_order
from npuscope.importer.clock import Clock, spans
from npuscope.importer.process_groups import ProcessGroups
from npuscope.importer.summary_runs import Summarised, devices_of
from npuscope.schema import tables
from npuscope.schema.collectives import hash_digits, operations
from npuscope.schema.rows import Parallelism, ProcessGroup, Track, to_table
from npuscope.schema.vocabulary import COMMUNICATION, Role

_EDGE_NS = 2
"""A trace rounds the times of a collective and of its pieces apart."""
_SAME_DURATION_NS = 2000
_FROM_TASKS = ("run", "device_id", "step", "name", "start_ns", "duration_ns", "slice", "group")
_SUMMARY_COLUMNS = [name for name in tables.SUMMARY_CALLS.names if name.startswith("summary_")]


def communication_tables(
    tasks: pa.Table, slices: pa.Table, steps: pa.Table, tracks: list[Track], summarised: Summarised, clock: Clock
) -> dict[str, pa.Table]:
    """Also gives the tasks, without the columns that have moved to `transfers`."""
    extra = {
        name.removeprefix(tables.TRANSFER_PREFIX): tasks[name]
        for name in tasks.column_names
        if name.startswith(tables.TRANSFER_PREFIX)
    }
    rows = np.flatnonzero(equals(tasks["kind"], COMMUNICATION))
    # Steps that were found, and not marked, may begin at another collective on each rank.
    is_found = np.isin(numbers(tasks["run"])[rows], numbers(steps["run"].filter(steps["found_by"].is_valid())))
    calls = with_columns(
        tasks.select(_FROM_TASKS).take(rows),
        step=within(np.where(is_found, -1, numbers(tasks["step"])[rows])),
        task=rows.astype(np.int32),
        group_hash=extra["group_hash"].take(rows) if "group_hash" in extra else pa.nulls(len(rows), TEXT),
    )
    summaries = with_columns(summarised.calls, start_ns=numbers(summarised.calls["start_ns"]) - clock.first)
    calls = stacked([_with_summaries(calls, summaries), _without_tasks(summaries, slices, tracks, summarised)])
    calls = reordered(calls, sort_order(*(numbers(calls[name]) for name in ("run", "device_id", "start_ns"))))

    groups = ProcessGroups(summarised.runs, summarised.jobs)
    links = with_columns(summarised.links, run=summarised.links["owner"].cast(tables.ROW))
    links = with_columns(links, group=pa.nulls(len(links), TEXT))
    call_groups, link_groups = np.split(groups.of(stacked([_mentions(calls), _mentions(links)])), [len(calls)])
    calls = with_columns(calls, process_group=call_groups, operation=operations(calls["name"]))
    links = with_columns(links, process_group=link_groups, operation=operations(links["name"]))
    return {
        "tasks": tasks.drop_columns([tables.TRANSFER_PREFIX + name for name in extra]),
        "transfers": _transfers(tasks, extra, numbers(calls["task"])),
        "communication_calls": calls.drop_columns(["group", "group_hash"]),
        "summary_links": links.select(tables.STORED["summary_links"].names),
        "summary_steps": summarised.steps.rename_columns({"owner": "run"}),
        "parallelism": to_table(groups.parallelism(), Parallelism),
        "process_groups": to_table(groups.rows, ProcessGroup),
    }


def _mentions(table: pa.Table) -> pa.Table:
    digits = hash_digits(table["name"], table["group_hash"])
    return pa.table({"run": table["run"], "digits": digits, "group_hash": table["group_hash"], "group": table["group"]})


def _with_summaries(calls: pa.Table, summaries: pa.Table) -> pa.Table:
    """Adds the sizes in a run's summary to its collectives of the same name and duration."""
    found = np.full(len(calls), -1)
    if len(calls) and len(summaries):
        summaries = summaries.sort_by("start_ns")
        names = numbers(pa.chunked_array([*calls["name"].chunks, *summaries["name"].chunks]))
        ours, theirs = np.split(key(np.append(numbers(calls["run"]), numbers(summaries["owner"])), names), [len(calls)])
        found = find((theirs, ordinals(theirs)), (ours, ordinals(ours)))
        errors = lookup(numbers(summaries["duration_ns"]), found) - numbers(calls["duration_ns"])
        found[np.abs(errors) > _SAME_DURATION_NS + numbers(calls["duration_ns"]) // 100] = -1
    own = summaries.take(within(found))
    return with_columns(
        calls,
        step=pc.coalesce(calls["step"], own["step"]),
        group_hash=first_known(own["group_hash"], calls["group_hash"]),
        **{name: own[name] for name in _SUMMARY_COLUMNS},
    )


def _without_tasks(summaries: pa.Table, slices: pa.Table, tracks: list[Track], summarised: Summarised) -> pa.Table:
    """The collectives that only a summary has, each with its slice. One that the clock set aside has none."""
    lanes = [track for track in tracks if track.role == Role.COLLECTIVES]
    rows = np.concatenate([np.arange(0), *(np.arange(lane.bounds[0], lane.bounds[-1]) for lane in lanes)])
    runs = np.repeat([lane.run for lane in lanes], [lane.count for lane in lanes]).astype(np.int64)
    owners = numbers(summaries["owner"])
    times = ("start_ns", "duration_ns")
    found = find(
        (runs, *(numbers(slices[name])[rows] for name in times)),
        (owners, *(numbers(summaries[name]) for name in times)),
    )
    return with_columns(
        summaries.drop_columns("owner"),
        run=owners.astype(np.int32),
        device_id=within(devices_of(summarised.steps, len(summarised.runs))[owners].astype(np.int32)),
        slice=lookup(rows, found).astype(np.int32),
        group=pa.nulls(len(summaries), TEXT),
        task=pa.nulls(len(summaries), tables.ROW),
    ).filter(found >= 0)


def _transfers(tasks: pa.Table, extra: dict[str, pa.ChunkedArray], task_of_call: Ints) -> pa.Table:
    """A group runs one collective at a time, so a piece belongs to the one on its lane that holds its start."""
    if "operation" not in extra or not len(pieces := np.flatnonzero(numbers(extra["operation"].is_valid()))):
        return tables.STORED["transfers"].empty_table()
    calls = task_of_call[task_of_call >= 0]
    rows = np.append(calls, pieces)
    lanes = numbers(extra["lane"])[rows] if "lane" in extra else np.zeros(len(rows), np.int64)
    own_lanes, piece_lanes = np.split(
        key(numbers(tasks["run"])[rows], numbers(tasks["device_id"])[rows], lanes), [len(calls)]
    )
    starts, ends = spans(tasks)
    found = innermost(own_lanes, starts[calls] - _EDGE_NS - 1, ends[calls] + _EDGE_NS, piece_lanes, starts[pieces])
    call_of_task = inverse(task_of_call, len(tasks) + 1)
    columns = {name: contiguous(extra[name]).take(pieces) for name in tables.TRANSFERS.names if name in extra}
    call = within(lookup(call_of_task[calls], found))
    return pa.table({"id": np.arange(len(pieces)), "task": pieces, "call": call, **columns})
