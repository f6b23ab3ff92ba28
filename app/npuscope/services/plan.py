"""A pool's lifetimes as boxes, for drawing. The size of a reply is limited, however large the pool."""

from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel, Field

from npuscope.columns.arrays import Ints, numbers
from npuscope.columns.depths import lay_out
from npuscope.columns.sorting import group_starts, ranked
from npuscope.errors import BadRequest
from npuscope.schema.json_values import LARGEST_JSON_INTEGER, Row
from npuscope.schema.rows import PoolInfo
from npuscope.services.declarations import question
from npuscope.services.memory import (
    AxisQuery,
    Lifetime,
    LifetimeFilter,
    find_pool,
    lifetimes_of,
    list_lifetimes,
    ranges_of,
)
from npuscope.services.paging import Integer
from npuscope.storage.profile import Profile

GRID_COLUMNS, GRID_ROWS = 256, 128


class PlanQuery(AxisQuery):
    low: Integer = Field(0, description="The lowest address.")
    high: Integer | None = Field(None, description="The window ends below this address. The default is `height`.")
    limit: int = Field(2000, ge=1, le=10_000, description="The most boxes to list.")


class Rectangles(BaseModel):
    left: list[int] = Field(description="A node or time.")
    right: list[int] = Field(description="Exclusive. An open-ended lifetime reaches the end of the pool.")
    bottom: list[int] = Field(description="An address.")
    top: list[int] = Field(description="Exclusive.")


class Boxes(Rectangles):
    """Lifetimes, by the area that they take in the window, largest first."""

    lifetime: list[int] = Field(description="Ids, as in `/lifetimes`.")
    name: list[str | None]
    kind: list[str | None] = Field(description="Only for a snapshot.")
    pinned: list[bool]


class Band(BaseModel):
    """Holds the buffers whose sizes round up to one power of two."""

    bottom: int
    top: int
    largest_bytes: int


class Plan(BaseModel):
    start: int
    end: int
    low: int
    high: int
    height: int = Field(description="The top of the pool's highest box.")
    bands: list[Band] | None = Field(
        description="Null where addresses are the plan's offsets. A pool without offsets is stacked by size instead."
    )
    boxes: Boxes
    omitted: int = Field(description="How many more lifetimes lie in the window.")
    rest: Rectangles = Field(description="Where those lie, on a grid of at most 256 by 128 cells.")


class PlacedLifetime(Lifetime):
    left: int
    right: int
    bottom: int
    top: int


@dataclass(frozen=True)
class Layout:
    """Every lifetime as a half-open rectangle."""

    lefts: Ints
    rights: Ints
    bottoms: Ints
    tops: Ints
    bands: list[Row] | None
    height: int

    def sides(self, rows: Ints | int) -> Row:
        return {
            "left": self.lefts[rows],
            "right": self.rights[rows],
            "bottom": self.bottoms[rows],
            "top": self.tops[rows],
        }


@question("/memory/{pool}/plan", Plan, tag="memory", has_arrays=True)
def get_plan(profile: Profile, pool: int, query: PlanQuery) -> Row:
    """The lifetimes in a window as boxes, with nodes or time as x and addresses as y. At most `limit` are listed."""
    stored = find_pool(profile, pool)
    layout = _layout(profile, stored)
    start, end = query.range(stored)
    high = max(layout.height, query.low + 1) if query.high is None else query.high
    if end < start or high <= query.low:
        raise BadRequest("The window is empty. `end` must not be before `start`, and `high` must be above `low`.")

    rows = np.flatnonzero(
        (layout.lefts <= end) & (layout.rights > start) & (layout.bottoms < high) & (layout.tops > query.low)
    )
    lefts, rights = np.maximum(layout.lefts[rows], start), np.minimum(layout.rights[rows], end + 1)
    bottoms, tops = np.maximum(layout.bottoms[rows], query.low), np.minimum(layout.tops[rows], high)
    areas = (rights - lefts).astype(np.float64) * (tops - bottoms)
    listed = ranked(-areas.view(np.int64), 0, query.limit)  # Positive floats sort like their bit patterns.
    omitted = np.ones(len(rows), np.bool_)
    omitted[listed] = False
    across = _Cells(start, end + 1, GRID_COLUMNS)
    up = _Cells(query.low, high, GRID_ROWS)
    return {
        "start": start,
        "end": end,
        "low": query.low,
        "high": high,
        "height": layout.height,
        "bands": layout.bands,
        "boxes": _boxes(profile, stored, layout, rows[listed]),
        "omitted": len(rows) - len(listed),
        "rest": _covered(across, up, lefts[omitted], rights[omitted], bottoms[omitted], tops[omitted]),
    }


