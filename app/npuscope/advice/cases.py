"""What a time rule measured, and the largest cases in it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from npuscope.advice.rule import SHOWN_CASES, Case
from npuscope.columns.arrays import Ints, Mask, contiguous, numbers, take
from npuscope.columns.groups import group_by
from npuscope.columns.sorting import ranked
from npuscope.importer.attribution import user_lines
from npuscope.services.launches import call_stack, callers_of
from npuscope.services.slices import slice_records
from npuscope.storage.profile import Profile


@dataclass(frozen=True)
class Costs:
    """One row for each kernel, gap or call that costs time."""

    device: Ints
    ns: Ints
    task: Ints
    """-1 for a call on the host."""
    slice: Ints
    name: pa.Array
    detail: Callable[[int], str | None] = lambda task: None
    by_shape: bool = False
    """Kernels with other shapes are other cases."""

    def keeping(self, wanted: Mask) -> "Costs":
        device, ns, task, slices = (column[wanted] for column in (self.device, self.ns, self.task, self.slice))
        return Costs(device, ns, task, slices, self.name.filter(wanted), self.detail, self.by_shape)

    def costly_slices(self) -> Ints:
        return np.unique(self.slice[self.ns > 0])


def largest_cases(profile: Profile, costs: Costs, run_of_device: Ints, step_count: int) -> list[Case]:
    """Costs with one name and one origin are one case, over all steps and ranks. Its ids are those of the largest."""
    tasks = profile.tables["tasks"]
    origins = {name: take(contiguous(tasks[name]), costs.task) for name in ("module", "source")}
    stacks = profile.tables["slices"]["stack"].take(costs.slice)
    shapes = [profile.numbers("tasks", "input_shapes")[costs.task]] if costs.by_shape else []
    same = group_by(numbers(costs.name), numbers(origins["source"]), numbers(stacks), *shapes)
    totals, largest = same.sums(costs.ns), same.rows_holding(costs.ns, same.maxima(costs.ns))
    modules = numbers(origins["module"])
    is_one_module = same.minima(modules) == same.maxima(modules)

    def case(group: int) -> Case:
        row = largest[group]
        task, slice_id, run = int(costs.task[row]), int(costs.slice[row]), int(run_of_device[costs.device[row]])
        return Case(
            name=costs.name[row].as_py(),
            detail=costs.detail(task),
            duration_ns=round(totals[group] / step_count),
            count=same.sizes[group],
            module=origins["module"][row].as_py() if is_one_module[group] else None,
            source=_line_behind(profile, slice_id) if task < 0 else origins["source"][row].as_py(),
            run=run,
            rank=profile.runs[run].rank,
            task=None if task < 0 else task,
            slice=slice_id,
        )

    return [case(group) for group in ranked(-totals, 0, SHOWN_CASES)]


def _line_behind(profile: Profile, call: int) -> str | None:
    frames = call_stack(profile, slice_records(profile, callers_of(profile, call)))
    lines, is_users = user_lines(pa.array(frames, pa.string()))
    return next(iter(lines.filter(is_users).to_pylist()), None)
