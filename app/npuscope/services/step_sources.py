"""Where a profile's steps come from, and views of it that have other steps."""

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import contiguous, numbers, text, with_columns, within
from npuscope.columns.joins import find, lookup
from npuscope.errors import BadRequest
from npuscope.importer.chains import asking_calls
from npuscope.importer.markers import marker_steps
from npuscope.importer.steps import with_steps
from npuscope.importer.unmarked import find_steps
from npuscope.schema.vocabulary import CAPTURE
from npuscope.storage.profile import Profile


def with_chosen_steps(
    profile: Profile, marker: str | None, keep_found: bool = True, single_kernel: bool = False
) -> Profile:
    """The profile with the steps that `marker` opens, without those that the importer found, or with more of them."""
    found_by = profile.tables["steps"]["found_by"]
    if marker is None and (not single_kernel if keep_found else found_by.null_count == len(found_by)):
        return profile
    choice = marker, keep_found
    return profile.with_tables(**profile.remember(("chosen steps", choice), lambda: _tables(profile, *choice)))


def _tables(profile: Profile, marker: str | None, keep_found: bool) -> dict[str, pa.Table]:
    tasks, slices, marks = (profile.tables[name] for name in ("tasks", "slices", "steps"))
    if marker is not None:
        if not len(marks := marker_steps(tasks, slices, profile.tracks, marker)):
            raise BadRequest(f"No host slice has a name that starts with {marker!r}. Find the name with /search.")
        steps = np.full(len(tasks), -1)
    elif keep_found:
        tasks, marks = find_steps(tasks, slices, profile.tracks, marks, single_kernel=True)
        steps = numbers(tasks["step"])
    else:
        is_found = np.isin(numbers(tasks["run"]), numbers(marks["run"].filter(marks["found_by"].is_valid())))
        steps, marks = np.where(is_found, -1, numbers(tasks["step"])), marks.filter(marks["found_by"].is_null())
    calls = asking_calls(profile.tables, profile.tracks)
    tasks, periods = with_steps(with_columns(tasks, step=within(steps)), slices, calls, marks)
    return {"tasks": tasks, "steps": marks, "periods": periods}


def step_origins(profile: Profile, steps: pa.Table) -> dict[str, pa.Array | pa.ChunkedArray]:
    """`found_by`, `marker`, `phase` and `is_regular` for rows that have a run, a device and a step."""
    marks = profile.tables["steps"].filter(profile.tables["steps"]["found_by"].is_valid())
    keys = [numbers(marks[name]) for name in ("run", "step", "device_id")]
    run, step, device = numbers(steps["run"]), numbers(steps["step"]), numbers(steps["device_id"], 0)
    of_device, of_host = (find(keys, (run, step, place)) for place in (device, np.full(len(steps), -1)))
    rows, sources = np.maximum(of_device, of_host), contiguous(marks["found_by"])
    own = marks.select(["marker", "phase", "is_regular"]).take(within(rows))
    codes = np.where(rows >= 0, lookup(numbers(sources), rows) + 1, np.minimum(step, 0))
    found_by = text(codes, [CAPTURE, *sources.dictionary.to_pylist()])
    return {"found_by": found_by, **{name: own[name] for name in own.column_names}}
