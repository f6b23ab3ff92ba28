"""Finds who came last to each collective, and what the others lost by it.

No clocks are compared. Members end together, so the last to arrive has the least time remaining. A rank in a ring
signals only after its own wait, so the peer of a long wait may only pass a delay on. Opening waits alone show arrivals.
"""

from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints, Mask
from npuscope.columns.groups import group_by
from npuscope.columns.joins import find, rows_of
from npuscope.services.communication.layout import Layout
from npuscope.services.communication.matching import Matches
from npuscope.services.communication.pieces import Pieces, by_row

SHORTEST_TELLING_WAIT_NS = 50_000
"""A shorter wait is only the signal's own delay."""


class Absent(NamedTuple):
    """The members that a collective has no call of, and that its opening waits show."""

    collective: Ints
    position: Ints
    party: Ints
    remaining: Ints
    """-1 if nobody had to wait for it."""


class Arrivals(NamedTuple):
    """One item for each collective."""

    remaining: Ints
    last: Ints
    """The party that came last, or -1 if the upload cannot show it."""
    last_call: Ints
    size: Ints
    seen: Ints
    is_whole: Mask
    """Every member is seen."""
    absent: Absent


def find_arrivals(
    starts: Ints, durations: Ints, is_pair: Mask, layout: Layout, pieces: Pieces, matches: Matches
) -> Arrivals:
    members, ends = matches.collectives, starts + durations
    count, examples = len(members.sizes), members.first_rows()
    absent = _absent(ends, is_pair, layout, pieces, matches)
    shortest, telling = members.minima(durations), rows_of(absent, absent.remaining >= 0)
    waited_for = by_row(telling.collective, count)
    remaining = np.minimum(shortest, waited_for.minima(telling.remaining))
    last_call = members.rows_holding(durations, shortest)
    last, is_absent = layout.party_of_call[last_call], remaining < shortest
    last[is_absent] = telling.party[waited_for.rows_holding(telling.remaining, remaining)[is_absent]]

    is_paired, has_pieces = matches.peer[examples] >= 0, pieces.position >= 0
    size = np.where(is_pair[examples], 2, layout.sizes()[layout.group_of_call[examples]])
    seen = members.sizes + np.bincount(absent.collective, minlength=count)
    is_whole = np.where(is_pair[examples], is_paired, (size > 0) & (seen >= size))
    still_waited = members.maxima(np.where(has_pieces, pieces.waited(ends - remaining[members.of_row]), -1))
    unexplained = np.where(still_waited >= 0, still_waited, remaining)
    is_known = is_whole | (~is_pair[examples] & (members.maxima(durations) - remaining > unexplained))
    last = np.where(is_known, last, -1)
    return Arrivals(remaining, last, np.where(is_known & ~is_absent, last_call, -1), size, seen, is_whole, absent)


def _absent(ends: Ints, is_pair: Mask, layout: Layout, pieces: Pieces, matches: Matches) -> Absent:
    calls, positions, starts, arrivals = pieces.openings
    collectives, parties = matches.collectives.of_row[calls], layout.party_at(layout.group_of_call[calls], positions)
    is_absent = find((matches.collectives.of_row, layout.party_of_call), (collectives, parties)) < 0
    rows = np.flatnonzero(is_absent & (~is_pair[calls] | (parties == matches.peer[calls]) | (matches.peer[calls] < 0)))
    same = group_by(collectives[rows], positions[rows])
    never = np.iinfo(np.int64).max
    least = same.minima(np.where(arrivals - starts >= SHORTEST_TELLING_WAIT_NS, ends[calls] - arrivals, never)[rows])
    rows = rows[same.first_rows()]
    return Absent(collectives[rows], positions[rows], parties[rows], np.where(least == never, -1, least))
