"""Estimates how the clocks of devices differ, from the collectives that they end together."""

from collections import defaultdict
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints, Mask
from npuscope.columns.groups import Groups, group_by
from npuscope.columns.sorting import sort_order
from npuscope.services.communication.layout import Layout


class Offsets(NamedTuple):
    """One item for each captured party."""

    reference: Ints
    """The lowest rank that collectives connect it to."""
    offset: Ints
    """How far its clock is ahead of that one's."""
    matched: Ints
    """The number of collectives behind the estimate."""
    deviation: Ints
    """The farthest that one of their ends is from it."""


def clock_offsets(layout: Layout, collectives: Groups, ends: Ints, ends_together: Mask) -> Offsets:
    count, parties = layout.captured_count, layout.party_of_call
    ranks = layout.of_parties("rank")[:count]
    by_rank = sort_order(ranks < 0, ranks)
    places = np.argsort(by_rank)[parties]
    lowest = collectives.rows_holding(places, collectives.minima(places))[collectives.of_row]
    rows = np.flatnonzero(ends_together & (parties[lowest] != parties))
    differences, pairs = ends[rows] - ends[lowest[rows]], group_by(parties[lowest[rows]], parties[rows])
    ordered, firsts = differences[sort_order(pairs.of_row, differences)], np.cumsum(pairs.sizes) - pairs.sizes
    medians = (ordered[firsts + (pairs.sizes - 1) // 2] + ordered[firsts + pairs.sizes // 2]) // 2
    deviations, examples = pairs.maxima(np.abs(differences - medians[pairs.of_row])), rows[pairs.first_rows()]

    neighbours: dict[int, list[tuple[int, int, int, int]]] = defaultdict(list)
    columns = parties[lowest[examples]], parties[examples], medians, pairs.sizes, deviations
    for one, other, median, matched, deviation in np.column_stack(columns).tolist():
        neighbours[one].append((other, median, matched, deviation))
        neighbours[other].append((one, -median, matched, deviation))
    found: dict[int, tuple[int, int, int, int]] = {}
    for reference in by_rank.tolist():
        # Errors add up along a chain, so the shortest is taken, and then the one with most collectives.
        queue = [(0, 0, reference, 0, 0)]
        while queue:
            hops, negated_count, party, offset, deviation = heappop(queue)
            if party not in found:
                found[party] = reference, offset, -negated_count, deviation
                for other, median, matched, stray in neighbours[party]:
                    heappush(queue, (hops + 1, -matched, other, offset + median, stray))
    return Offsets(*np.array([found[party] for party in range(count)], np.int64).reshape(-1, 4).T)
