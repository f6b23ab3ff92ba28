"""Turns decoded parts into one profile's sorted and indexed tables."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import null_where, numbers, shifted, with_columns
from npuscope.importer.clock import Clock, choose_clock
from npuscope.importer.lanes import lay_out_lanes
from npuscope.importer.pools import store_pools, totals_as_counters
from npuscope.importer.steps import with_steps
from npuscope.importer.tasks import ordered_tasks
from npuscope.schema.manifest import Manifest, Run, StoredTrack
from npuscope.schema.part import Part, merge_parts
from npuscope.schema.report import Report


def assemble(parts: Sequence[Part], report: Report) -> tuple[Manifest, dict[str, pa.Table]]:
    """Stored times count from the origin. Beyond the decoders' columns:

    - `tasks`, by start: `run`, `rank`, `wait_ns`, `limiting_pipe`, `pipe_ratio` and `slice`;
      `launch` and `operator` are rows of the stored `slices`.
    - `slices`, by track, depth and start, with one for each task: `depth` and `task`.
    - `flows` also holds the arrows of kind `launch` and `operator`. `steps` has `run`.
    """
    processes = sorted(
        (part for part in parts if not part.graph_tables), key=lambda part: (part.rank is None, part.rank or 0)
    )
    files = [part.files for part in processes]
    processes = [merge_parts([part, totals_as_counters(part)]) for part in processes]
    runs = [Run(number, part.name, part.rank, part.level, part.devices) for number, part in enumerate(processes)]
    merged = merge_parts([*processes, *(part for part in parts if part.graph_tables)])
    found = choose_clock(merged, report)
    clock = found or Clock(0, 0, report)

    run_of_task = _run_of_row([len(part.tasks) for part in processes])
    ranks = np.array([-1 if run.rank is None else run.rank for run in runs], np.int64)[run_of_task]
    tasks = ordered_tasks(with_columns(merged.tasks, run=run_of_task, rank=null_where(ranks, ranks < 0)), clock)
    tracks = [StoredTrack(0, run, track, []) for run, part in enumerate(processes) for track in part.tracks]
    tracks, tables = lay_out_lanes(merged, tasks, tracks, clock)

    steps = with_columns(merged.steps, run=_run_of_row([len(part.steps) for part in processes]))
    steps = steps.filter(clock.keeps("steps", numbers(steps["start_ns"]), numbers(steps["end_ns"])))
    tables["steps"] = shifted(steps, {"start_ns": -clock.first, "end_ns": -clock.first})
    tables["tasks"] = with_steps(tables["tasks"], tables["slices"], tables["steps"])

    run_of_pool: list[int | None] = [run for run, part in enumerate(processes) for _ in part.pools]
    run_of_pool += [None] * (len(merged.pools) - len(run_of_pool))
    pools, pool_tables = store_pools(merged.pools, run_of_pool, clock)
    tables |= pool_tables | merged.graph_tables | {"args": merged.args}

    for run in set(range(len(runs))) - {track.run for track in tracks} - {pool.run for pool in pools}:
        _report_set_aside(files[run], report)

    counted = ("tasks", "slices", "flows", "counters", "lifetimes", "graphs", "nodes", "findings")
    counts = {name: len(tables.get(name, ())) for name in counted} | {"tracks": len(tracks), "pools": len(pools)}
    origin, duration = (found.first, found.last - found.first) if found else (None, None)
    return Manifest(origin, duration, runs, tracks, pools, counts, report), tables


def _report_set_aside(paths: list[str], report: Report) -> None:
    for file in [report.files[path] for path in paths if path in report.files and report.files[path].used]:
        report.skip(file.path, file.kind, "All its events were set aside, as the notes explain. Upload it alone.")


def _run_of_row(lengths: list[int]) -> np.ndarray[tuple[int], np.dtype[np.int32]]:
    return np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
