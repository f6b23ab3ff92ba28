"""Unions of intervals, for many groups at once."""

import numpy as np

from npuscope.columns.arrays import Ints
from npuscope.columns.sorting import group_starts, sort_order


def covered_until(firsts: Ints, starts: Ints, ends: Ints) -> Ints:
    """For each interval, the latest end before it in its group; its own start if it is the group's first.

    The groups begin at the rows `firsts`, and each is ordered by start.
    """
    if not len(starts):
        return starts
    # Laid end to end on one axis, the groups cannot reach into each other.
    spans = np.maximum.reduceat(ends, firsts) - starts[firsts]
    shifts = np.repeat(np.cumsum(spans) - spans - starts[firsts], np.diff(firsts, append=len(starts)))
    covered: Ints = np.roll(np.maximum.accumulate(ends + shifts), 1) - shifts
    covered[firsts] = starts[firsts]
    return covered


def union_lengths(firsts: Ints, starts: Ints, ends: Ints) -> Ints:
    """The time that each group's intervals cover."""
    added = ends - np.maximum(starts, covered_until(firsts, starts, ends))
    return np.add.reduceat(np.maximum(added, 0), firsts)


def sweep(starts: Ints, stops: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    """The points where the sum over half-open ranges may change, and its value from each point on."""
    points = np.concatenate([starts, np.maximum(stops, starts)])
    order = sort_order(points)
    points, sums = points[order], np.cumsum(np.concatenate([sizes, -sizes])[order])
    last = np.append(group_starts(points)[1:], len(points))[: len(points)] - 1
    return points[last], sums[last]