@question("/memory/{pool}/lifetimes/{lifetime}", PlacedLifetime, tag="memory")
def get_lifetime(profile: Profile, pool: int, lifetime: int) -> Row:
    """One buffer, with its box in `/plan`."""
    record = list_lifetimes(profile, pool, LifetimeFilter()).item(lifetime, f"lifetime in pool {pool} with the id")
    sides = _layout(profile, find_pool(profile, pool)).sides(lifetime)
    return record | {side: int(place) for side, place in sides.items()}


def _boxes(profile: Profile, pool: PoolInfo, layout: Layout, rows: Ints) -> Row:
    lifetimes = lifetimes_of(profile, pool).select(["name", "kind", "pinned"]).take(rows)
    return {
        "lifetime": rows,
        **{field: lifetimes[field].cast("string").to_pylist() for field in ("name", "kind")},
        "pinned": numbers(lifetimes["pinned"], False),
        **layout.sides(rows),
    }


def _layout(profile: Profile, pool: PoolInfo) -> Layout:
    return profile.remember(("plan", pool.id), lambda: _place(profile, pool))


def _place(profile: Profile, pool: PoolInfo) -> Layout:
    lifetimes, first, last = lifetimes_of(profile, pool), pool.start, pool.end
    starts, stops = ranges_of(profile, pool)
    lefts = np.clip(starts, first, last)
    rights = np.clip(stops, lefts + 1, last + 1)
    sizes = numbers(lifetimes["size_bytes"])
    bottoms, bands = (
        _stacked_by_size(lefts, rights, sizes)
        if lifetimes["offset"].null_count
        else (numbers(lifetimes["offset"]), None)
    )
    bottoms = np.clip(bottoms, -LARGEST_JSON_INTEGER, LARGEST_JSON_INTEGER)
    tops = np.minimum(bottoms + sizes, LARGEST_JSON_INTEGER)
    return Layout(lefts, rights, bottoms, tops, bands, int(tops.max(initial=0)))


def _stacked_by_size(lefts: Ints, rights: Ints, sizes: Ints) -> tuple[Ints, list[Row]]:
    """Places buffers that have no offset. Each power of two gets a band of rows, and the largest comes first."""
    powers = np.frexp(np.maximum(sizes - 1, 0))[1].astype(np.int64)
    classes = powers.max() - powers
    order, depths = lay_out(classes, lefts, rights - lefts)
    firsts, depths = group_starts(classes[order]), depths.astype(np.int64)
    bottoms, bands, floor = np.empty_like(sizes), [], 0
    for rows, band_depths in zip(np.split(order, firsts[1:]), np.split(depths, firsts[1:]), strict=True):
        largest = int(sizes[rows].max())
        bottoms[rows] = floor + np.minimum(band_depths, LARGEST_JSON_INTEGER // max(largest, 1)) * largest
        ceiling = min(floor + (int(band_depths.max()) + 1) * largest, LARGEST_JSON_INTEGER)
        bands.append({"bottom": floor, "top": ceiling, "largest_bytes": largest})
        floor = ceiling
    return bottoms, bands


class _Cells:
    """Cuts [start, stop) into at most `most` cells of the same integer size."""

    def __init__(self, start: int, stop: int, most: int) -> None:
        self.start, self.stop, self.size = start, stop, -((start - stop) // most)

    def touched(self, starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
        return (starts - self.start) // self.size, (stops - self.start + self.size - 1) // self.size

    def edges(self, cells: Ints) -> Ints:
        return np.minimum(self.start + cells * self.size, self.stop)


def _covered(across: _Cells, up: _Cells, lefts: Ints, rights: Ints, bottoms: Ints, tops: Ints) -> Row:
    """The cells that any of the rectangles touches, with adjacent cells of a row merged."""
    (first_columns, stop_columns), (first_rows, stop_rows) = across.touched(lefts, rights), up.touched(bottoms, tops)
    shape = (GRID_ROWS + 1, GRID_COLUMNS + 1)

    def corners(rows: Ints, columns: Ints) -> Ints:
        return np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)

    changes = corners(first_rows, first_columns) - corners(first_rows, stop_columns)
    changes += corners(stop_rows, stop_columns) - corners(stop_rows, first_columns)
    rows, columns = np.nonzero(np.diff(changes.cumsum(axis=0).cumsum(axis=1) > 0, axis=1, prepend=False))
    return {
        "left": across.edges(columns[::2]),
        "right": across.edges(columns[1::2]),
        "bottom": up.edges(rows[::2]),
        "top": up.edges(rows[::2] + 1),
    }
