"""Replays a history forwards. That gives each block its true size and its segment, and tests the whole reading."""

from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints, Mask
from npuscope.columns.intervals import FOREVER
from npuscope.columns.joins import distinct
from npuscope.columns.sorting import inverse, sort_order
from npuscope.decoders.snapshot.blocks import Blocks
from npuscope.decoders.snapshot.records import Action, Entries
from npuscope.decoders.snapshot.segments import SegmentLives
from npuscope.limits import MIB
from npuscope.runtime.compiled import compiled, inlined

LARGEST_SMALL = LARGEST_UNSPLIT = MIB
"""The largest request that small segments serve, and the largest rest of a large one that is not split off."""

_FREE, _CLOSE_SEGMENT, _OPEN_SEGMENT, _ALLOCATE, _RELEASE_RANGE = range(5)
"""In the order in which they happen at one point."""
_STEP_BITS = 3
_INTS, _FLAGS = np.empty(0, np.int64), np.empty(0, np.bool_)


class Replayed(NamedTuple):
    sizes: Ints
    segments: Ints
    """The row of the segment that each block was placed in, or -1."""
    mismatches: int


def replay(entries: Entries, blocks: Blocks, rounded: Ints, segments: SegmentLives) -> Replayed:
    """Blocks, segments and released ranges are numbered together, in that order."""
    released = np.flatnonzero((entries.action == Action.SEGMENT_FREE) | (entries.action == Action.SEGMENT_UNMAP))
    addresses = np.concatenate([blocks.address, segments.address, entries.address[released]])
    sizes = np.concatenate([rounded, segments.size, entries.size[released]])
    count, first_range = len(rounded), len(rounded) + len(segments.size)
    # An older block's gap is judged with all the older blocks in place, so the highest comes first.
    older = int(np.count_nonzero(blocks.start == 0))
    allocated = np.append(np.arange(older)[::-1], np.arange(older, count))
    steps = (
        (_FREE, np.maximum(blocks.active_end, blocks.start + 1), np.arange(count)),
        (_CLOSE_SEGMENT, segments.end, np.arange(count, first_range)),
        (_OPEN_SEGMENT, segments.start, np.arange(count, first_range)),
        (_ALLOCATE, blocks.start, allocated),
        (_RELEASE_RANGE, released + 1, np.arange(first_range, len(sizes))),
    )
    points = np.concatenate([points[points < FOREVER] for _, points, _ in steps])
    script = np.concatenate([rows[points < FOREVER] << _STEP_BITS | step for step, points, rows in steps])
    script = script[sort_order(points)]

    values, places = distinct(addresses)
    slots = inverse(np.argsort(values), len(values)).astype(np.int64)[places]
    active, mapped = np.full((2, 2 << len(values).bit_length()), -1)
    keeps_rests = np.concatenate([np.zeros(count, np.bool_), ~segments.is_expandable])
    homes = np.full(count, -1)
    mismatches = _replay(script, addresses, slots, sizes, blocks.final_size, keeps_rests, active, mapped, homes, older)
    return Replayed(sizes[:count], np.where(homes < 0, -1, homes - count), mismatches)


@inlined
def _put(tree: Ints, slot: int, row: int) -> None:
    """Leaves hold a row or -1, by address. A node above them is negative only if all under it are."""
    node = len(tree) // 2 + slot
    tree[node] = row
    while node > 1:
        node >>= 1
        tree[node] = max(tree[2 * node], tree[2 * node + 1])


@inlined
def _nearest(tree: Ints, slot: int, upwards: int) -> int:
    """The row at this slot, or else the nearest one above or below it, or -1."""
    node = len(tree) // 2 + slot
    if tree[node] < 0:
        while node > 1 and (node & 1 == upwards or tree[node ^ 1] < 0):
            node >>= 1
        if node == 1:
            return -1
        node ^= 1
        while node < len(tree) // 2:
            node = 2 * node + 1 - upwards
            node ^= tree[node] < 0
    return tree[node]  # type: ignore[no-any-return]


@compiled(_INTS, _INTS, _INTS, _INTS, _INTS, _FLAGS, _INTS, _INTS, _INTS, 0)
def _replay(
    script: Ints,
    addresses: Ints,
    slots: Ints,
    sizes: Ints,
    final_sizes: Ints,
    keeps_rests: Mask,
    active: Ints,
    mapped: Ints,
    homes: Ints,
    older: int,
) -> int:
    mismatches = 0
    for command in script:
        step, row = command & (1 << _STEP_BITS) - 1, command >> _STEP_BITS
        address, slot = addresses[row], slots[row]
        if step == _OPEN_SEGMENT:
            _put(mapped, slot, row)
        elif step in (_FREE, _CLOSE_SEGMENT):
            _put(active if step == _FREE else mapped, slot, -1)
        else:
            below, above = _nearest(active, slot, 0), _nearest(active, slot, 1)
            room = addresses[above] - address if above >= 0 else FOREVER
            fits = below < 0 or addresses[below] + sizes[below] <= address
            if step == _ALLOCATE:
                home = _nearest(mapped, slot, 0)
                room = min(room, addresses[home] + sizes[home] - address) if home >= 0 else 0
                if sizes[row] > LARGEST_SMALL and 0 < room - sizes[row] <= LARGEST_UNSPLIT and keeps_rests[home]:
                    sizes[row] = room
                if final_sizes[row] >= 0:
                    fits = fits and (row < older or sizes[row] == final_sizes[row])
                    sizes[row] = final_sizes[row]
                homes[row] = home if room > 0 else -1
                _put(active, slot, row)
            mismatches += not (fits and sizes[row] <= room)
    return mismatches
