"""Chooses the stretch of time that a profile covers, so that stray clocks cannot wreck its axis."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, Mask, numbers
from npuscope.schema.part import Part
from npuscope.schema.report import Report

DAY_NS = 86_400 * 10**9
LONGEST_DAYS = 100  # relative times stay below 2^53 ns


@dataclass(frozen=True)
class Clock:
    """Unix times from `first` to `last` are kept."""

    first: int
    last: int
    report: Report

    def keeps(self, what: str, starts: Ints, ends: Ints, is_loss: bool = False) -> Mask:
        kept = (starts >= self.first) & (ends <= self.last) & (ends >= starts)
        self.report.note("negative-duration", np.count_nonzero(ends < starts), None, is_loss, rows=what)
        self.report.note("far-off-times", np.count_nonzero(~kept & (ends >= starts)), None, is_loss, rows=what)
        return kept


def spans(events: pa.Table) -> tuple[Ints, Ints]:
    starts = numbers(events["start_ns"])
    return starts, starts + numbers(events["duration_ns"])


def choose_clock(part: Part, report: Report) -> Clock | None:
    """The run of consecutive days that holds the most tasks and slices, or failing those the most samples."""
    events = [times for table in (part.tasks, part.slices) if len(table) for times in spans(table)]
    everything = events + [times for times in _sample_times(part) if len(times)]
    if not everything:
        return None
    first, last = min(int(times.min()) for times in everything), max(int(times.max()) for times in everything)
    if last - first > DAY_NS:
        days = np.unique(np.concatenate([np.unique(times // DAY_NS) for times in everything]))
        stretches = np.split(days, np.flatnonzero(np.diff(days) > 1) + 1)
        stretch_firsts = np.array([stretch[0] for stretch in stretches])
        voters = np.concatenate(events[::2] or everything) // DAY_NS
        votes = np.bincount(np.searchsorted(stretch_firsts, voters, "right") - 1)
        winner = stretches[len(votes) - 1 - votes[::-1].argmax()][-LONGEST_DAYS:]  # on a tie, not the one at time 0
        low, high = int(winner[0]) * DAY_NS, (int(winner[-1]) + 1) * DAY_NS
        inside = np.concatenate([times[(times >= low) & (times < high)] for times in everything])
        first, last = int(inside.min()), int(inside.max())
    return Clock(first, last, report)


def _sample_times(part: Part) -> Iterator[Ints]:
    yield numbers(part.counters["at_ns"])
    yield numbers(part.steps["start_ns"])
    yield numbers(part.steps["end_ns"])
    for pool in part.pools:
        if pool.info.kind == "allocator" and pool.info.axis != "event":
            yield numbers(pool.totals["at"])
            yield numbers(pool.lifetimes["start"].drop_null())
            yield numbers(pool.lifetimes["end"].drop_null())
