"""The stretches in which a device runs no kernel and no collective."""

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.columns.arrays import with_columns
from npuscope.columns.intervals import covered_until
from npuscope.schema.json_values import Row
from npuscope.schema.tables import STORED
from npuscope.schema.vocabulary import COMMUNICATION
from npuscope.services.declarations import listing, row_of
from npuscope.services.launches import launch_of
from npuscope.services.paging import Integer, Page, Selection
from npuscope.services.slices import Slice
from npuscope.services.tasks import PLACE, DeviceFilter, Task, of_kind, sorted_groups, starts_and_ends, task_record
from npuscope.storage.profile import Profile


class GapFilter(DeviceFilter):
    min_duration_ns: Integer | None = None
    start_ns: Integer | None = Field(None, description="Keeps the gaps that end after this time.")
    end_ns: Integer | None = Field(None, description="Keeps the gaps that start before this time.")


@row_of(STORED["tasks"], PLACE)
class Gap(BaseModel):
    """A stretch in which a device ran no kernel and no collective."""

    start_ns: int
    duration_ns: int
    task: Task = Field(description="The task that ended it.")
    host_calls: list[Slice] = Field(description="The calls that launched that task, innermost first.")
    operator: Slice | None = Field(description="The framework operator among them.")


@listing("/gaps", Page[Gap], tag="analysis", limit=20)
def list_gaps(profile: Profile, query: GapFilter) -> Selection:
    """Idle gaps of the devices, the longest first, each with the task that ended it and that task's launch."""

    def with_task(gap: Row) -> Row:
        return gap | {"task": task_record(profile, gap["task"]), **launch_of(profile, gap["task"])}

    gaps = profile.remember("gaps", lambda: _gaps(profile))
    return Selection(gaps, query.conditions(gaps), "-duration_ns", with_task)


def _gaps(profile: Profile) -> pa.Table:
    """A gap belongs to the step of the task that ends it."""
    rows, firsts = sorted_groups(
        profile, profile.numbers("tasks", "is_computing") | of_kind(profile, COMMUNICATION), ("run", "device_id")
    )
    starts, ends = starts_and_ends(profile, rows)
    idle_from = covered_until(firsts, starts, ends)
    after_gap = np.flatnonzero(starts > idle_from)
    next_tasks = profile.tables["tasks"].select([*PLACE, "name"]).take(rows[after_gap])
    return with_columns(
        next_tasks.rename_columns({"name": "task_name"}),
        start_ns=idle_from[after_gap],
        duration_ns=(starts - idle_from)[after_gap],
        task=rows[after_gap],
    )
