"""A snapshot's segments at one point, with the blocks in them and the holes between those."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.columns.arrays import Ints, numbers, with_columns
from npuscope.columns.holes import Holes, holes_between
from npuscope.columns.intervals import FOREVER, live_ranges
from npuscope.columns.sorting import group_starts
from npuscope.errors import BadRequest
from npuscope.schema.json_values import Row
from npuscope.schema.rows import PoolInfo
from npuscope.schema.tables import SEGMENTS
from npuscope.services.declarations import listing, row_of
from npuscope.services.memory import find_pool, lifetimes_of, ranges_of, rows_of_pool, totals_at, with_hex_address
from npuscope.services.paging import Filter, Integer, Page, Selection
from npuscope.storage.profile import Profile


class SegmentFilter(Filter):
    at: Integer | None = Field(None, ge=0, description="How many entries have happened. The default is all.")
    resolution_bytes: Integer = Field(
        1, ge=1, description="For drawing. Smaller blocks that lie together are merged, and smaller holes left out."
    )


class Hole(BaseModel):
    """A longest range of one segment that has no active block."""

    address: str
    offset_bytes: int = Field(description="From the start of the segment.")
    size_bytes: int


class Block(Hole):
    """An active block: one that is allocated, or freed but still used by another stream."""

    lifetime: int = Field(description="Of merged blocks, the first. The name and the kind are its too.")
    count: int = Field(description="More than 1 for merged blocks.")
    name: str | None
    kind: str | None
    pending: bool = Field(description="It was freed, and waits for another stream.")


@row_of(SEGMENTS, SEGMENTS.names)
class Segment(BaseModel):
    address: str
    free_bytes: int
    largest_free_bytes: int
    blocks: list[Block]
    holes: list[Hole]


class Segments(Page[Segment]):
    """The figures are those of all segments, not only of this page."""

    at: int
    reserved_bytes: int
    allocated_bytes: int
    active_bytes: int
    free_bytes: int = Field(description="Reserved, less active.")
    largest_free_bytes: int
    hole_count: int
    fragmentation: float | None = Field(description="1 less the largest hole's share of the free bytes, if any are.")


class Layout(NamedTuple):
    segments: pa.Table
    """With `free_bytes` and `largest_free_bytes`."""
    lifetimes: Ints
    """The active blocks, by address."""
    addresses: Ints
    sizes: Ints
    holes: Holes


@listing("/memory/{pool}/segments", Segments, tag="memory", limit=1000)
def list_segments(profile: Profile, pool: int, query: SegmentFilter) -> Selection:
    """What a snapshot's allocator holds at its end, or at `at`: the segments by address, with blocks and holes.

    A request can use only a hole of its own stream, private pool and size class.
    """
    stored = find_pool(profile, pool)
    if stored.axis != "event":
        raise BadRequest(
            "Only an allocator snapshot records segments, and this pool is not from one. Dump one with "
            "torch_npu.npu.memory._dump_snapshot() and upload it."
        )
    at = stored.end if query.at is None else min(query.at, stored.end)
    layout, totals = layout_at(profile, stored, at), totals_at(profile, stored, at)
    free, largest = max(totals["reserved_bytes"] - totals["active_bytes"], 0), int(layout.holes.size.max(initial=0))
    figures = {f"{kind}_bytes": totals[f"{kind}_bytes"] for kind in ("reserved", "allocated", "active")}
    figures |= {"at": at, "free_bytes": free, "largest_free_bytes": largest, "hole_count": len(layout.holes.size)}
    figures["fragmentation"] = max(1 - largest / free, 0) if free else None
    contents = _contents(lifetimes_of(profile, stored), layout, at, query.resolution_bytes)
    return Selection(layout.segments, expand=partial(_with_contents, contents), page_fields=figures)


def layout_at(profile: Profile, pool: PoolInfo, at: int) -> Layout:
    segments, lifetimes = rows_of_pool(profile, "memory_segments", pool), lifetimes_of(profile, pool)
    starts, stops = live_ranges(segments, "event")
    segments = segments.filter((starts <= at) & (at < stops))
    reusable_from = profile.remember(("reusable", pool.id), lambda: numbers(lifetimes["active_end"], FOREVER))
    rows = np.flatnonzero((ranges_of(profile, pool)[0] <= at) & (at < reusable_from))
    rows = rows[np.argsort(_addresses(lifetimes)[rows])]
    addresses, sizes = _addresses(lifetimes)[rows], numbers(lifetimes["size_bytes"])[rows]
    holes = holes_between(_addresses(segments), numbers(segments["size_bytes"]), addresses, sizes)
    free, largest = np.zeros((2, len(segments)), np.int64)
    np.add.at(free, holes.segment, holes.size)
    np.maximum.at(largest, holes.segment, holes.size)
    return Layout(with_columns(segments, free_bytes=free, largest_free_bytes=largest), rows, addresses, sizes, holes)


def _addresses(table: pa.Table) -> Ints:
    return numbers(table["address"]).view(np.int64)


def _contents(lifetimes: pa.Table, layout: Layout, at: int, resolution: int) -> dict[str, tuple[Ints, pa.Table]]:
    """The blocks and the holes as tables by address, each with that column."""
    addresses, sizes, holes = layout.addresses, layout.sizes, layout.holes
    homes = _addresses(layout.segments).searchsorted(addresses, "right")
    firsts = group_starts(homes, addresses // resolution, np.cumsum(sizes >= resolution))
    stops = np.append(firsts, len(sizes))[1:]
    first = lifetimes.select(["name", "kind", "end"]).take(layout.lifetimes[firsts])
    blocks = {
        "address": addresses[firsts],
        "size_bytes": (addresses + sizes)[stops - 1] - addresses[firsts],
        "lifetime": layout.lifetimes[firsts],
        "count": stops - firsts,
        **{name: first[name].cast(pa.string()) for name in ("name", "kind")},
        "pending": numbers(first["end"], FOREVER) <= at,
    }
    shown = holes.size >= resolution
    gaps = pa.table({"address": holes.address[shown], "size_bytes": holes.size[shown]})
    return {"blocks": (addresses[firsts], pa.table(blocks)), "holes": (holes.address[shown], gaps)}


def _with_contents(contents: dict[str, tuple[Ints, pa.Table]], segment: Row) -> Row:
    base = segment["address"]
    for field, (addresses, table) in contents.items():
        first, stop = addresses.searchsorted([base, base + segment["size_bytes"]]).tolist()
        rows = table[first:stop].to_pylist()
        segment[field] = [with_hex_address(row) | {"offset_bytes": row["address"] - base} for row in rows]
    return with_hex_address(segment)
