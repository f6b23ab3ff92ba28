"""The stretches in which a device runs no kernel and no collective."""

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.columns.arrays import Ints, numbers, text, with_columns
from npuscope.columns.intervals import FOREVER, covered_until
from npuscope.columns.joins import find, lookup
from npuscope.schema.json_values import Row
from npuscope.schema.tables import STORED
from npuscope.schema.vocabulary import COMMUNICATION
from npuscope.services.account import time_by_cause
from npuscope.services.declarations import listing, row_of
from npuscope.services.launches import launch_of
from npuscope.services.paging import Integer, Page, Selection
from npuscope.services.slices import Slice
from npuscope.services.step_graph import CauseName
from npuscope.services.tasks import PLACE, DeviceFilter, Task, of_kind, sorted_groups, starts_and_ends, task_record
from npuscope.step_time.causes import CAUSES
from npuscope.storage.profile import Profile

BATCH_GAPS = 1 << 16


class GapFilter(DeviceFilter):
    min_duration_ns: Integer | None = None
    cause: CauseName | None = None
    start_ns: Integer | None = Field(None, description="Keeps the gaps that end after this time.")
    end_ns: Integer | None = Field(None, description="Keeps the gaps that start before this time.")


@row_of(STORED["tasks"], PLACE)
class Gap(BaseModel):
    """A stretch in which a device ran no kernel and no collective."""

    start_ns: int
    duration_ns: int
    cause: CauseName = Field(description="What most of it was spent on, as in `/account`.")
    causes: dict[str, int] = Field(description="The nanoseconds of each cause, the longest first.")
    is_lead_in: bool = Field(description="It runs from the start of the first period to the device's first kernel.")
    task: Task = Field(description="The task that ended it.")
    host_calls: list[Slice] = Field(description="The calls that launched that task, innermost first.")
    operator: Slice | None = Field(description="The framework operator among them.")


@listing("/gaps", Page[Gap], tag="analysis", limit=20)
def list_gaps(profile: Profile, query: GapFilter) -> Selection:
    """Idle gaps of the devices, the longest first, each with its cause, the task that ended it and its launch."""

    def with_details(gap: Row) -> Row:
        totals = _accounts(profile, gaps.slice(gap["id"], 1))[0].tolist()
        causes = dict(sorted((one for one in zip(CAUSES, totals, strict=True) if one[1]), key=lambda one: -one[1]))
        return gap | {"causes": causes, "task": task_record(profile, gap["task"]), **launch_of(profile, gap["task"])}

    gaps = gaps_table(profile)
    return Selection(gaps, query.conditions(gaps), "-duration_ns", with_details)


def gaps_table(profile: Profile) -> pa.Table:
    return profile.remember("gaps", lambda: _gaps(profile))


def _gaps(profile: Profile) -> pa.Table:
    """A gap belongs to the step of the task that ends it."""
    rows, firsts = sorted_groups(
        profile, profile.numbers("tasks", "is_computing") | of_kind(profile, COMMUNICATION), ("run", "device_id")
    )
    starts, ends = starts_and_ends(profile, rows)
    idle_from = covered_until(firsts, starts, ends)
    idle_from[firsts] = np.minimum(starts[firsts], _first_period_starts(profile, rows[firsts]))
    after_gap = np.flatnonzero(starts > idle_from)
    next_tasks = profile.tables["tasks"].select([*PLACE, "name"]).take(rows[after_gap])
    gaps = with_columns(
        next_tasks.rename_columns({"name": "task_name"}),
        start_ns=idle_from[after_gap],
        duration_ns=(starts - idle_from)[after_gap],
        task=rows[after_gap],
    )
    batches = (gaps.slice(first, BATCH_GAPS) for first in range(0, len(gaps), BATCH_GAPS))
    causes = np.concatenate([after_gap[:0], *(_accounts(profile, batch).argmax(axis=1) for batch in batches)])
    return with_columns(gaps, cause=text(causes, CAUSES), is_lead_in=np.isin(after_gap, firsts))


def _first_period_starts(profile: Profile, tasks: Ints) -> Ints:
    """On the device of each task."""
    periods, keys = profile.tables["periods"].sort_by([("start_ns", "descending")]), ("run", "device_id")
    rows = find([numbers(periods[key]) for key in keys], [profile.numbers("tasks", key)[tasks] for key in keys])
    return lookup(numbers(periods["start_ns"]), rows, FOREVER)


def _accounts(profile: Profile, gaps: pa.Table) -> Ints:
    runs, devices, starts, durations = (numbers(gaps[name]) for name in ("run", "device_id", "start_ns", "duration_ns"))
    return time_by_cause(profile, runs, devices, starts, starts + durations)
