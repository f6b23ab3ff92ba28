"""Turns decoded parts into one profile's sorted and indexed tables."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import asdict, replace

from npuscope.columns.arrays import contiguous, equals, numbers, shifted, with_columns
from npuscope.columns.range_maxima import build_index
from npuscope.importer.attribution import attribute
from npuscope.importer.captures import captures_of
from npuscope.importer.chains import asking_calls
from npuscope.importer.clock import Clock, choose_clock
from npuscope.importer.communication import communication_tables
from npuscope.importer.flops.counting import flop_columns
from npuscope.importer.graph_labels import label_graphs
from npuscope.importer.lanes import lay_out_lanes
from npuscope.importer.plausible import without_impossible_times
from npuscope.importer.pools import store_pools, totals_as_counters
from npuscope.importer.steps import with_steps
from npuscope.importer.summary_runs import place_summaries
from npuscope.importer.tasks import ordered_tasks
from npuscope.importer.unmarked import find_steps
from npuscope.schema import tables
from npuscope.schema.args import Args
from npuscope.schema.manifest import Manifest
from npuscope.schema.part import Part, merge_parts
from npuscope.schema.privacy import public, public_report, without_private_text
from npuscope.schema.report import Report
from npuscope.schema.rows import Device, PoolInfo, Run, Track, to_table
from npuscope.schema.vocabulary import COMPUTE

_COUNTED = ("tasks", "slices", "flows", "counters", "lifetimes", "graphs", "nodes", "tracks", "pools")


def assemble(parts: Sequence[Part], report: Report, write: Callable[[dict[str, pa.Table]], None]) -> Manifest:
    """Writes the tables of `tables.STORED` and of `rows.py`, and the indexes that the timeline and the curves use.

    The parts give up their largest tables, so that each is freed once it is sorted.
    """
    only_summaries = [part for part in parts if part.summaries and part.is_empty]
    parts = [part for part in parts if not (part.summaries and part.is_empty)]
    processes = sorted(
        (part for part in parts if not part.graph_tables), key=lambda part: (part.rank is None, part.rank or 0)
    )
    for part in processes:
        part.tasks = without_impossible_times(part, report)
    summarised = place_summaries(processes, only_summaries, report)
    runs = summarised.runs
    compiled = [_as_run(part, None) for part in parts if part.graph_tables]
    nothing = Part("")
    merged = merge_parts([*map(_as_run, processes, runs), *compiled, _as_run(nothing, None), summarised.lanes])
    label_graphs(merged)
    for part in (*parts, *processes):
        part.tasks, part.slices, part.counters = nothing.tasks, nothing.slices, nothing.counters
    found = choose_clock(merged, report)
    clock = found or Clock(0, 0, report)

    merged.slices, stored = _split_stacks(merged.slices)
    merged.tasks = ordered_tasks(merged.tasks, clock)
    tracks, lanes = lay_out_lanes(merged, merged.tasks, clock)
    steps = merged.steps.filter(
        clock.keeps("steps", numbers(merged.steps["start_ns"]), numbers(merged.steps["end_ns"]))
    )
    steps = shifted(steps, {"start_ns": -clock.first, "end_ns": -clock.first})
    calls = asking_calls(lanes, tracks)
    with ThreadPoolExecutor(1) as thread:
        attributing = thread.submit(attribute, stored | lanes, tracks, Args(merged.args), calls)
        tasks, steps = find_steps(lanes["tasks"], lanes["slices"], tracks, tables.build(tables.STORED["steps"], steps))
        tasks, periods = with_steps(tasks, lanes["slices"], calls, steps)
        communication = communication_tables(tasks, lanes["slices"], steps, tracks, summarised, clock)
        stored["longest_slices"] = pa.table({"row": build_index(numbers(lanes["slices"]["duration_ns"]))})
        # These are most of the bytes, and can be written while the tasks are attributed.
        stored |= {name: table for name, table in lanes.items() if name != "tasks"} | {"args": merged.args}
        write(early := _in_stored_form(stored))
    devices = [
        replace(device, run=run.id) for run, part in zip(runs, processes, strict=False) for device in part.devices
    ]
    origins, operator_flops = attributing.result()
    tasks = with_columns(communication["tasks"], **origins, **flop_columns(lanes, tracks, devices, operator_flops))
    captures = captures_of(runs, tasks, communication["communication_calls"])
    runs = [replace(run, capture=capture) for run, capture in zip(runs, captures, strict=True)]
    pools, pool_tables = store_pools(merged.pools, clock)
    late = {name: table for name, table in tables.EMPTY.items() if name not in early}
    late |= pool_tables | merged.graph_tables | communication | {"tasks": tasks, "steps": steps, "periods": periods}
    late["settings"] = pa.Table.from_pylist(
        [
            {"run": run, "name": name, "value": value}
            for run, part in enumerate(processes)
            for name, value in part.environment.items()
        ]
    )
    late |= {"runs": to_table(runs, Run), "devices": to_table(devices, Device)}
    late |= {"tracks": to_table(tracks, Track), "pools": to_table(pools, PoolInfo)}
    write(late := _in_stored_form(late))
    written = early | late

    for run in set(range(len(processes))) - {track.run for track in tracks} - {pool.run for pool in pools}:
        _report_set_aside(processes[run].files, report)
    snapshots = {pool.run for pool in pools if pool.axis == "event"}
    _note_ranks_without_kernels([run for run in runs if run.id not in snapshots], tasks, report)
    report.name_lost_files()
    origin, duration = (found.first, found.last - found.first) if found else (None, None)
    summary: dict[str, Any] = {
        "origin_ns": None if origin is None else str(origin),
        "duration_ns": duration,
        "complete": report.is_complete,
        "runs": [
            asdict(run) | {"name": name} for run, name in zip(runs, public(run.name for run in runs), strict=True)
        ],
        "ranks": sorted({run.rank for run in runs if run.rank is not None}),
        "devices": [
            asdict(one) | {"rank": runs[one.run].rank} for one in sorted(devices, key=lambda one: (one.run, one.id))
        ],
        "counts": {name: len(written[name]) for name in _COUNTED}
        | {"findings": int(numbers(written["checks"]["finding_count"]).sum())}
        | {"collectives": len(written["communication_calls"])},
    }
    return Manifest(origin, duration, public_report(report), summary)


def _in_stored_form(found: dict[str, pa.Table]) -> dict[str, pa.Table]:
    def converted(name: str, table: pa.Table) -> pa.Table:
        if not len(table):
            return tables.EMPTY.get(name, table)
        return without_private_text(tables.build(tables.STORED[name], table) if name in tables.STORED else table)

    return {name: converted(name, table) for name, table in found.items()}


def _as_run(part: Part, run: Run | None) -> Part:
    """The part with its run and rank on everything that it holds. A compiled graph belongs to no run."""
    part = merge_parts([part, totals_as_counters(part)])
    number, rank = (run.id, run.rank) if run else (None, None)

    def repeated(value: int | None, table: pa.Table) -> pa.Array:
        return pa.repeat(pa.scalar(value, pa.int32()), len(table))

    return replace(
        part,
        tasks=with_columns(part.tasks, run=repeated(number, part.tasks), rank=repeated(rank, part.tasks)),
        steps=with_columns(part.steps, run=repeated(number, part.steps)),
        tracks=[replace(track, run=number, rank=rank) for track in part.tracks],
        pools=[replace(pool, info=replace(pool.info, run=number, rank=rank)) for pool in part.pools],
    )


def _note_ranks_without_kernels(runs: list[Run], tasks: pa.Table, report: Report) -> None:
    """A run with no kernels is no loss if its rank has as many runs with kernels as any other rank."""
    working = set(pc.unique(numbers(tasks["run"])[equals(tasks["kind"], COMPUTE)]).to_pylist())
    of_rank = Counter(run.rank for run in runs if run.id in working)
    most = max((count for rank, count in of_rank.items() if rank is not None), default=len(working))
    for run in (run for run in runs if not run.summary_only):
        is_lost = run.rank is not None and run.id not in working and of_rank[run.rank] < most
        report.note("rank-without-kernels", is_lost, rank=run.rank, run=run.name)


def _report_set_aside(paths: list[str], report: Report) -> None:
    for file in [report.files[path] for path in paths if path in report.files and report.files[path].used]:
        report.skip(file.path, file.kind, "All its events were set aside, as the notes explain. Upload it alone.", True)


def _split_stacks(slices: pa.Table) -> tuple[pa.Table, dict[str, pa.Table]]:
    """Files record a call stack as one text. This gives each slice a `stack` instead, and makes its two tables."""
    texts = contiguous(slices["call_stack"])
    lines = pc.split_pattern(pc.replace_substring(texts.dictionary, "\n", ";"), ";")
    names = pc.ascii_trim_whitespace(lines.values)
    is_frame = numbers(pc.binary_length(names)) > 0
    frames = names.filter(is_frame).dictionary_encode()
    offsets = np.append(0, np.cumsum(is_frame))[numbers(lines.offsets)]
    stacks = pa.ListArray.from_arrays(offsets.astype(np.int32), frames.indices)
    return with_columns(slices.drop_columns("call_stack"), stack=texts.indices), {
        "stacks": pa.table({"id": np.arange(len(stacks)), "frames": stacks}),
        "frames": pa.table({"id": np.arange(len(frames.dictionary)), "name": frames.dictionary}),
    }
