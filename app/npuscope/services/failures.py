"""The requests that ran out of memory, and why each did."""

from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.columns.arrays import numbers, text, with_columns, within
from npuscope.columns.range_maxima import largest_rows
from npuscope.limits import MIB
from npuscope.schema.rows import PoolInfo
from npuscope.schema.tables import FAILURES
from npuscope.services.declarations import listing, row_of
from npuscope.services.memory import find_pool, rows_of_pool, with_stack_as_list
from npuscope.services.paging import Filter, Page, Selection
from npuscope.storage.profile import Profile

Cause = Literal["limit", "fragmented", "held-by-others", "full"]
_CAUSES: list[Cause] = ["limit", "fragmented", "held-by-others", "full"]
SEGMENT_SLACK = 20 * MIB
"""A new segment is at most this much larger than the request that it is for."""


@row_of(FAILURES, FAILURES.names)
class FailedRequest(BaseModel):
    call_stack: list[str]
    allocated_bytes: int | None
    reserved_bytes: int | None
    cache_bytes: int | None = Field(description="Reserved, less allocated.")
    shortfall_bytes: int | None = Field(description="The request, less the cache and what the driver had left.")
    lost_bytes: int | None = Field(description="What the allocator once held, and the driver can no longer give it.")
    cause: Cause | None = Field(description="As the rule `oom-CAUSE` explains. Null if the totals are not known.")


@listing("/memory/{pool}/failures", Page[FailedRequest], tag="memory")
def list_failures(profile: Profile, pool: int, query: Filter) -> Selection:
    """The requests that ran out of memory, oldest first. Each is judged by the allocator's state at that moment."""
    return Selection(judged_failures(profile, find_pool(profile, pool)), expand=with_stack_as_list)


def judged_failures(profile: Profile, pool: PoolInfo) -> pa.Table:
    failures, first = rows_of_pool(profile, "failed_requests", pool), pool.first_total
    points = profile.numbers("totals", "at")[first : first + pool.total_count]
    rows = first + np.maximum(points.searchsorted(numbers(failures["at"]), "right") - 1, 0)
    all_reserved, index = (
        profile.numbers("totals", "reserved_bytes"),
        profile.numbers("highest_totals", "reserved_bytes"),
    )
    allocated, reserved = profile.numbers("totals", "allocated_bytes")[rows], all_reserved[rows]
    highest = all_reserved[largest_rows(all_reserved, index, np.full(len(rows), first), rows + 1)]
    sizes, left = numbers(failures["size_bytes"]), numbers(failures["device_free_bytes"])
    has_totals = (allocated >= 0) & (reserved >= 0)
    is_whole = has_totals & (left >= 0)

    cache = np.maximum(reserved - allocated, 0)
    shortfall, lost = sizes - cache - np.maximum(left, 0), np.maximum(highest - reserved - left, 0)
    tests = [left >= sizes + SEGMENT_SLACK, shortfall <= 0, is_whole & (lost >= shortfall), has_totals]
    return with_columns(
        failures,
        allocated_bytes=within(allocated),
        reserved_bytes=within(reserved),
        cache_bytes=within(np.where(has_totals, cache, -1)),
        shortfall_bytes=pa.array(shortfall, mask=~is_whole),
        lost_bytes=within(np.where(is_whole, lost, -1)),
        cause=text(np.where(has_totals, np.select(tests, range(len(tests)), -1), -1), _CAUSES),
    )
