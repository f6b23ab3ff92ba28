"""How the slices of a track nest, and the rows that they are drawn in."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints
from npuscope.columns.sorting import group_starts, repeat_by_group, sort_order
from npuscope.runtime.compiled import compiled, inlined, read_only

Rows = NDArray[np.int32]

_ROWS = np.empty(0, np.int32)
_SLICES = read_only(np.int64), read_only(np.int32), read_only(np.int64), read_only(np.int64)


class CallTree(NamedTuple):
    """Slices are ordered by start, then longest first, then as given. -1 stands for no slice."""

    parents: Rows
    """The last earlier slice of the track that ends no sooner."""
    uncrossed: Ints
    """The duration until a later slice that outlasts it starts. Less that of its children, this is its self time."""
    crossings: tuple[Ints, Rows]
    """The slices whose end is crossed, and the first slice to cross each."""


def call_tree(tracks: Rows, starts: Ints, durations: Ints) -> CallTree:
    parents, crossers = np.empty(len(tracks), np.int32), np.full(len(tracks), -1, np.int32)
    if len(tracks):
        _find_parents(sort_order(tracks, starts, -durations), tracks, starts, durations, parents, crossers)
    crossed, uncrossed = np.flatnonzero(crossers >= 0), durations.copy()
    uncrossed[crossed] = starts[crossers[crossed]] - starts[crossed]
    return CallTree(parents, uncrossed, (crossed, crossers[crossed]))


@compiled(*_SLICES, _ROWS, _ROWS)
def _find_parents(order: Ints, tracks: Rows, starts: Ints, durations: Ints, parents: Rows, crossers: Rows) -> None:
    """The previous slice and its ancestors are the ones that no slice has outlasted yet."""
    last = -1
    for row in order:
        if last >= 0 and tracks[last] != tracks[row]:
            last = -1
        while last >= 0 and starts[last] + durations[last] < starts[row] + durations[row]:
            if starts[row] < starts[last] + durations[last]:
                crossers[last] = row
            last = parents[last]
        parents[row], last = last, row


def lay_out(tracks: NDArray[Any], starts: Ints, durations: Ints) -> tuple[Ints, Rows]:
    """The order by track, depth and start, and each slice's depth in that order.

    A nested slice lies one row under its parent. One that finds that row taken, because slices cross, goes to extra
    rows under all the others.
    """
    if not len(tracks):
        return np.empty(0, np.int64), np.empty(0, np.int32)
    # Of slices that start together, instants come first, as they enclose nothing, and then the longest.
    order = sort_order(tracks, starts, np.where(durations == 0, -durations.max() - 1, -durations))
    tracks = tracks.astype(np.int32, copy=False)
    stops, depths, *scratch = (np.zeros(len(order) + spare, np.int32) for spare in (0, 0, 1, 0))
    _find_depths(order, tracks, starts, durations, stops, depths, *scratch)
    del scratch
    tracks = tracks[order]
    if len(crossing := np.flatnonzero(depths < 0)):
        extra = _fewest_rows(tracks[crossing], np.searchsorted(crossing, stops[crossing]))
        depths[crossing] = depths.max() + 1 + extra
    del stops
    by_row = sort_order(tracks, depths)
    return order[by_row], _without_gaps(tracks, depths[by_row])


@compiled(*_SLICES, _ROWS, _ROWS, _ROWS, _ROWS)
def _find_depths(
    order: Ints, tracks: Rows, starts: Ints, durations: Ints, stops: Rows, depths: Rows, closing: Rows, taken: Rows
) -> None:
    """A depth is the number of open slices, or -1 if an earlier slice of that depth has not ended.

    Places in `order` stand for times. `closing` counts the slices that stop at each, and `taken` is the last stop of
    each depth. Both start as zeros.
    """
    depth = 0
    for place in range(len(order)):
        stop = stops[place] = _stop(order, tracks, starts, durations, place)
        depth -= closing[place]
        depths[place] = -1 if place < taken[depth] else depth
        taken[depth] = max(taken[depth], stop)
        closing[stop] += 1
        depth += 1


@inlined
def _stop(order: Ints, tracks: Rows, starts: Ints, durations: Ints, place: int) -> int:
    """The first later place whose slice this one does not overlap. It is mostly near, so the steps start small."""
    track, end = tracks[order[place]], starts[order[place]] + durations[order[place]]
    step, is_growing = 1, True
    while step:
        ahead = place + step
        if ahead < len(order) and tracks[order[ahead]] == track and starts[order[ahead]] < end:
            place = ahead
        else:
            is_growing = False
        step = step * 2 if is_growing else step // 2
    return place + 1


def _open_counts(stops: Ints) -> Ints:
    return np.arange(len(stops)) - np.cumsum(np.bincount(stops, minlength=len(stops))[: len(stops)])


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


def _without_gaps(tracks: NDArray[Any], depths: Rows) -> Rows:
    rows = group_starts(tracks, depths)
    first_rows = group_starts(tracks[rows])
    places = np.arange(len(rows)) - repeat_by_group(first_rows, first_rows, len(rows))
    return repeat_by_group(places.astype(np.int32), rows, len(tracks))
