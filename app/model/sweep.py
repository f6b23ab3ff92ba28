"""Bytes in use along an axis, from lifetimes."""

from typing import Literal

import numpy as np
import pyarrow as pa

from app.model import tables
from app.model.columns import Ints, numbers
from app.model.sorting import group_starts, sort_order

BEFORE, FOREVER = -(1 << 62), 1 << 62


def live_ranges(lifetimes: pa.Table, axis: Literal["node", "time"]) -> tuple[Ints, Ints]:
    """Each lifetime as a half-open range. A buffer is still live at its last node, but not once it is released."""
    return numbers(lifetimes["start"], BEFORE), numbers(lifetimes["end"], FOREVER) + (axis == "node")


def sweep(starts: Ints, stops: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    """The points where the sum over half-open ranges may change, and its value from each point on."""
    points = np.concatenate([starts, np.maximum(stops, starts)])
    order = sort_order(points)
    points, sums = points[order], np.cumsum(np.concatenate([sizes, -sizes])[order])
    last = np.append(group_starts(points)[1:], len(points))[: len(points)] - 1
    return points[last], sums[last]


def swept_totals(lifetimes: pa.Table, axis: Literal["node", "time"]) -> pa.Table:
    """A TOTALS table. Open starts count from the first known point, and open ends never fall."""
    starts, stops = live_ranges(lifetimes, axis)
    first = min(starts.min(where=starts > BEFORE, initial=FOREVER), stops.min(initial=FOREVER) - 1)
    starts = np.maximum(starts, first if axis == "time" and first < FOREVER - 1 else 0)
    at, in_use = sweep(starts, stops, numbers(lifetimes["size_bytes"]))
    return tables.build(tables.TOTALS, {"at": at[at < FOREVER], "allocated_bytes": in_use[at < FOREVER]})
