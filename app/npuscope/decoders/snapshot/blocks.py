"""Pairs a history's entries into blocks, and joins those to the final state."""

from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints
from npuscope.columns.intervals import FOREVER
from npuscope.columns.joins import find, lookup, rows_of
from npuscope.columns.sorting import first_of_group, sort_order
from npuscope.decoders.snapshot.records import Action, Entries, FinalBlocks

ALIGNMENT, NPU_PAD = 512, 32


class Blocks(NamedTuple):
    """By start, then address. Points count entries from 1, and a block that is older than the history starts at 0."""

    address: Ints
    request: Ints
    final_size: Ints
    """Its size in the final state, or -1."""
    start: Ints
    end: Ints
    active_end: Ints
    stack: Ints


def pair_entries(entries: Entries, final: FinalBlocks) -> tuple[Blocks, int]:
    """Also counts the blocks whose release is missing."""
    blocks, successors = _pairs(entries)
    is_open = blocks.active_end == FOREVER
    candidates = np.flatnonzero(is_open & (successors < 0))
    twins = lookup(candidates, find([blocks.address[candidates]], [final.address]))
    survivors, known = twins[twins >= 0], rows_of(final, twins >= 0)
    blocks.final_size[survivors] = known.size
    # With context="state", only the final blocks have frames.
    blocks.stack[survivors] = np.where(blocks.stack[survivors] < 0, known.stack, blocks.stack[survivors])

    lost = np.flatnonzero(is_open & (blocks.final_size < 0))
    latest = np.where(successors[lost] < 0, len(entries.action), successors[lost])
    blocks.end[lost] = blocks.active_end[lost] = np.minimum(blocks.end[lost], latest)

    old = rows_of(final, twins < 0)
    never = np.full(len(old.size), FOREVER)
    older = (old.address, old.request, old.size, 0 * never, np.where(old.is_pending, 0, never), never, old.stack)
    blocks = Blocks(*map(np.append, blocks, older))
    return rows_of(blocks, sort_order(blocks.start, np.where(blocks.start == 0, blocks.address, 0))), len(lost)


def _pairs(entries: Entries) -> tuple[Blocks, Ints]:
    """The blocks that have entries, and the point of the next block's first entry at each one's address, or -1."""
    rows = np.flatnonzero((entries.action >= Action.ALLOC) & (entries.action <= Action.FREE))
    rows = rows[sort_order(entries.address[rows])]
    actions, is_new_address = entries.action[rows], first_of_group(entries.address[rows])
    before = np.roll(actions, 1)
    is_first = is_new_address | (actions <= before) | (before >= Action.FREE_COMPLETED)
    block_of_row, firsts = np.cumsum(is_first) - 1, rows[is_first]

    def point_of(*wanted: Action) -> Ints:
        points, found = np.full(len(firsts), FOREVER), np.flatnonzero(np.isin(actions, wanted))
        points[block_of_row[found]] = rows[found] + 1
        return points

    starts = np.where(actions[is_first] == Action.ALLOC, firsts + 1, 0)
    active_ends = point_of(Action.FREE_COMPLETED, Action.FREE)
    ends = np.minimum(point_of(Action.FREE_REQUESTED), active_ends)
    ends[actions[is_first] == Action.FREE_COMPLETED] = 0  # It was already waiting for another stream.
    unknown = np.full(len(firsts), -1)
    blocks = Blocks(
        entries.address[firsts], entries.size[firsts], unknown, starts, ends, active_ends, entries.stack[firsts]
    )
    return blocks, np.roll(np.where(is_new_address[is_first], -1, firsts + 1), -1)


def pad_of(entries: Entries, final: FinalBlocks) -> int:
    """What the allocator adds to each request before it rounds. No field states it, but aligned requests show it."""
    allocated = np.flatnonzero(entries.action == Action.ALLOC)
    requests = np.append(final.request, entries.size[allocated[:-1]])
    extras = np.append(final.size, np.diff(entries.address[allocated])) - requests
    extras = extras[(requests % ALIGNMENT == 0) & (requests > 0)]
    return NPU_PAD if (extras == ALIGNMENT).any() and extras.all() else 0


def rounded(requests: Ints, pad: int) -> Ints:
    return np.maximum((requests + pad + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT, ALIGNMENT)
