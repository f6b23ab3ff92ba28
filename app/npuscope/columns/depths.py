"""How the slices of a track nest, and the rows that they are drawn in."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints
from npuscope.columns.intervals import end_to_end
from npuscope.columns.joins import last_at_least
from npuscope.columns.sorting import group_starts, repeat_by_group, sort_order


class CallTree(NamedTuple):
    """Slices are ordered by start, then longest first, then as given. -1 stands for no slice."""

    parents: Ints
    """The last earlier slice of the track that ends no sooner."""
    uncrossed: Ints
    """The duration until a later slice that outlasts it starts. Less that of its children, this is its self time."""
    crossings: tuple[Ints, Ints]
    """The slices whose end is crossed, and the first slice to cross each."""


def call_tree(tracks: NDArray[Any], starts: Ints, durations: Ints) -> CallTree:
    order = sort_order(tracks, starts, -durations)
    begins = end_to_end(group_starts(tracks[order]), starts[order], (starts + durations)[order])
    ends, positions = begins + durations[order], np.arange(len(order))
    parents = np.empty_like(order)
    parents[order] = np.append(order, -1)[last_at_least(ends, positions, ends)]
    # Only a slice that the next one starts in can be crossed. The search runs backwards from the last slice.
    inner = np.flatnonzero(begins[1:] < ends[:-1])
    outlasting = len(order) - 1 - last_at_least(ends[::-1], len(order) - 1 - inner, ends[inner] + 1)
    is_crossed = np.append(begins, np.iinfo(np.int64).max)[outlasting] < ends[inner]
    crossed, crossing = order[inner[is_crossed]], order[outlasting[is_crossed]]
    uncrossed = durations.copy()
    uncrossed[crossed] = starts[crossing] - starts[crossed]
    return CallTree(parents, uncrossed, (crossed, crossing))


def lay_out(tracks: NDArray[Any], starts: Ints, durations: Ints) -> tuple[Ints, Ints]:
    """The order by track, depth and start, and each slice's depth in that order.

    A nested slice lies one row under its parent. One that finds that row taken, because slices cross, goes to extra
    rows under all the others.
    """
    if not len(tracks):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    # Of slices that start together, instants come first, as they enclose nothing, and then the longest.
    order = sort_order(tracks, starts, np.where(durations == 0, -durations.max() - 1, -durations))
    tracks = tracks[order]
    begins = end_to_end(group_starts(tracks), starts[order], (starts + durations)[order])
    # For each slice, the first later one that it does not overlap. From here on, positions stand for times.
    stops = np.maximum(np.searchsorted(begins, begins + durations[order]), np.arange(1, len(order) + 1))
    depths = _open_counts(stops)
    crossing = _collisions(depths, stops)
    if len(crossing):
        extra = _fewest_rows(tracks[crossing], np.searchsorted(crossing, stops[crossing]))
        depths[crossing] = depths.max() + 1 + extra
    by_row = sort_order(tracks, depths)
    return order[by_row], _without_gaps(tracks, depths[by_row])


def _open_counts(stops: Ints) -> Ints:
    return np.arange(len(stops)) - np.cumsum(np.bincount(stops, minlength=len(stops))[: len(stops)])


def _collisions(depths: Ints, stops: Ints) -> Ints:
    """The slices that start before an earlier one of the same depth has ended."""
    order = sort_order(depths)
    row_base = depths[order] * (len(depths) + 1)
    taken_until = np.maximum.accumulate(row_base + stops[order])
    return np.sort(order[1:][(row_base + order)[1:] < taken_until[:-1]])


def _fewest_rows(tracks: NDArray[Any], stops: Ints) -> Ints:
    """A slice opens a row only when all are taken; otherwise it follows the slice whose row has been free longest."""
    length = len(stops)
    firsts = group_starts(tracks)
    first = repeat_by_group(firsts, firsts, length)
    levels = _open_counts(stops)
    highest = np.maximum.accumulate(first + levels) - first
    follows = np.diff(first + highest, prepend=-1) == 0
    leaders = np.arange(length)
    leaders[follows] = sort_order(stops)[(leaders - highest - 1)[follows]]
    for _ in range(length.bit_length()):
        leaders = leaders[leaders]
    return levels[leaders]


def _without_gaps(tracks: NDArray[Any], depths: Ints) -> Ints:
    rows = group_starts(tracks, depths)
    first_rows = group_starts(tracks[rows])
    return repeat_by_group(np.arange(len(rows)) - repeat_by_group(first_rows, first_rows, len(rows)), rows, len(tracks))
