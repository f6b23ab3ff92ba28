"""The account of a mean step, for each device and for all of them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints, numbers
from npuscope.columns.joins import key
from npuscope.services.account import time_by_cause
from npuscope.services.step_graph import graph_of
from npuscope.step_time.causes import CAUSES, Cause
from npuscope.storage.profile import Profile


@dataclass(frozen=True)
class MeanSteps:
    """One row for each device, by run and id. A device with no steps has its whole capture as one."""

    run: Ints
    device_id: Ints
    step_count: Ints
    total_ns: Ints
    """By device and cause, over the steps that are counted."""
    whole_ns: Ints
    """The same over all steps."""
    transfer_includes_waits: bool
    """Some collectives have no known wait, so their whole time counts as transfer."""

    @property
    def by_device(self) -> NDArray[np.float64]:
        return self.total_ns / self.step_count[:, None]

    @property
    def overall(self) -> NDArray[np.float64]:
        means: NDArray[np.float64] = self.total_ns.sum(axis=0) / max(int(self.step_count.sum()), 1)
        return means


def mean_steps(profile: Profile) -> MeanSteps:
    return profile.remember("mean steps", lambda: _mean_steps(profile))


def timed_periods(profile: Profile) -> Ints:
    """A step with no lead-in is too short by an unknown time, so it counts only if its device has no other."""
    periods = profile.tables["periods"]
    device, has_lead_in = key(numbers(periods["run"]), numbers(periods["device_id"])), numbers(periods["has_lead_in"])
    return np.flatnonzero(has_lead_in | ~np.isin(device, device[has_lead_in]))


def _mean_steps(profile: Profile) -> MeanSteps:
    periods = profile.tables["periods"]
    runs, ids, starts, ends = (numbers(periods[name]) for name in ("run", "device_id", "start_ns", "end_ns"))
    _, examples, device = np.unique(key(runs, ids), return_index=True, return_inverse=True)
    timed = timed_periods(profile)
    totals, wholes = np.zeros((2, len(examples), len(CAUSES)), np.int64)
    if len(periods):
        times = time_by_cause(profile, runs, ids, starts, ends)
        np.add.at(totals, device[timed], times[timed])
        np.add.at(wholes, device, times)
    is_unsplit = bool(wholes[:, Cause.TRANSFER].any()) and graph_of(profile).collectives.unknown_waits > 0
    return MeanSteps(runs[examples], ids[examples], np.bincount(device[timed]), totals, wholes, is_unsplit)
