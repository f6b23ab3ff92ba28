"""The groups that call collectives, with their roles and members."""

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.columns.arrays import matches, null_where, numbers, within
from npuscope.schema.json_values import Row
from npuscope.services.communication.analysis import analysis_of
from npuscope.services.communication.layout import Group as Members
from npuscope.services.communication.layout import Layout
from npuscope.services.communication.pieces import by_row
from npuscope.services.declarations import listing
from npuscope.services.paging import Filter, Integer, Page, Selection, Text
from npuscope.storage.profile import Profile


class GroupFilter(Filter):
    group: Text | None = None
    role: Text | None = None
    rank: Integer | None = Field(None, description="Keeps the groups that this rank is in.")


class Group(BaseModel):
    id: int
    group: str | None = Field(description="The last three digits of HCCL's hash, or NCCL's name. A second has `-2`.")
    name: str | None
    hash: str | None = Field(description="HCCL's hash of the name.")
    role: str | None = Field(description="What the program calls it, such as `tp`, `dp`, `pp` or `ep`.")
    capture: int
    size: int | None
    ranks: list[int] = Field(description="Its members in order of position, as far as they are known.")
    missing_ranks: list[int] = Field(description="Those that are not in the upload.")
    collective_count: int
    bytes: int | None = Field(description="Summed over its captured ranks, like the times.")
    transfer_ns: int | None
    wait_ns: int | None


@listing("/groups", Page[Group], tag="communication")
def list_groups(profile: Profile, query: GroupFilter) -> Selection:
    """The groups that called collectives, with their roles and members, the most waiting first."""
    table = profile.remember("groups", lambda: _groups(profile))
    conditions = query.conditions(table, skip=["rank"])
    conditions += [matches(table["ranks"], rf"(^| ){query.rank}( |$)")] * (query.rank is not None)
    return Selection(table, conditions, "-wait_ns", expand=_with_lists)


def _with_lists(row: Row) -> Row:
    """In tables and downloads, ranks are text with spaces between them."""
    return row | {name: list(map(int, row[name].split())) for name in ("ranks", "missing_ranks")}


def _groups(profile: Profile) -> pa.Table:
    analysis = analysis_of(profile)
    layout, groups = analysis.layout, analysis.layout.groups
    calls, ranks = by_row(layout.group_of_call, len(groups)), [_ranks(layout, group) for group in groups]
    missing = [
        [rank for rank in own if rank not in layout.captures[group.capture].ranks]
        for group, own in zip(groups, ranks, strict=True)
    ]
    totals = {name: numbers(analysis.calls[name]) for name in ("bytes", "transfer_ns", "wait_ns")}
    return pa.table(
        {
            "group": pa.array([group.label for group in groups], pa.string()),
            **{
                name: pa.array([getattr(group.stated, name) for group in groups], pa.string())
                for name in ("name", "hash", "role")
            },
            "capture": pa.array([group.capture for group in groups], pa.int64()),
            "size": within(layout.sizes()),
            **{
                name: pa.array([" ".join(map(str, own)) for own in lists], pa.string())
                for name, lists in (("ranks", ranks), ("missing_ranks", missing))
            },
            "collective_count": np.bincount(
                layout.group_of_call[analysis.matches.collectives.first_rows()], minlength=len(groups)
            ),
            **{name: null_where(calls.sums(own.clip(0)), calls.maxima(own) < 0) for name, own in totals.items()},
        }
    )


def _ranks(layout: Layout, group: Members) -> list[int]:
    placed = [group.ranks[position] for position in sorted(group.ranks)]
    unplaced = {rank for party in group.members if (rank := layout.parties[party].rank) is not None} - set(placed)
    return sorted([*placed, *unplaced]) if unplaced else placed
