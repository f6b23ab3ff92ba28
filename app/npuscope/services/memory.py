"""Memory pools: their lifetimes and curves."""

import msgspec
import numpy as np
import pyarrow as pa
from pydantic import Field

from npuscope.columns.arrays import Ints, Mask, numbers
from npuscope.columns.range_maxima import largest_rows
from npuscope.errors import BadRequest
from npuscope.schema.json_values import Row, exact
from npuscope.schema.lifetimes import live_ranges
from npuscope.schema.manifest import StoredPool
from npuscope.services.paging import Integer, PageQuery, Query, Text, containing, page, page_of
from npuscope.services.timeline import Width, pixel_edges, sample_ranges
from npuscope.storage.profile import Profile, pick


class LifetimeFilter(Query):
    at: Integer | None = Field(None, description="Keeps what is live at this node or time.")
    start: Integer | None = Field(None, description="Keeps what is live anywhere from here to `end`, both included.")
    end: Integer | None = None
    min_size_bytes: Integer | None = None
    max_size_bytes: Integer | None = None
    name: Text | None = Field(None, description="Part of the name, in any letter case.")
    open_ended: bool | None = Field(None, description="True keeps what was never freed.")


class LifetimeQuery(LifetimeFilter, PageQuery):
    pass


class CurveQuery(Query):
    start: Integer | None = Field(None, description="The first node or time. The default is the pool's.")
    end: Integer | None = Field(None, description="The last node or time, included.")
    width: Width = 2000


def find_pool(profile: Profile, pool_id: int) -> StoredPool:
    return pick(profile.manifest.pools, pool_id, "memory pool")


def list_pools(profile: Profile, query: PageQuery) -> Row:
    return page_of([describe_pool(profile, pool) for pool in profile.manifest.pools], query)


def describe_pool(profile: Profile, pool: StoredPool) -> Row:
    start, end = _extent(profile, pool)
    described: Row = {"id": pool.id, **exact(msgspec.structs.asdict(pool.info)), "axis": pool.info.axis}
    described |= {"run": pool.run, "rank": profile.rank_of(pool.run), "start": start, "end": end}
    return described | {"peak_bytes": pool.peak_bytes, "peak_at": pool.peak_at, "lifetime_count": pool.lifetimes[1]}


def _extent(profile: Profile, pool: StoredPool) -> tuple[int, int]:
    first, count = pool.totals
    times = profile.numbers("totals", "at")[first : first + count]
    if pool.info.axis == "time":
        return 0, profile.manifest.duration_ns or 0
    return 0, int(times.max(initial=0)) if pool.info.last_node is None else pool.info.last_node


def lifetimes_of(profile: Profile, pool: StoredPool) -> pa.Table:
    return profile.tables["lifetimes"].slice(*pool.lifetimes)


def ranges_of(profile: Profile, pool: StoredPool) -> tuple[Ints, Ints]:
    return profile.remember(("live", pool.id), lambda: live_ranges(lifetimes_of(profile, pool), pool.info.axis))


def lifetime_conditions(profile: Profile, pool: StoredPool, wanted: LifetimeFilter) -> list[Mask]:
    lifetimes = lifetimes_of(profile, pool)
    (starts, stops), sizes = ranges_of(profile, pool), numbers(lifetimes["size_bytes"])
    conditions = containing(lifetimes["name"], wanted.name)
    conditions += [starts <= point for point in (wanted.at, wanted.end) if point is not None]
    conditions += [stops > point for point in (wanted.at, wanted.start) if point is not None]
    if wanted.min_size_bytes is not None:
        conditions.append(sizes >= wanted.min_size_bytes)
    if wanted.max_size_bytes is not None:
        conditions.append(sizes <= wanted.max_size_bytes)
    if wanted.open_ended is not None:
        conditions.append(numbers(lifetimes["end"].is_null()) == wanted.open_ended)
    return conditions


def lifetime_page(profile: Profile, pool: StoredPool, query: PageQuery, *conditions: Mask) -> Row:
    reply = page(lifetimes_of(profile, pool), query, *conditions)
    for lifetime in reply["items"]:
        lifetime["address"] = None if lifetime["address"] is None else hex(lifetime["address"])
    return reply


def list_lifetimes(profile: Profile, pool: StoredPool, query: LifetimeQuery) -> Row:
    return lifetime_page(profile, pool, query, *lifetime_conditions(profile, pool, query))


def curve(profile: Profile, pool: StoredPool, query: CurveQuery) -> Row:
    """Per pixel, the highest and the last value of each total."""
    start, end = _extent(profile, pool)
    start = start if query.start is None else query.start
    end = max(start, end) if query.end is None else query.end
    if end < start:
        raise BadRequest(f"The range ends at {end}, which is before its start at {start}.")
    times, (first, count) = profile.numbers("totals", "at"), pool.totals
    firsts, stops = sample_ranges(times, first, first + count, pixel_edges(start, end + 1, query.width))
    reply: Row = {
        "axis": pool.info.axis,
        "start": start,
        "end": end,
        "peak_bytes": pool.peak_bytes,
        "peak_at": pool.peak_at,
    }
    for series, name in (("allocated_bytes", "bytes"), ("reserved_bytes",) * 2, ("active_bytes",) * 2):
        values = profile.numbers("totals", series)
        highest = largest_rows(values, profile.numbers("highest_totals", series), firsts, stops)
        known = count and values[first + count - 1] >= 0
        reply[name] = _with_nulls(values[highest]) if known else None
        reply[f"last_{name}"] = _with_nulls(values[stops - 1]) if known else None
        reply.setdefault("at", times[highest].tolist())
    return reply


def _with_nulls(values: Ints) -> list[int | None]:
    return np.ma.masked_less(values, 0).tolist()  # type: ignore[no-any-return]
