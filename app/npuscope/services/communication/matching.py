"""Matches the calls of different devices that are one collective, or a send and its receive.

Hosts' clocks can differ by minutes, and sequence numbers differ between ranks after a warm-up, so neither is used.
All members of a group call their collectives in the same order, and finish each one at the same time.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, Mask, equals, numbers
from npuscope.columns.groups import Groups, group_by
from npuscope.columns.joins import distinct, find, key, lookup, ordinals
from npuscope.columns.sorting import first_of_group, sort_order
from npuscope.schema.collectives import LEFT_APART, POINT_TO_POINT, RECEIVE, SEND, SEND_OR_RECEIVE
from npuscope.services.communication.layout import Layout
from npuscope.services.communication.offsets import Offsets, clock_offsets
from npuscope.services.communication.pieces import Pieces, by_row

SAME_END_NS = 200_000
"""A send and its receive have been seen to end 52 µs apart, and offsets to be 30 µs off."""
_CLEARLY_FARTHER, _CLOCK_NOISE_NS = 3, 30_000


class Matches(NamedTuple):
    collectives: Groups
    """Every call is in one. A call that matches no other has one to itself."""
    peer: Ints
    """For a send or receive whose other half is in the upload, the party that made that half. Otherwise -1."""
    is_ambiguous: Mask
    """Other devices have a different number of such calls."""
    offsets: Offsets


def match_calls(calls: pa.Table, layout: Layout, pieces: Pieces, stated_peers: Ints) -> Matches:
    """`calls` is in time order within each device."""
    operations, steps = numbers(calls["operation"]), numbers(calls["step"])
    is_pair = equals(calls["operation"], *POINT_TO_POINT)
    ids, is_even = _nth(key(layout.group_of_call, operations, steps), layout.party_of_call)
    partners, peers = _named_partners(calls, layout, pieces, stated_peers)

    def collectives() -> Groups:
        own = np.arange(len(calls))
        alone_or_paired = -1 - np.where(partners >= 0, np.minimum(own, partners), own)
        return group_by(distinct(np.where(is_even & ~is_pair, ids, alone_or_paired))[1])

    ends = numbers(calls["start_ns"]) + numbers(calls["duration_ns"])
    offsets = clock_offsets(layout, collectives(), ends, ~equals(calls["operation"], *LEFT_APART))
    unnamed = is_pair & (peers < 0) & (pieces.position < 0) & ~equals(calls["operation"], SEND_OR_RECEIVE)
    first, second = _ending_together(calls, layout, offsets, np.flatnonzero(unnamed))
    for one, other in ((first, second), (second, first)):
        partners[one], peers[one] = other, layout.party_of_call[other]
    return Matches(collectives(), peers, ~is_even & ~is_pair, offsets)


def _nth(series_keys: Ints, parties: Ints) -> tuple[Ints, Mask]:
    """A key for the nth call of each series, and whether all its devices made equally many calls.

    If they did not, their nth calls may not be the same one.
    """
    series = group_by(series_keys)
    members = group_by(series.of_row, parties)
    counts = members.sizes[members.of_row]
    return key(series.of_row, ordinals(members.of_row)), (series.minima(counts) == series.maxima(counts))[series.of_row]


def _named_partners(calls: pa.Table, layout: Layout, pieces: Pieces, stated_peers: Ints) -> tuple[Ints, Ints]:
    """For each send or receive, its other half and that half's party.

    A batch with several peers counts with the one that came last. Two calls are partners if each counts with the other.
    """
    rows, peers, arrivals = _peers(calls, layout, pieces, stated_peers)
    own = layout.party_of_call[rows]
    senders = np.select(
        [equals(calls["operation"], SEND)[rows], equals(calls["operation"], RECEIVE)[rows]], [own, peers], -1
    )
    sides = np.minimum(own, peers), np.maximum(own, peers)
    ids, is_even = _nth(key(layout.group_of_call[rows], numbers(calls["step"])[rows], *sides, senders), own)
    other = np.where(is_even & (peers >= 0) & (peers != own), find((ids, own), (ids, peers)), -1)

    order = sort_order(rows, -arrivals)
    chosen = order[first_of_group(rows[order])]
    chosen = chosen[other[chosen] >= 0]
    partners, parties = np.full(len(calls), -1), np.full(len(calls), -1)
    partners[rows[chosen]], parties[rows[chosen]] = rows[other[chosen]], peers[chosen]
    return np.where(lookup(partners, partners) == np.arange(len(calls)), partners, -1), parties


def _peers(calls: pa.Table, layout: Layout, pieces: Pieces, stated_peers: Ints) -> tuple[Ints, Ints, Ints]:
    """Each send or receive with each party that it names, in order, and when that party arrived."""
    is_pair, groups = equals(calls["operation"], *POINT_TO_POINT), layout.group_of_call
    sums = np.array([sum(one.members) if one.least_size == len(one.members) == 2 else -1 for one in layout.groups], int)
    is_known = np.array([one.size == 2 or min(one.members.values()) >= 0 for one in layout.groups], bool)
    of_two = is_pair & ((sums >= 0) & is_known)[groups]
    stated = np.flatnonzero(is_pair & ~of_two & (stated_peers >= 0))
    in_pieces = (is_pair & ~of_two)[pieces.named.call]
    rows = np.append(stated, pieces.named.call[in_pieces])
    positions = np.append(stated_peers[stated], pieces.named.peer[in_pieces])
    once = group_by(rows, positions).first_rows()
    rows, positions = rows[once], positions[once]
    arrivals = lookup(pieces.openings.end, find(pieces.openings[:2], (rows, positions)))
    peers = np.append(layout.party_at(groups[rows], positions), (sums[groups] - layout.party_of_call)[of_two])
    rows, arrivals = np.append(rows, np.flatnonzero(of_two)), np.append(arrivals, np.zeros(of_two.sum(), np.int64))
    order = sort_order(rows)
    return rows[order], peers[order], arrivals[order]


def _ending_together(calls: pa.Table, layout: Layout, offsets: Offsets, rows: Ints) -> tuple[Ints, Ints]:
    """Summaries name no peer. Calls of neighbouring stages are a pair if they clearly end closest together."""
    if not len(rows):
        return rows, rows
    members = np.array([(number, *one) for number, group in enumerate(layout.groups) for one in group.members.items()])
    groups, parties = layout.group_of_call[rows], layout.party_of_call[rows]
    positions, sizes = members.T[2][find(list(members.T[:2]), (groups, parties))], layout.sizes()[groups]
    known = (positions >= 0) & (sizes > 2)
    # Each call is a candidate on the link to the stage before it, and on that to the stage after it.
    links = np.append(positions[known], (positions[known] - 1) % sizes[known])
    rows, groups, parties = (np.tile(column[known], 2) for column in (rows, groups, parties))
    ends = (numbers(calls["start_ns"]) + numbers(calls["duration_ns"]))[rows] - offsets.offset[parties]
    lanes = key(groups, links, offsets.reference[parties])
    order = sort_order(lanes, ends)
    rows, parties, kinds = rows[order], parties[order], _directions(calls)[rows[order]]
    is_pair = (np.diff(lanes[order]) == 0) & (np.diff(ends[order]) <= SAME_END_NS) & (np.diff(parties) != 0)
    is_pair &= kinds[:-1] + kinds[1:] == 0
    first, second, gaps = rows[:-1][is_pair], rows[1:][is_pair], np.diff(ends[order])[is_pair]
    closest = by_row(np.append(first, second), len(calls)).minima(np.tile(gaps, 2))
    is_rival = gaps <= _CLEARLY_FARTHER * np.maximum(closest[first], closest[second]) + _CLOCK_NOISE_NS
    first, second = first[is_rival], second[is_rival]
    uses = np.bincount(np.append(first, second), minlength=len(calls))
    is_only = (uses[first] == 1) & (uses[second] == 1)
    return first[is_only], second[is_only]


def _directions(calls: pa.Table) -> Ints:
    return equals(calls["operation"], SEND).astype(np.int64) - equals(calls["operation"], RECEIVE)
