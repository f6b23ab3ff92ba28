"""Gives steps to the runs that marked none: by a known marker, or else by repetition."""

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, equals, numbers, repeated_text, stacked, with_columns, within
from npuscope.columns.joins import key
from npuscope.columns.sorting import rows_by_key
from npuscope.importer.clock import spans
from npuscope.importer.markers import known_marker_steps
from npuscope.importer.repetition import repeating_steps
from npuscope.schema import tables
from npuscope.schema.rows import Track
from npuscope.schema.vocabulary import COMMUNICATION, REPETITION

_STEPS = tables.STORED["steps"]


def find_steps(
    tasks: pa.Table, slices: pa.Table, tracks: list[Track], marks: pa.Table, single_kernel: bool = False
) -> tuple[pa.Table, pa.Table]:
    """The tasks with the steps that repetition gives them, and the marks with the steps that were found.

    A device that runs only one kernel shows no sign of where a step ends. `single_kernel` makes each run of it a step.
    """
    marked = {*marks["run"].unique().to_pylist(), *tasks["run"].filter(tasks["step"].is_valid()).unique().to_pylist()}
    if not (unmarked := {track.run for track in tracks if track.holds_tasks} - marked):
        return tasks, marks
    found = [known_marker_steps(tasks, slices, tracks, unmarked)]
    unmarked -= set(found[0]["run"].unique().to_pylist())

    run_of, steps = numbers(tasks["run"]), numbers(tasks["step"]).copy()
    is_collective, is_kernel = equals(tasks["kind"], COMMUNICATION), numbers(tasks["is_computing"])
    peers: dict[int, list[Ints]] = {}
    for rows in rows_by_key(key(run_of, numbers(tasks["device_id"]))).values():
        if run_of[rows[0]] in unmarked and is_kernel[rows].any():
            # Devices that communicate must be cut alike, or their steps could not be set side by side.
            peers.setdefault(-1 if is_collective[rows].any() else int(rows[0]), []).append(rows)
    starts = numbers(tasks["start_ns"])
    for devices in peers.values():
        cut = [_repeating(tasks, rows[is_kernel[rows]], single_kernel) for rows in devices]
        own = [
            numbers(one["start_ns"]).searchsorted(starts[rows], "right") for one, rows in zip(cut, devices, strict=True)
        ]
        outlines = {
            (len(one), ids[is_collective[rows]].tobytes()) for one, ids, rows in zip(cut, own, devices, strict=True)
        }
        if len(outlines) == 1:
            steps[np.concatenate(devices)] = np.where((ids := np.concatenate(own)) > 0, ids, -1)
            found += cut
    return with_columns(tasks, step=within(steps)), stacked([marks, *found])


def _repeating(tasks: pa.Table, kernels: Ints, single_kernel: bool) -> pa.Table:
    """The steps of one device."""
    own = tasks.select(["run", "device_id", "name", "start_ns", "duration_ns"]).take(kernels)
    starts, ends = spans(own)
    idle = np.append(0, np.maximum(starts[1:] - np.maximum.accumulate(ends)[:-1], 0))
    cuts = repeating_steps(numbers(own["name"]), idle)
    if cuts is None or (len(cuts.firsts) == len(own) and not single_kernel):
        return _STEPS.empty_table()
    count = len(cuts.firsts)
    columns = {
        "run": np.full(count, own["run"][0].as_py()),
        "device_id": np.full(count, own["device_id"][0].as_py() or 0),
        "step": np.arange(1, count + 1),
        "start_ns": starts[cuts.firsts],
        "end_ns": np.maximum.reduceat(ends, cuts.firsts),
        "found_by": repeated_text(REPETITION, count),
        "is_regular": cuts.is_regular,
    }
    return tables.build(_STEPS, columns)
