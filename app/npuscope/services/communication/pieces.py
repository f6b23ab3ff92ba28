"""Finds the transfers and the waits among the pieces of collectives."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, Mask, contiguous, equals, first_known, numbers, relabel, text
from npuscope.columns.groups import Groups, group_by
from npuscope.columns.intervals import union_lengths
from npuscope.columns.joins import rows_of
from npuscope.columns.sorting import first_of_group, group_starts, repeat_by_group, sort_order
from npuscope.storage.profile import Profile

RDMA = "RDMA"
_SIGNAL_BYTES = 4
_PIECES_AFTER_A_POST, _PIECES_AFTER_A_SEND = 4, 2
_MOST_PEERS_OF_A_PLANE = 2


class Spans(NamedTuple):
    call: Ints
    peer: Ints
    """A position in the group, or -1."""
    start: Ints
    end: Ints


class Pieces(NamedTuple):
    position: Ints
    """For each call, its rank's position in the group. It is -1 if the call has no pieces."""
    named: Spans
    """Every piece that names another rank."""
    transfers: Spans
    transfer_bytes: Ints
    transports: pa.Array
    waits: Spans
    openings: Spans
    """The first wait on each peer, before any transfer. It ends when that peer arrives."""

    def waited(self, since: Ints) -> Ints:
        """How long each call waited outside its transfers, from a time on."""
        both = Spans(*map(np.append, self.transfers, self.waits))
        return covered(both, since) - covered(self.transfers, since)


def covered(spans: Spans, since: Ints) -> Ints:
    """For each call, the time that its spans cover after `since`."""
    starts, lengths = np.maximum(spans.start, since[spans.call]), np.zeros(len(since), np.int64)
    order = sort_order(spans.call, starts)
    if len(firsts := group_starts(spans.call[order])):
        lengths[spans.call[order[firsts]]] = union_lengths(firsts, starts[order], np.maximum(spans.end, starts)[order])
    return lengths


def by_row(rows: Ints, count: int) -> Groups:
    """Groups items by the row of another table that each belongs to."""
    return Groups(rows, np.bincount(rows, minlength=count))


def read_pieces(profile: Profile, is_point_to_point: Mask) -> Pieces:
    table, call_count = profile.tables["transfers"], len(is_point_to_point)
    calls, peers, planes, tasks = (numbers(table[name]).astype(np.int64) for name in ("call", "peer", "plane", "task"))
    starts = profile.numbers("tasks", "start_ns")[tasks]
    has_pieces = np.bincount(calls[(calls >= 0) & (peers >= 0)], minlength=call_count + 1) > 0
    rows = np.flatnonzero(has_pieces[calls])
    rows = rows[sort_order(calls[rows], planes[rows], starts[rows])]
    table, calls, planes, starts = table.take(rows), calls[rows], planes[rows], starts[rows]
    sources, sizes = numbers(table["source"]), numbers(table["bytes"], 0)
    call_ends = profile.numbers("communication_calls", "start_ns") + profile.numbers(
        "communication_calls", "duration_ns"
    )
    ends = np.minimum(starts + profile.numbers("tasks", "duration_ns")[tasks[rows]], call_ends[calls])
    spans = Spans(calls, np.where(peers[rows] == sources, -1, peers[rows]), starts, np.maximum(ends, starts))

    is_copy = equals(table["operation"], "Memcpy", "Reduce_Inline") & equals(table["transport"], "SDMA", "UB")
    copies = np.flatnonzero(is_copy & (spans.peer >= 0) & ~equals(table["link"], "ON_CHIP"))
    posts, post_ends, post_bytes = _rdma_transfers(table, spans, planes, is_point_to_point)
    moving = np.append(copies, posts)
    transfers = rows_of(spans, moving)._replace(end=np.append(spans.end[copies], post_ends))
    is_rdma = text(np.where(np.arange(len(moving)) < len(copies), -1, 0), [RDMA])
    links = relabel(contiguous(table["link"]).take(moving), wire_names)

    waits = np.flatnonzero(equals(table["operation"], "Notify_Wait"))
    first_transfers = by_row(transfers.call, call_count).minima(transfers.start)
    early = waits[(spans.peer[waits] >= 0) & (starts[waits] < first_transfers[calls[waits]])]
    early = early[sort_order(calls[early], spans.peer[early], starts[early])]
    early = early[first_of_group(calls[early], spans.peer[early])]
    on_plane = group_by(calls[early], planes[early])
    return Pieces(
        position=np.where(has_pieces[:-1], by_row(calls, call_count).maxima(sources), -1),
        named=rows_of(spans, spans.peer >= 0),
        transfers=transfers,
        transfer_bytes=np.append(sizes[copies], post_bytes),
        transports=first_known(is_rdma, links),
        waits=rows_of(spans, waits),
        openings=rows_of(spans, early[on_plane.sizes[on_plane.of_row] <= _MOST_PEERS_OF_A_PLANE]),
    )


def wire_names(links: pa.Array) -> pa.Array:
    return pa.array(["HCCS" if link == "HCCS_SW" else link for link in links.to_pylist()], pa.string())


def _rdma_transfers(table: pa.Table, spans: Spans, planes: Ints, is_point_to_point: Mask) -> tuple[Ints, Ints, Ints]:
    """The first piece, end and bytes of each. An `RDMASend` only posts work, which the handshake after it awaits."""
    sizes, stated = numbers(table["bytes"], 0), numbers(table["is_payload"].cast(pa.int8()))
    is_payload = equals(table["operation"], "RDMASend") & np.where(stated < 0, sizes > _SIGNAL_BYTES, stated > 0)
    stretches = group_starts(spans.call, planes, spans.peer, is_payload)
    firsts, stops = stretches[is_payload[stretches]], np.append(stretches[1:], len(sizes))[: len(stretches)]
    lasts, totals = stops[is_payload[stretches]] - 1, np.append(0, np.cumsum(sizes))
    of_plane = group_starts(spans.call, planes)
    plane_lasts = repeat_by_group(np.append(of_plane[1:], len(sizes))[: len(of_plane)] - 1, of_plane, len(sizes))
    after = np.where(is_point_to_point[spans.call[firsts]], _PIECES_AFTER_A_SEND, _PIECES_AFTER_A_POST)
    return firsts, spans.end[np.minimum(lasts + after, plane_lasts[firsts])], totals[lasts + 1] - totals[firsts]
