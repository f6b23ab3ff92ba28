"""Finds which runs were profiled together. Only those are peers, whose collectives and steps can be matched."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, equals, numbers
from npuscope.columns.groups import group_by
from npuscope.columns.joins import key, ordinals
from npuscope.columns.sorting import rows_by_key
from npuscope.schema.collectives import LEFT_APART, POINT_TO_POINT
from npuscope.schema.rows import Run

SAME_END_NS, AGREEING_SHARE = 1_000_000, 0.9
CLOCK_SKEW_NS = 600 * 10**9
"""Runs that share no collective are peers only if they start this close together."""


@dataclass
class _Outline:
    rank: int | None
    start: int
    steps: set[int]
    groups: list[int]
    calls: Ints
    """For each collective of its first device, a key that the same call has on other ranks."""
    ends: Ints
    durations: Ints


@dataclass
class _Capture:
    start: int
    ranks: set[int | None] = field(default_factory=set)
    steps: set[int] = field(default_factory=set)
    first_in_group: dict[int, _Outline] = field(default_factory=dict)

    def add(self, run: _Outline) -> None:
        self.ranks.add(run.rank)
        self.steps |= run.steps
        for group in run.groups:
            self.first_in_group.setdefault(group, run)


def captures_of(runs: Sequence[Run], tasks: pa.Table, calls: pa.Table) -> list[int]:
    """Each run's capture, numbered in time order. Time alone cannot decide, since hosts can be minutes apart."""
    if len(runs) < 2:
        return [0] * len(runs)
    outlines, numbers_of = _outlines(runs, tasks, calls), [0] * len(runs)
    captures: list[_Capture] = []
    for run, outline in sorted(outlines.items(), key=lambda item: item[1].start):
        fits = {number: fit for number, capture in enumerate(captures) if (fit := _fit(outline, capture)) is not False}
        if fits:
            distances = {number: abs(captures[number].start - outline.start) for number in fits}
            numbers_of[run] = min(fits, key=lambda number: (fits[number] is None, distances[number]))
        else:
            numbers_of[run] = len(captures)
            captures.append(_Capture(outline.start))
        captures[numbers_of[run]].add(outline)
    return numbers_of


def _outlines(runs: Sequence[Run], tasks: pa.Table, calls: pa.Table) -> dict[int, _Outline]:
    owners, starts, steps = (
        np.append(numbers(tasks[name]), numbers(calls[name])) for name in ("run", "start_ns", "step")
    )
    in_step = group_by(owners, steps)
    examples, first_starts = in_step.first_rows(), in_step.minima(starts)
    calls = calls.filter(~equals(calls["operation"], *POINT_TO_POINT, *LEFT_APART))
    run_of, devices, groups, durations = (
        numbers(calls[name]) for name in ("run", "device_id", "process_group", "duration_ns")
    )
    series = key(groups, numbers(calls["operation"]), numbers(calls["step"]))
    on_device = group_by(series, run_of, devices)
    keys = key(series, on_device.sizes[on_device.of_row], ordinals(on_device.of_row))
    ends, calls_of_run, outlines = numbers(calls["start_ns"]) + durations, rows_by_key(run_of), {}
    for run, its_steps in rows_by_key(owners[examples]).items():
        own = calls_of_run.get(run, examples[:0])
        own = own[devices[own] == devices[own[:1]]] if len(own) else own
        step_ids, start = set(steps[examples[its_steps]].tolist()) - {-1}, int(first_starts[its_steps].min())
        its_groups = list(dict.fromkeys(groups[own].tolist()))
        outlines[run] = _Outline(runs[run].rank, start, step_ids, its_groups, keys[own], ends[own], durations[own])
    return outlines


def _fit(run: _Outline, capture: _Capture) -> bool | None:
    """Whether the run belongs to the capture. None if nothing speaks for or against it."""
    if (run.rank is not None and run.rank in capture.ranks) or (
        run.steps and capture.steps and not run.steps & capture.steps
    ):
        return False
    for member in filter(None, map(capture.first_in_group.get, run.groups)):
        _, ours, theirs = np.intersect1d(run.calls, member.calls, assume_unique=True, return_indices=True)
        if len(ours):
            offsets = run.ends[ours] - member.ends[theirs]
            # Behind a slow link, the ranks of a long collective do not end quite together.
            allowed = np.maximum(np.minimum(run.durations[ours], member.durations[theirs]) // 2, SAME_END_NS)
            return bool(np.mean(np.abs(offsets - np.sort(offsets)[len(offsets) // 2]) <= allowed) >= AGREEING_SHARE)
    return None if abs(run.start - capture.start) <= CLOCK_SKEW_NS else False
