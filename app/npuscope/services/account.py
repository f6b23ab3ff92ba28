"""Each step's period, split by cause."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from npuscope.columns.arrays import Ints, numbers, text, with_columns
from npuscope.columns.sorting import sort_order
from npuscope.schema.tables import STORED
from npuscope.services.declarations import listing, row_of
from npuscope.services.paging import Page, Selection
from npuscope.services.step_graph import CauseName, graph_of
from npuscope.services.tasks import PLACE, DeviceFilter
from npuscope.step_time import account
from npuscope.step_time.causes import CAUSES
from npuscope.storage.profile import Profile


class AccountFilter(DeviceFilter):
    cause: CauseName | None = None


@row_of(STORED["tasks"], PLACE)
class AccountEntry(BaseModel):
    """The entries of one step and device add up to its `period_ns`."""

    cause: CauseName = Field(description="The work that was running, or what the idle device was waiting for.")
    duration_ns: int
    share: float = Field(description="Its part of the period, from 0 to 1.")


@listing("/account", Page[AccountEntry], tag="analysis")
def list_account(profile: Profile, query: AccountFilter) -> Selection:
    """Where each step's time went. Every nanosecond of its period on a device has one cause."""
    entries = account_table(profile)
    return Selection(entries, query.conditions(entries))


def account_table(profile: Profile) -> pa.Table:
    """By step, run and device, and then the longest first."""

    def compute() -> pa.Table:
        periods = profile.tables["periods"]
        runs, devices, steps = (numbers(periods[name]) for name in ("run", "device_id", "step"))
        totals = time_by_cause(profile, runs, devices, numbers(periods["start_ns"]), numbers(periods["end_ns"]))
        rows, causes = np.nonzero(totals)
        order = sort_order(steps[rows], runs[rows], devices[rows], -totals[rows, causes])
        rows, causes = rows[order], causes[order]
        return with_columns(
            places_of_periods(profile).take(rows),
            cause=text(causes, CAUSES),
            duration_ns=totals[rows, causes],
            share=totals[rows, causes] / totals.sum(axis=1)[rows],
        )

    return profile.remember("account", compute)


def places_of_periods(profile: Profile) -> pa.Table:
    periods = profile.tables["periods"]
    return with_columns(periods, rank=profile.tables["runs"]["rank"].take(periods["run"])).select(PLACE)


def time_by_cause(profile: Profile, runs: NDArray[Any], device_ids: NDArray[Any], starts: Ints, ends: Ints) -> Ints:
    """The account of some windows of devices: a row for each window, and a column for each `Cause`."""
    if not len(starts):
        return np.zeros((0, len(CAUSES)), np.int64)
    return device_time_of(profile).by_cause(runs, device_ids, starts, ends)


def device_time_of(profile: Profile) -> account.DeviceTime:
    return profile.remember("device time", lambda: account.device_time(graph_of(profile)))
