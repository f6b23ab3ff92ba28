"""Memory pools: their lifetimes and curves."""

from typing import Literal

import msgspec
import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.columns.arrays import Ints, numbers
from npuscope.columns.intervals import Axis, live_ranges
from npuscope.columns.range_maxima import largest_rows
from npuscope.errors import BadRequest
from npuscope.schema.json_values import Row
from npuscope.schema.rows import PoolInfo, schema_of
from npuscope.schema.tables import LIFETIMES
from npuscope.schema.vocabulary import HOST
from npuscope.services.allocation_sites import with_sites
from npuscope.services.declarations import listing, question, row_of
from npuscope.services.paging import Filter, Integer, NameFragment, Page, Query, Selection, Text, records
from npuscope.services.tensors import Member, lifetimes_named, with_members
from npuscope.services.timeline import Width, pixel_edges, sample_ranges
from npuscope.storage.profile import Profile, pick

_POOL_COLUMNS = [
    *("name", "kind", "device_id", "graph", "graph_id", "parent_operator", "total_bytes", "declared_bytes"),
    *("possible_headroom_bytes", "axis", "run", "rank", "start", "end", "peak_bytes", "peak_at", "lifetime_count"),
    *("counted_in", "is_sum", "peak_reserved_bytes", "failure_count", "workspace_bytes", "request_pad_bytes"),
    *("modelled_default_bytes", "modelled_expandable_bytes", "has_history", "mismatch_count"),
]


class LifetimeFilter(Filter):
    at: Integer | None = Field(None, description="Keeps what is live at this node, time or entry.")
    start: Integer | None = Field(None, description="Keeps what is live anywhere from here to `end`, both included.")
    end: Integer | None = None
    min_size_bytes: Integer | None = None
    max_size_bytes: Integer | None = None
    name: NameFragment = None
    open_ended: bool | None = Field(None, description="True keeps what was never freed.")
    kind: Text | None = None


class PointFilter(Filter):
    at: Integer | None = Field(None, description="A node, time or entry. The default is the peak.")

    def point(self, pool: PoolInfo) -> int:
        return (pool.peak_at or 0) if self.at is None else self.at


class AxisQuery(Query):
    start: Integer | None = Field(None, description="The first node or time. The default is the pool's.")
    end: Integer | None = Field(None, description="The last node or time, included.")

    def range(self, pool: PoolInfo) -> tuple[int, int]:
        start = pool.start if self.start is None else self.start
        return start, max(start, pool.end) if self.end is None else self.end


class CurveQuery(AxisQuery):
    width: Width = 2000


@row_of(schema_of(PoolInfo), _POOL_COLUMNS)
class Pool(BaseModel):
    kind: Literal["static_plan", "arena", "allocator"]
    axis: Axis


@row_of(LIFETIMES, LIFETIMES.names)
class Lifetime(BaseModel):
    address: str | None
    members: list[Member] | None = Field(description="The tensors that share a block of an arena.")
    call_stack: list[str]
    slice: int | None = Field(description="The operator that allocated it, on the timeline.")


class Curve(BaseModel):
    """One entry for each pixel in which a total changes. The last value before the window comes first."""

    axis: Axis
    start: int
    end: int
    peak_bytes: int | None
    peak_at: int | None
    at: list[int] = Field(description="Where in the pixel `bytes` is reached.")
    bytes: list[int | None] | None = Field(description="The most in use within the pixel.")
    last_bytes: list[int | None] | None = Field(description="What is in use from there to the next entry.")
    reserved_bytes: list[int | None] | None
    last_reserved_bytes: list[int | None] | None
    active_bytes: list[int | None] | None
    last_active_bytes: list[int | None] | None


def find_pool(profile: Profile, pool_id: int) -> PoolInfo:
    return pick(profile.pools, pool_id, "memory pool")


def members_of(profile: Profile, pool: PoolInfo) -> list[PoolInfo]:
    """The pools that a sum adds up. Any other pool is its own only member."""
    return [one for one in profile.pools if one.counted_in == pool.id] if pool.is_sum else [pool]


def peak_of(pool: PoolInfo) -> Row:
    return {"peak_bytes": pool.peak_bytes, "peak_at": pool.peak_at}


def comparable_peaks(profile: Profile, other: Profile) -> dict[str, int]:
    """The peak of each device pool by name, where it is highest. Arenas are compared with their models.

    A run that uses only one of two allocators has no sum. That one's peak then stands for the other profile's sum.
    """
    sums = {pool.name: other.pools[pool.counted_in].name for pool in other.pools if pool.counted_in is not None}
    peaks: dict[str, int] = {}
    for pool in profile.pools:
        for name in (pool.name, sums.get(pool.name)) if pool.kind != "arena" and pool.allocator != HOST else ():
            if name is not None and pool.peak_bytes is not None:
                peaks[f"{name} peak"] = max(peaks.get(f"{name} peak", 0), pool.peak_bytes)
    return peaks


@listing("/memory", Page[Pool], tag="memory")
def list_pools(profile: Profile, query: Filter) -> Selection:
    """One pool for each static plan, compiled arena and run-time allocator.

    A device on which both the framework and GE allocate also has their sum, with `is_sum`. Those pools come last.
    """
    return Selection(profile.tables["pools"].select(_POOL_COLUMNS))


