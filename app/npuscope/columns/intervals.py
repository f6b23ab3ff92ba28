"""Unions of intervals, for many groups at once."""

from typing import Literal

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, numbers
from npuscope.columns.sorting import group_starts, repeat_by_group, sort_order
from npuscope.errors import LimitExceeded


def _shifts(firsts: Ints, starts: Ints, ends: Ints) -> Ints:
    """What lays the groups one after another on one axis, so that none reaches into the next.

    Here and below, the groups begin at the rows `firsts`, and each is ordered by start.
    """
    spans = np.maximum.reduceat(ends, firsts) - starts[firsts] + 1
    if spans.sum(dtype=np.float64) > 2.0**62:
        raise LimitExceeded("The lanes together span more than a century. Check the clocks in the upload.")
    return repeat_by_group(np.cumsum(spans) - spans - starts[firsts], firsts, len(starts))


def covered_until(firsts: Ints, starts: Ints, ends: Ints) -> Ints:
    """For each interval, the latest end before it in its group; its own start if it is the group's first."""
    shifts, covered = _shifts(firsts, starts, ends), np.zeros(len(starts), np.int64)
    np.add(ends[:-1], shifts[:-1], out=covered[1:])
    np.maximum.accumulate(covered[1:], out=covered[1:])
    covered -= shifts
    covered[firsts] = starts[firsts]
    return covered


def union_lengths(firsts: Ints, starts: Ints, ends: Ints) -> Ints:
    """The time that each group's intervals cover."""
    added = covered_until(firsts, starts, ends)
    np.subtract(ends, np.maximum(starts, added, out=added), out=added)
    return np.add.reduceat(np.maximum(added, 0, out=added), firsts)


def sweep(starts: Ints, stops: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    """The points where the sum over half-open ranges may change, and its value from each point on."""
    points = np.concatenate([starts, np.maximum(stops, starts)])
    order = sort_order(points)
    points, sums = points[order], np.cumsum(np.concatenate([sizes, -sizes])[order])
    last = np.append(group_starts(points)[1:], len(points))[: len(points)] - 1
    return points[last], sums[last]


BEFORE, FOREVER = -(1 << 62), 1 << 62
Axis = Literal["node", "time", "event"]


def live_ranges(lifetimes: pa.Table, axis: Axis) -> tuple[Ints, Ints]:
    """Each lifetime as a half-open range. A buffer is still live at its last node, but not once it is released."""
    return numbers(lifetimes["start"], BEFORE), numbers(lifetimes["end"], FOREVER) + (axis == "node")
