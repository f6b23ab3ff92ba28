"""The stretches in which a device runs no kernel and no collective."""

import numpy as np
import pyarrow as pa
from pydantic import Field

from npuscope.columns.arrays import numbers, with_columns
from npuscope.columns.intervals import covered_until
from npuscope.schema import tables
from npuscope.schema.json_values import Row
from npuscope.services.launches import launch_of
from npuscope.services.paging import Integer, PageQuery, Selection
from npuscope.services.tasks import task_record
from npuscope.services.work import PLACE, DeviceFilter, in_groups, is_computing, of_kind, times
from npuscope.storage.profile import Profile


class GapFilter(DeviceFilter):
    min_duration_ns: Integer | None = None
    start_ns: Integer | None = Field(None, description="Keeps the gaps that end after this time.")
    end_ns: Integer | None = Field(None, description="Keeps the gaps that start before this time.")


class GapQuery(GapFilter, PageQuery):
    limit: int = Field(20, ge=1, le=10_000)


def list_gaps(profile: Profile, query: GapQuery) -> Row:
    reply = select_gaps(profile, query).page(query)
    for gap in reply["items"]:
        gap |= {"task": task_record(profile, gap["task"]), **launch_of(profile, gap["task"])}
    return reply


def select_gaps(profile: Profile, wanted: GapFilter) -> Selection:
    gaps = profile.remember("gaps", lambda: _gaps(profile))
    starts, durations = numbers(gaps["start_ns"]), numbers(gaps["duration_ns"])
    conditions = wanted.conditions(gaps)
    if wanted.min_duration_ns is not None:
        conditions.append(durations >= wanted.min_duration_ns)
    if wanted.start_ns is not None:
        conditions.append(starts + durations > wanted.start_ns)
    if wanted.end_ns is not None:
        conditions.append(starts < wanted.end_ns)
    return Selection(gaps, conditions, "-duration_ns")


def _gaps(profile: Profile) -> pa.Table:
    """A gap has the step of the task that ends it."""
    rows, firsts = in_groups(
        profile, is_computing(profile) | of_kind(profile, tables.COMMUNICATION), ("run", "device_id")
    )
    starts, ends = times(profile, rows)
    idle_from = covered_until(firsts, starts, ends)
    after_gap = np.flatnonzero(starts > idle_from)
    enders = profile.tables["tasks"].select([*PLACE, "name"]).take(rows[after_gap])
    return with_columns(
        enders.rename_columns({"name": "task_name"}),
        start_ns=idle_from[after_gap],
        duration_ns=(starts - idle_from)[after_gap],
        task=rows[after_gap],
    )
