"""Gives each task its step, and each step its period on each device."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, Mask, equals, matches, numbers, stacked, with_columns, within
from npuscope.columns.groups import group_by
from npuscope.columns.joins import distinct, key, lookup
from npuscope.columns.sorting import rows_by_key
from npuscope.importer.clock import spans
from npuscope.schema import tables
from npuscope.schema.vocabulary import COMMUNICATION, COMPUTE

_BEFORE = -(1 << 62)
_ROUNDING_NS = 1000
_COPY = "(?i)^(gpu_)?mem(cpy|set)"
_PERIODS = tables.STORED["periods"]


class _Tasks(NamedTuple):
    """One device's tasks, in order of start."""

    starts: Ints
    ends: Ints
    asked_at: Ints
    """When the host asked for it, or -1 if no call says so."""
    steps: Ints
    is_listed: Mask
    """A kernel or a collective. Copies are work too."""
    is_work: Mask
    in_graph: Mask

    def take(self, rows: Ints | Mask) -> "_Tasks":
        return _Tasks._make(column[rows] for column in self)


def with_steps(tasks: pa.Table, slices: pa.Table, calls: Ints, marks: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The tasks with their steps, and the table of periods. `calls` are the tasks' asking calls."""
    in_graph = is_in_graph(tasks)
    is_listed = equals(tasks["kind"], COMPUTE, COMMUNICATION)
    is_work = is_listed | is_copy(tasks)
    asked_at = np.where(in_graph, -1, numbers(slices["start_ns"].take(within(calls))))
    steps, periods = numbers(tasks["step"]).copy(), [_PERIODS.empty_table()]
    everything = _Tasks(*spans(tasks), asked_at, steps, is_listed, is_work, in_graph)
    marks, runs, devices = marks.sort_by("start_ns"), numbers(tasks["run"]), numbers(tasks["device_id"])
    marks_of_run = rows_by_key(numbers(marks["run"]))
    for rows in rows_by_key(key(runs, devices)).values():
        own = everything if len(rows) == len(tasks) else everything.take(rows)
        run, device = int(runs[rows[0]]), int(devices[rows[0]])
        its_marks = marks.take(marks_of_run.get(run, rows[:0]))
        host_marks = its_marks.filter(its_marks["device_id"].is_null())
        iterations = _iterations(its_marks, device)
        own = own._replace(steps=_steps(own, host_marks, iterations))
        steps[rows] = own.steps
        found = _periods(own, host_marks)
        place = {"run": np.full(len(found["step"]), run), "device_id": within(np.full(len(found["step"]), device))}
        periods.append(tables.build(_PERIODS, found | place))
    return with_columns(tasks, step=within(steps)), stacked(periods)


def _iterations(marks: pa.Table, device: int) -> pa.Table:
    """Each model counts its own. Those of one number are one step, unless such steps would overlap."""
    own = marks.filter(numbers(marks["device_id"]) == max(device, 0))
    ids, same = numbers(own["step"]), group_by(numbers(own["step"]))
    starts, ends = same.minima(numbers(own["start_ns"])), same.maxima(numbers(own["end_ns"]))
    merged = pa.table({"step": same.minima(ids), "start_ns": starts, "end_ns": ends}).sort_by("start_ns")
    overlaps = numbers(merged["start_ns"])[1:] < numbers(merged["end_ns"])[:-1] - _ROUNDING_NS
    return merged[:0] if overlaps.any() else merged


def is_copy(tasks: pa.Table) -> Mask:
    return matches(tasks["name"], "^MEM(CPY|SET)") | matches(tasks["runtime_type"], _COPY)


def is_in_graph(tasks: pa.Table) -> Mask:
    """A graph is launched once, when it is loaded or captured, and that call says nothing of when it is replayed.

    Its tasks have a model id, or else run again under one launch and global task id. All tasks of such a launch count,
    since a collective has no id of its own.
    """
    launches, ids = numbers(tasks["launch"]), numbers(tasks["global_task_id"])
    rows = np.flatnonzero((launches >= 0) & (ids >= 0))
    rows = rows[np.bincount(launches[rows])[launches[rows]] > 1]
    _, places = distinct(key(launches[rows], ids[rows]))
    replayed = launches[rows[np.bincount(places)[places] > 1]]
    in_graph: Mask = (numbers(tasks["model_id"]) >= 0) | np.isin(launches, replayed)
    return in_graph


def _is_from_before_the_capture(tasks: _Tasks) -> Mask:
    """Work with no launch call that starts before the device's first launched work."""
    launched = tasks.starts[tasks.is_work & (tasks.asked_at >= 0)]
    first = launched[0] if len(launched) else _BEFORE
    return tasks.is_work & (tasks.asked_at < 0) & ~tasks.in_graph & (tasks.starts < first)


def _steps(tasks: _Tasks, host_marks: pa.Table, iterations: pa.Table) -> Ints:
    """A step that the file states comes first. A task with no known launch joins the step that the device was in."""
    marks, steps = host_marks if len(host_marks) or (tasks.steps >= 0).any() else iterations, tasks.steps
    if len(marks):
        ids, firsts, lasts = (numbers(marks[name]) for name in ("step", "start_ns", "end_ns"))
        is_linked = (tasks.asked_at >= 0) & (marks is host_marks)
        places = firsts.searchsorted(tasks.asked_at, "right") - 1
        places[(tasks.asked_at > lasts[places]) | ~is_linked] = -1
        busy_until = lasts.copy()
        np.maximum.at(busy_until, places[places >= 0], tasks.ends[places >= 0])
        unlinked_starts = tasks.starts[~is_linked]
        running = np.maximum.accumulate(busy_until).searchsorted(unlinked_starts, "right")
        places[~is_linked] = np.where(firsts.take(running, mode="clip") <= unlinked_starts, running, -1)
        steps = np.where(steps >= 0, steps, np.append(ids, -1)[places])
    return np.where(_is_from_before_the_capture(tasks), -1, steps)


def _periods(tasks: _Tasks, host_marks: pa.Table) -> dict[str, pa.Array | Ints | Mask]:
    """Periods tile the run. A stall between two steps belongs to the later one."""
    work = tasks.take(tasks.is_work)
    in_step = work.steps >= 0
    if len(host_marks) and in_step.any() and np.isin(work.steps[in_step], numbers(host_marks["step"])).all():
        marks = host_marks.sort_by("step")
        ids, firsts, lasts = (numbers(marks[name]) for name in ("step", "start_ns", "end_ns"))
        asked_at = _asked_or_inferred(work, ids, lasts)
        order = np.argsort(asked_at, kind="stable")
        done = np.append(_BEFORE, np.maximum.accumulate(work.ends[order]))
        starts, ends = (np.maximum(times, done[asked_at[order].searchsorted(times)]) for times in (firsts, lasts))
        has_lead_in = np.ones(len(ids), np.bool_)
        if marks["found_by"][0].is_valid:
            # Such a capture begins in the middle of serving, and may lack the work that the device was still doing.
            first = np.argmax(in_step)
            place = ids.searchsorted(work.steps[first])
            starts[place], has_lead_in[place] = max(starts[place], work.starts[first]), False
            ids, starts, ends, has_lead_in = (column[place:] for column in (ids, starts, ends, has_lead_in))
    else:
        chosen = in_step if in_step.any() else ~in_step
        ids, places = distinct(work.steps[chosen])
        starts, ends = np.full(len(ids), -_BEFORE), np.full(len(ids), _BEFORE)
        np.minimum.at(starts, places, work.starts[chosen])
        np.maximum.at(ends, places, work.ends[chosen])
        order = np.lexsort((ids, starts))
        ids, starts, ends = ids[order], starts[order], np.maximum.accumulate(ends[order])
        has_lead_in = ids < 0
    # A step with no kernel or collective is not listed, so its time is a stall before the next one.
    breaks = np.cumsum((np.diff(ids, prepend=_BEFORE) != 1) | (np.diff(ends, prepend=_BEFORE) < 0))
    kept = np.isin(ids, work.steps[work.is_listed]) | (ids < 0)
    ids, starts, ends, follows = ids[kept], starts[kept], ends[kept], np.diff(breaks[kept], prepend=-1) == 0
    starts = np.where(follows, np.roll(ends, 1), starts)
    lead_ins = has_lead_in[kept] | follows
    return {"step": within(ids), "start_ns": starts, "end_ns": np.maximum(ends, starts), "has_lead_in": lead_ins}


def _asked_or_inferred(work: _Tasks, ids: Ints, range_ends: Ints) -> Ints:
    """Work with no launch call was asked for with the work before it, but no later than its own step's end."""
    is_known = work.asked_at >= 0
    earlier = np.maximum.accumulate(np.where(is_known, np.arange(len(is_known)), -1))
    step_ends = np.where(work.steps >= 0, range_ends.take(ids.searchsorted(work.steps), mode="clip") - 1, -_BEFORE)
    by_own_time = work.in_graph | (not is_known.any())
    inferred = np.where(by_own_time, np.minimum(work.starts, step_ends), lookup(work.asked_at, earlier, _BEFORE))
    return np.where(is_known, work.asked_at, inferred)
