"""Orders device tasks, and derives their waits, limiting pipes and lanes."""

import re

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from npuscope.columns.arrays import Ints, Mask, equals, matches, null_where, numbers, reordered, text, with_columns
from npuscope.columns.joins import distinct_rows
from npuscope.columns.sorting import group_starts, sort_order
from npuscope.importer.clock import Clock, spans
from npuscope.importer.plausible import has_impossible_pmu
from npuscope.schema import tables
from npuscope.schema.json_values import exact
from npuscope.schema.rows import Track
from npuscope.schema.vocabulary import COMMUNICATION, COMPUTE, OTHER, Role

_PIPE_RATIO = re.compile(rf"{tables.PMU_PREFIX}((?:ai[cv]_)?(?:mac|vec|scalar|mte[123]|fixpipe))(?:_exe)?_ratio")


def ordered_tasks(tasks: pa.Table, clock: Clock) -> pa.Table:
    starts, ends = spans(tasks)
    kept = np.flatnonzero(clock.keeps("device tasks", starts, ends, is_loss=True))
    tasks = reordered(tasks, kept[sort_order(starts[kept])])
    tasks = with_columns(tasks, start_ns=numbers(tasks["start_ns"]) - clock.first)
    drives_collective = matches(tasks["name"], "(?:Aicpu|Aiv)Kernel$") | numbers(tasks["group"].is_valid())
    is_computing = equals(tasks["kind"], COMPUTE) & ~drives_collective
    tasks, pipes = tasks.drop_columns("listed_as"), _busiest_pipes(tasks, has_impossible_pmu(tasks, clock.report))
    return with_columns(tasks, wait_ns=_waits(tasks), is_computing=is_computing, **pipes)


def _waits(tasks: pa.Table) -> pa.Array:
    """The gap since the device's previous kernel or collective ended, across streams. Other tasks have none."""
    is_other = equals(tasks["kind"], OTHER)
    work = np.flatnonzero(~is_other)
    runs, devices = numbers(tasks["run"])[work], numbers(tasks["device_id"])[work]
    order = sort_order(runs, devices)
    starts, ends = (times[work[order]] for times in spans(tasks))
    gaps = np.maximum(starts - np.roll(ends, 1), 0)
    gaps[group_starts(runs[order], devices[order])] = 0
    waits = np.zeros(len(tasks), np.int64)
    waits[work[order]] = gaps
    return null_where(waits, is_other)


def _busiest_pipes(tasks: pa.Table, is_left_out: Mask) -> dict[str, pa.Array]:
    ratio_columns = [match for name in tasks.column_names if (match := _PIPE_RATIO.fullmatch(name))]
    pipes, highest = np.full(len(tasks), -1, np.int8), np.zeros(len(tasks))
    for code, match in enumerate(ratio_columns):
        ratios = numbers(tasks[match[0]])
        wins = (ratios > highest) & np.isfinite(ratios) & ~is_left_out
        np.putmask(pipes, wins, code)
        np.putmask(highest, wins, ratios)
    return {
        "limiting_pipe": text(pipes, [match[1] for match in ratio_columns]),
        "pipe_ratio": null_where(highest, pipes < 0),
    }


def device_lanes(tasks: pa.Table) -> tuple[list[Track], Ints]:
    """A lane per stream, and per group of the tasks that have no stream; and each task's lane."""
    streams = numbers(tasks["stream_id"])
    streamless = streams < 0
    keys = [numbers(tasks["run"]), numbers(tasks["device_id"]), streams]
    keys += [np.where(streamless, numbers(tasks[name]), 0) for name in ("kind", "group")]
    lane_of_task, examples = distinct_rows(*keys)
    lanes = []
    for task in tasks.select(["run", "rank", "device_id", "stream_id", "kind", "group"]).take(examples).to_pylist():
        device, stream = task["device_id"], task["stream_id"]
        name = _streamless_name(task["kind"], task["group"]) if stream is None else f"Stream {stream}"
        lane = Track("Device" if device is None else f"Device {device}", name, device_id=device, role=Role.TASKS)
        lanes.append(replace(lane, run=task["run"], rank=task["rank"], stream_id=exact(stream), holds_tasks=True))
    return lanes, lane_of_task


def _streamless_name(kind: str, group: str | None) -> str:
    name = {COMPUTE: "Kernels", COMMUNICATION: "Collectives"}.get(kind, "Other tasks")
    return name if group is None else f"{name}, {group}"
