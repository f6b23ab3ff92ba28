"""What the time rules judge: each device over its steps, with the gaps in which it runs no kernel and no collective."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints, Mask, equals, numbers
from npuscope.columns.groups import Groups
from npuscope.columns.intervals import covered_until
from npuscope.columns.joins import find, latest, lookup, shared_keys
from npuscope.columns.sorting import first_of_group, group_starts, sort_order
from npuscope.schema.vocabulary import COMMUNICATION
from npuscope.services.tasks import of_kind, starts_and_ends
from npuscope.storage.profile import Profile


class Gaps(NamedTuple):
    """By device and start."""

    device: Ints
    start: Ints
    end: Ints
    task: Ints
    """The task that ends it, or -1 if the step ends first."""


@dataclass(frozen=True)
class Devices:
    """One item for each device that has a period, by run and id. Elsewhere, a `device` is a position in these."""

    run: Ints
    device_id: Ints
    step_count: Ints
    step_ns: Ints
    """The sum of its periods."""
    has_steps: bool
    of_task: Ints
    """Each task's device, or -1 if it starts outside the periods."""
    kernels: Ints
    """The tasks that compute, within the periods."""
    gaps: Gaps

    def sums(self, device: Ints, values: Ints | Mask) -> Ints:
        return Groups(device, self.run).sums(values)

    def having(self, tasks: Mask) -> Mask:
        """The devices on which any kernel is one of these tasks."""
        return np.bincount(self.of_task[self.kernels[tasks[self.kernels]]], minlength=len(self.run)) > 0

    def idle_within(self, device: Ints, starts: Ints, ends: Ints) -> Ints:
        """How long the device is idle in each window."""
        return self._idle_before(device, ends) - self._idle_before(device, starts)

    def _idle_before(self, device: Ints, times: Ints) -> Ints:
        gaps = self.gaps
        keys, wanted = shared_keys((gaps.device, gaps.start), (device, times))
        last = keys.searchsorted(wanted, "right") - 1
        still_to_come = np.maximum(lookup(gaps.end, last) - times, 0) * (lookup(gaps.device, last) == device)
        idle: Ints = lookup(np.cumsum(gaps.end - gaps.start), last, 0) - still_to_come
        return idle


def devices_of(profile: Profile) -> Devices:
    return profile.remember("judged devices", lambda: _devices(profile))


def is_gpu_trace(profile: Profile) -> bool:
    """Kineto gives a GPU's kernels this category. The vendor's types are in capitals."""
    types = profile.tables["tasks"]["runtime_type"]
    return profile.remember("is gpu trace", lambda: bool(equals(types, "kernel", "Kernel").any()))


def _devices(profile: Profile) -> Devices:
    columns = [numbers(profile.tables["periods"][name]) for name in ("run", "device_id", "start_ns", "end_ns")]
    order = sort_order(*columns[:3])
    runs, ids, starts, ends = (column[order].astype(np.int64) for column in columns)
    firsts, device = group_starts(runs, ids), np.cumsum(first_of_group(runs, ids)) - 1

    own = find((runs[firsts], ids[firsts]), [profile.numbers("tasks", name) for name in ("run", "device_id")])
    task_starts = profile.numbers("tasks", "start_ns")
    of_task = np.where(task_starts < lookup(ends, latest(device, starts, own, task_starts)), own, -1)
    computes = profile.numbers("tasks", "is_computing")
    work = np.flatnonzero((computes | of_kind(profile, COMMUNICATION)) & (own >= 0))
    return Devices(
        run=runs[firsts],
        device_id=ids[firsts],
        step_count=np.bincount(device),
        step_ns=np.add.reduceat(ends - starts, firsts),
        has_steps=profile.tables["periods"]["step"].null_count < len(order),
        of_task=of_task,
        kernels=np.flatnonzero(computes & (of_task >= 0)),
        gaps=_gaps(Gaps(own[work], *starts_and_ends(profile, work), work), device, starts, ends),
    )


def _gaps(work: Gaps, device: Ints, starts: Ints, ends: Ints) -> Gaps:
    """The time before, between and after a device's periods is treated as busy, so that no gap lies there."""
    is_first = first_of_group(device)
    is_last, previous_ends = np.roll(is_first, -1), np.roll(ends, 1)
    apart = is_first | (starts > previous_ends)
    earliest, last = min(work.start.min(initial=0), starts.min()), max(work.end.max(initial=0), ends.max())
    before = device[apart], np.where(is_first, earliest, previous_ends)[apart], starts[apart]
    after = device[is_last], ends[is_last], np.full(is_last.sum(), last)
    outside = (*before, np.full(apart.sum(), -1)), (*after, np.full(is_last.sum(), -1))
    busy = Gaps(*map(np.concatenate, zip(work, *outside, strict=True)))
    order = sort_order(busy.device, busy.start)
    device, starts, ends, tasks = (column[order] for column in busy)
    idle_from = covered_until(group_starts(device), starts, ends)
    after_gap = starts > idle_from
    return Gaps(device[after_gap], idle_from[after_gap], starts[after_gap], tasks[after_gap])
