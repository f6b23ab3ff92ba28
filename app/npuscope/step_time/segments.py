"""Time cut into segments that each have one cause, for many lanes or devices on one axis."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints
from npuscope.columns.joins import spread
from npuscope.columns.sorting import first_of_group, sort_order
from npuscope.errors import LimitExceeded

Codes = NDArray[np.int8]


class Axis(NamedTuple):
    """Lays lanes or devices one after another, so that one search or sort serves them all. A place on it is a point."""

    stride: int

    def points(self, groups: NDArray[Any], times: Ints) -> Ints:
        """A time outside the profile moves to just outside it."""
        if (int(groups.max(initial=0)) + 1) * self.stride >> 62:
            raise LimitExceeded("The lanes together span more than a century. Check the clocks in the upload.")
        return groups.astype(np.int64) * self.stride + np.minimum(np.maximum(times + 1, 0), self.stride - 1)

    def groups(self, points: Ints) -> Ints:
        return points // self.stride

    def times(self, points: Ints) -> Ints:
        return points % self.stride - 1


class Segments(NamedTuple):
    """Segment i runs from `starts[i]` to the next start. The first starts before any point, and the last is endless."""

    starts: Ints
    causes: Codes

    def split(self, starts: Ints, ends: Ints) -> tuple[Ints, Ints, Ints, Codes]:
        """Cuts windows where the cause changes. Gives each piece's window, start, end and cause."""
        firsts = self.starts.searchsorted(starts, "right") - 1
        windows, places = spread(np.where(ends > starts, self.starts.searchsorted(ends) - firsts, 0))
        own = firsts[windows] + places
        stops = np.where(own + 1 < len(self.starts), self.starts.take(own + 1, mode="clip"), ends[windows])
        return (
            windows,
            np.maximum(self.starts[own], starts[windows]),
            np.minimum(stops, ends[windows]),
            self.causes[own],
        )


def painted(layers: Iterable[tuple[int, Ints, Ints]], background: int) -> Segments:
    """From layers of a cause, starts and ends. Where they overlap, the earlier layer shows."""
    unions = [(cause, *union(starts, ends)) for cause, starts, ends in layers]
    points = np.sort(np.concatenate([[-1], *(side for _, *sides in unions for side in sides)]), kind="stable")
    points = points[first_of_group(points)]
    causes = np.full(len(points), background, np.int8)
    for cause, starts, ends in reversed(unions):
        changes = np.zeros(len(points), np.int8)
        changes[points.searchsorted(starts)], changes[points.searchsorted(ends)] = 1, -1
        causes[np.cumsum(changes, dtype=np.int8) > 0] = cause
    return joined(points, causes)


def joined(starts: Ints, causes: Codes) -> Segments:
    differs = first_of_group(causes)
    return Segments(starts[differs], causes[differs])


def disjoint(starts: Ints, ends: Ints) -> tuple[Ints, Ints, Ints]:
    """The rows, starts and ends of intervals in order, each cut to what no earlier or enclosing one covers."""
    rows = sort_order(starts) if (starts[1:] > starts[:-1]).all() else sort_order(starts, -ends)
    starts, ends = starts[rows], ends[rows]
    starts[1:] = np.maximum(starts[1:], np.maximum.accumulate(ends)[:-1])
    is_left = ends > starts
    return rows[is_left], starts[is_left], ends[is_left]


def union(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """Intervals in order that neither overlap nor touch."""
    _, starts, ends = disjoint(starts, ends)
    opens = np.ones(len(starts), np.bool_)
    opens[1:] = starts[1:] > ends[:-1]
    return starts[opens], ends[np.roll(opens, -1)]


def covered(starts: Ints, ends: Ints, window_starts: Ints, window_ends: Ints) -> Ints:
    """How much of each window some disjoint intervals in order cover."""
    totals, ends = np.append(0, np.cumsum(ends - starts)), np.append(-1, ends)

    def until(points: Ints) -> Ints:
        begun = starts.searchsorted(points)
        total: Ints = totals[begun] - np.maximum(ends[begun] - points, 0)
        return total

    return until(window_ends) - until(window_starts)


def holding(starts: Ints, ends: Ints, points: Ints) -> Ints:
    """Of disjoint intervals in order, the one with start <= point < end, or -1."""
    rows = starts.searchsorted(points, "right") - 1
    return np.where(points < np.append(ends, -1)[rows], rows, -1)
