"""Finds which runs were profiled together. Only those are peers, whose collectives and steps can be matched."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, contiguous, matches, numbers
from npuscope.columns.joins import key, ordinals
from npuscope.columns.sorting import rows_by_key
from npuscope.schema.collectives import collective_series
from npuscope.schema.rows import Run

SAME_END_NS, AGREEING_SHARE = 1_000_000, 0.9
CLOCK_SKEW_NS = 600 * 10**9
"""Runs that share no collective are peers only if they start this close together."""
_LEFT_APART = "(?i)broadcast|(^|[^a-z])reduce($|[^a-z])"
"""Ranks leave these collectives at different times."""


@dataclass
class _Outline:
    rank: int | None
    start: int
    steps: set[int]
    series: Ints
    """The keys of its first device's collectives, in ascending order."""
    counts: Ints
    """For each, how many its series has."""
    ends: Ints


def captures_of(runs: Sequence[Run], tasks: pa.Table) -> list[int]:
    """Each run's capture, numbered in time order. Time alone cannot decide, since hosts can be minutes apart."""
    if len(runs) < 2:
        return [0] * len(runs)
    outlines, numbers_of = _outlines(runs, tasks), [0] * len(runs)
    captures: list[list[_Outline]] = []
    for run, outline in sorted(outlines.items(), key=lambda item: item[1].start):
        fits = {number: fit for number, members in enumerate(captures) if (fit := _fit(outline, members)) is not False}
        if fits:
            distances = {number: abs(captures[number][0].start - outline.start) for number in fits}
            numbers_of[run] = min(fits, key=lambda number: (fits[number] is None, distances[number]))
        else:
            numbers_of[run] = len(captures)
            captures.append([])
        captures[numbers_of[run]].append(outline)
    return numbers_of


def _outlines(runs: Sequence[Run], tasks: pa.Table) -> dict[int, _Outline]:
    starts, steps, devices = (numbers(tasks[name]) for name in ("start_ns", "step", "device_id"))
    rows, series = collective_series(tasks)
    ends_together = ~matches(contiguous(tasks["name"]).take(rows), _LEFT_APART)
    rows, series = rows[ends_together], series[ends_together]
    collectives_of_run, outlines = rows_by_key(numbers(tasks["run"])[rows]), {}
    for run, its_tasks in rows_by_key(numbers(tasks["run"])).items():
        own = collectives_of_run.get(run, rows[:0])
        own = own[devices[rows[own]] == devices[rows[own[:1]]]] if len(own) else own
        own = own[np.argsort(series[own], kind="stable")]
        counts = np.unique(series[own], return_counts=True)[1]
        ends = starts[rows[own]] + numbers(tasks["duration_ns"])[rows[own]]
        its_steps = set(pc.unique(steps[its_tasks]).to_pylist()) - {-1}
        outlines[run] = _Outline(
            runs[run].rank, int(starts[its_tasks[0]]), its_steps, series[own], np.repeat(counts, counts), ends
        )
    return outlines


def _fit(run: _Outline, members: list[_Outline]) -> bool | None:
    """Whether the run belongs with the members. None if nothing speaks for or against it."""
    if run.rank is not None and any(member.rank == run.rank for member in members):
        return False
    if (
        run.steps
        and any(member.steps for member in members)
        and not any(run.steps & member.steps for member in members)
    ):
        return False
    for member in members:
        sides = (run, member)
        keys = key(
            *map(np.concatenate, zip(*((one.series, one.counts, ordinals(one.series)) for one in sides), strict=True))
        )
        _, ours, theirs = np.intersect1d(keys[: len(run.series)], keys[len(run.series) :], return_indices=True)
        if len(ours):
            offsets = run.ends[ours] - member.ends[theirs]
            return bool(np.mean(np.abs(offsets - np.sort(offsets)[len(offsets) // 2]) <= SAME_END_NS) >= AGREEING_SHARE)
    return None if abs(run.start - members[0].start) <= CLOCK_SKEW_NS else False
