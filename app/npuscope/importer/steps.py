"""Gives each task the step that launched it, where the source did not state one."""

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, Mask, numbers, with_columns, within
from npuscope.columns.joins import distinct, key
from npuscope.columns.sorting import rows_by_key


def with_steps(tasks: pa.Table, slices: pa.Table, steps: pa.Table) -> pa.Table:
    if not len(steps) or not tasks["step"].null_count:
        return tasks
    # The device lags behind the host, and the thread that launches lags behind the one that runs the operators.
    operators = numbers(tasks["operator"])
    causes = np.where(operators >= 0, operators, numbers(tasks["launch"]))
    causes[_is_in_graph(tasks)] = -1
    starts, runs = numbers(tasks["start_ns"]), numbers(tasks["run"])
    ends = starts + numbers(tasks["duration_ns"])
    asked_at = np.where(causes >= 0, numbers(slices["start_ns"]).take(causes), starts)
    steps, derived = steps.sort_by("start_ns"), np.full(len(tasks), -1)
    tasks_of_run = rows_by_key(runs)
    for run, marks in rows_by_key(numbers(steps["run"])).items():
        if (rows := tasks_of_run.get(run)) is not None:
            derived[rows] = _steps_of(steps.take(marks), asked_at[rows], ends[rows], causes[rows] >= 0)

    stated = numbers(tasks["step"])
    known = np.where(stated >= 0, stated, derived)
    return with_columns(tasks, step=within(known))


def _is_in_graph(tasks: pa.Table) -> Mask:
    """A graph is launched once, when it is loaded or captured, and that call says nothing of when it is replayed.

    Its tasks have a model id, or else betray it by running again under one launch and global task id. All tasks of such
    a launch count, since a collective has no id of its own.
    """
    launches, ids = numbers(tasks["launch"]), numbers(tasks["global_task_id"])
    rows = np.flatnonzero((launches >= 0) & (ids >= 0))
    rows = rows[np.bincount(launches[rows])[launches[rows]] > 1]
    _, places = distinct(key(launches[rows], ids[rows]))
    replayed = launches[rows[np.bincount(places)[places] > 1]]
    in_graph: Mask = (numbers(tasks["model_id"]) >= 0) | np.isin(launches, replayed)
    return in_graph


def _steps_of(steps: pa.Table, asked_at: Ints, ends: Ints, is_linked: Mask) -> Ints:
    """A task with no known launch joins the step that the device was working on when it started."""
    ids, host_starts, host_ends = (numbers(steps[name]) for name in ("step", "start_ns", "end_ns"))
    places = host_starts.searchsorted(asked_at, "right") - 1
    places[asked_at > host_ends[places]] = -1
    launched = is_linked & (places >= 0)
    busy_until = host_ends.copy()
    np.maximum.at(busy_until, places[launched], ends[launched])
    unlinked_starts = asked_at[~is_linked]
    running = np.maximum.accumulate(busy_until).searchsorted(unlinked_starts, "right")
    places[~is_linked] = np.where(host_starts.take(running, mode="clip") <= unlinked_starts, running, -1)
    return np.append(ids, -1)[places]
