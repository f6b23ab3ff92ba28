"""Who holds the memory at one point: live bytes by call stack and kind."""

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.columns.arrays import first_known, numbers, repeated_text, stacked, with_columns
from npuscope.columns.groups import group_by
from npuscope.schema.rows import PoolInfo
from npuscope.services.declarations import listing
from npuscope.services.memory import (
    PointFilter,
    find_pool,
    lifetimes_with_sites,
    live_rows,
    members_of,
    totals_at,
    with_stack_as_list,
)
from npuscope.services.paging import Page, Selection, Text
from npuscope.storage.profile import Profile

UNLISTED = "In no listed block"


class StackFilter(PointFilter):
    kind: Text | None = None


class StackGroup(BaseModel):
    id: int
    name: str | None = Field(description="The user's own line in a snapshot, and the operator in a profile.")
    kind: str = Field(description="What the blocks hold, such as `activations`. Inferred from the stack.")
    call_stack: list[str] = Field(description="Innermost first.")
    bytes: int
    count: int = Field(description="0 for the one group of bytes that the total has beyond all listed blocks.")
    pool: int
    lifetime: int | None = Field(description="Its largest block, in that pool.")


class KindBytes(BaseModel):
    kind: str
    bytes: int


class Stacks(Page[StackGroup]):
    at: int
    bytes: int = Field(description="What all the groups add up to.")
    kinds: list[KindBytes] = Field(description="The same bytes by kind, largest first.")


@listing("/memory/{pool}/stacks", Stacks, tag="memory")
def list_stacks(profile: Profile, pool: int, query: StackFilter) -> Selection:
    """The blocks that are live at the peak, or at `at`, grouped by call stack and kind. The largest comes first."""
    stored = find_pool(profile, pool)
    at = query.point(stored)
    groups = stack_groups(profile, stored, at)
    kinds = groups.group_by("kind").aggregate([("bytes", "sum")]).rename_columns({"bytes_sum": "bytes"})
    figures = {"at": at, "bytes": int(numbers(groups["bytes"]).sum())}
    figures |= {"kinds": kinds.sort_by([("bytes", "descending")]).to_pylist()}
    return Selection(groups, query.conditions(groups, skip=["at"]), expand=with_stack_as_list, page_fields=figures)


def stack_groups(profile: Profile, pool: PoolInfo, at: int) -> pa.Table:
    """The rows of `/stacks`."""
    groups = stacked([_groups_of(profile, member, at) for member in members_of(profile, pool)])
    unlisted = (totals_at(profile, pool, at)["allocated_bytes"] or 0) - int(numbers(groups["bytes"]).sum())
    if unlisted > 0:
        rest = {"name": UNLISTED, "kind": "unknown", "bytes": unlisted, "count": 0, "pool": pool.id}
        groups = stacked([groups, pa.Table.from_pylist([rest], groups.schema)])
    return groups.unify_dictionaries().sort_by([("bytes", "descending")])


def _groups_of(profile: Profile, pool: PoolInfo, at: int) -> pa.Table:
    rows = live_rows(profile, pool, at)
    live = lifetimes_with_sites(profile, pool).select(["name", "kind", "call_stack", "size_bytes"]).take(rows)
    live = with_columns(live, kind=first_known(live["kind"], repeated_text("unknown", len(live))))
    sizes, keys = numbers(live["size_bytes"]), live.select(["name", "kind", "call_stack"])
    same = group_by(*map(numbers, keys.columns))
    largest = same.rows_holding(sizes, same.maxima(sizes))
    sums = {"bytes": same.sums(sizes), "count": same.sizes}
    return with_columns(keys.take(largest), **sums, pool=np.full(len(largest), pool.id), lifetime=rows[largest])