@question("/memory/{pool}", Pool, tag="memory")
def get_pool(profile: Profile, pool: int) -> Row:
    return msgspec.structs.asdict(find_pool(profile, pool))


def lifetimes_of(profile: Profile, pool: PoolInfo) -> pa.Table:
    return profile.tables["lifetimes"].slice(pool.first_lifetime, pool.lifetime_count).drop_columns("pool")


def lifetimes_with_sites(profile: Profile, pool: PoolInfo) -> pa.Table:
    """With the slices and call stacks of a profile's allocations, which are found on first use."""
    return with_sites(profile, pool, lifetimes_of(profile, pool))


def rows_of_pool(profile: Profile, table: str, pool: PoolInfo) -> pa.Table:
    first, stop = profile.numbers(table, "pool").searchsorted([pool.id, pool.id + 1]).tolist()
    return profile.tables[table][first:stop].drop_columns("pool")


def live_rows(profile: Profile, pool: PoolInfo, at: int) -> Ints:
    starts, stops = ranges_of(profile, pool)
    return np.flatnonzero((starts <= at) & (at < stops))


def totals_at(profile: Profile, pool: PoolInfo, at: int) -> Row:
    """The totals at that point. If several records share it, this takes the highest, so that the peak can be found."""
    first, count = pool.first_total, pool.total_count
    times = profile.numbers("totals", "at")[first : first + count]
    same, after = (first + int(times.searchsorted(at, side)) for side in ("left", "right"))
    if after == first:
        return {"allocated_bytes": None if pool.totals_are_recorded else 0, "reserved_bytes": None}
    row = same + int(profile.numbers("totals", "allocated_bytes")[same:after].argmax()) if after > same else after - 1
    return records(profile.tables["totals"], [row])[0]


def ranges_of(profile: Profile, pool: PoolInfo) -> tuple[Ints, Ints]:
    return profile.remember(("live", pool.id), lambda: live_ranges(lifetimes_of(profile, pool), pool.axis))


@listing("/memory/{pool}/lifetimes", Page[Lifetime], tag="memory")
def list_lifetimes(profile: Profile, pool: int, query: LifetimeFilter) -> Selection:
    """The pool's buffers, each with the range in which it is live."""
    stored = find_pool(profile, pool)
    lifetimes, (starts, stops) = lifetimes_with_sites(profile, stored), ranges_of(profile, stored)
    conditions = query.conditions(lifetimes, skip=["at", "start", "end", "open_ended", "name"])
    conditions += [lifetimes_named(profile, stored, lifetimes["name"], query.name)] if query.name else []
    conditions += [starts <= point for point in (query.at, query.end) if point is not None]
    conditions += [stops > point for point in (query.at, query.start) if point is not None]
    if query.open_ended is not None:
        conditions.append(numbers(lifetimes["end"].is_null()) == query.open_ended)
    return Selection(
        lifetimes,
        conditions,
        expand=lambda row: with_members(profile, stored, with_stack_as_list(with_hex_address(row))),
    )


def with_hex_address(row: Row) -> Row:
    return row if row["address"] is None else row | {"address": hex(row["address"])}


def frames_of(call_stack: str | None) -> list[str]:
    return call_stack.split("\n") if call_stack else []


def with_stack_as_list(row: Row) -> Row:
    return row | {"call_stack": frames_of(row["call_stack"])}


@listing("/memory/{pool}/curve")
def list_totals(profile: Profile, pool: int, query: Filter) -> Selection:
    """Every change of the pool's totals."""
    stored = find_pool(profile, pool)
    return Selection(profile.tables["totals"].slice(stored.first_total, stored.total_count).drop_columns("pool"))


@question("/memory/{pool}/curve", Curve, tag="memory", has_arrays=True)
def get_curve(profile: Profile, pool: int, query: CurveQuery) -> Row:
    """Bytes allocated, reserved and active. The peak is kept at any zoom."""
    stored = find_pool(profile, pool)
    start, end = query.range(stored)
    if end < start:
        raise BadRequest(f"The range ends at {end}, which is before its start at {start}.")
    times, first, count = profile.numbers("totals", "at"), stored.first_total, stored.total_count
    firsts, stops = sample_ranges(times, first, first + count, pixel_edges(start, end + 1, query.width))
    reply: Row = {"axis": stored.axis, "start": start, "end": end, **peak_of(stored)}
    for series, name in (("allocated_bytes", "bytes"), ("reserved_bytes",) * 2, ("active_bytes",) * 2):
        values = profile.numbers("totals", series)
        highest = largest_rows(values, profile.numbers("highest_totals", series), firsts, stops)
        known = count and values[first + count - 1] >= 0
        reply[name] = _with_nulls(values[highest]) if known else None
        reply[f"last_{name}"] = _with_nulls(values[stops - 1]) if known else None
        reply.setdefault("at", times[highest].tolist())
    return reply


def _with_nulls(values: Ints) -> list[int | None]:
    return (np.ma.masked_less(values, 0) if (values < 0).any() else values).tolist()  # type: ignore[no-any-return]
