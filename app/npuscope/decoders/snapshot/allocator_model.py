"""A model of PyTorch's caching allocator, which tells what the same requests would reserve with expandable segments."""

import numpy as np
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints
from npuscope.columns.holes import holes_between
from npuscope.columns.intervals import FOREVER
from npuscope.columns.joins import distinct_rows
from npuscope.columns.sorting import first_of_group, inverse, sort_order
from npuscope.decoders.snapshot.blocks import Blocks
from npuscope.decoders.snapshot.records import Action, Entries
from npuscope.decoders.snapshot.replay import LARGEST_SMALL, LARGEST_UNSPLIT, Replayed
from npuscope.decoders.snapshot.segments import SMALL_SEGMENT, SegmentLives
from npuscope.limits import MIB
from npuscope.runtime.compiled import compiled, inlined

LARGE_SEGMENT, OWN_SEGMENT_FROM = 20 * MIB, 10 * MIB
MOST_HOLES = 1 << 14
"""Keeping them sorted costs time in proportion. With more, no estimate is made."""

_CHUNK = np.dtype([(name, np.int64) for name in ("address", "size", "bin", "below", "above", "is_free")])
"""A block or a hole, linked to its neighbours in its segment. A hole serves its own bin. Odd bins are small."""
_REQUEST = np.dtype([(name, np.int64) for name in ("size", "bin", "segment_address", "reserved", "chunk")])
"""`segment_address` and `reserved` are as recorded, or -1 in a run that starts from nothing."""
_ALLOCATE, _FREE, _RELEASE_EMPTY = range(3)
_INTS = np.empty(0, np.int64)

Rows = NDArray[np.void]


def modelled_peaks(
    entries: Entries, blocks: Blocks, rounded: Ints, segments: SegmentLives, replayed: Replayed, reserved: Ints
) -> tuple[int, int] | None:
    """The most reserved under the default setting and with expandable segments, both from an empty allocator.

    None unless the model first reproduces the recorded `reserved` bytes at every allocation.
    """
    older = int(np.count_nonzero(blocks.start == 0))
    if replayed.mismatches or segments.is_expandable.any() or older == len(rounded):
        return None
    owners = 2 * distinct_rows(segments.stream, segments.private_pool)[0]
    requests = np.zeros(len(rounded), _REQUEST)
    requests["size"], requests["bin"] = rounded, owners[replayed.segments] + (rounded <= LARGEST_SMALL)
    requests["segment_address"], requests["reserved"] = segments.address[replayed.segments], reserved[blocks.start]
    freed, releases = np.flatnonzero(blocks.active_end < FOREVER), np.flatnonzero(entries.action == Action.SEGMENT_FREE)
    script = np.concatenate([4 * np.arange(len(rounded)), 4 * freed + _FREE, 0 * releases + _RELEASE_EMPTY])
    script = script[sort_order(np.concatenate([blocks.start, blocks.active_end[freed], releases + 1]))]

    def peak(script: Ints, start: Rows, is_expandable: bool) -> int:
        chunks = np.empty(len(start) + 2 * len(requests), _CHUNK)
        chunks[: len(start)] = start
        return _run(script, requests, chunks, len(start), np.empty(MOST_HOLES, np.int64), is_expandable)

    start = _recorded_start(blocks.address[:older], replayed.sizes[:older], segments, owners, requests)
    if peak(script[older:], start, False) < 0:
        return None
    requests["segment_address"] = requests["reserved"] = -1
    script = script[script != _RELEASE_EMPTY]
    tops = np.array([(0, 0, number, -1, -1, True) for number in range(owners.max() + 2)], _CHUNK)
    peaks = peak(script, tops[:0], False), peak(script, tops, True)
    return peaks if min(peaks) >= 0 else None


def _recorded_start(addresses: Ints, sizes: Ints, segments: SegmentLives, owners: Ints, requests: Rows) -> Rows:
    """The older blocks and the holes around them. Tells each block's request where it lies."""
    first = np.flatnonzero(segments.start == 0)
    first = first[np.argsort(segments.address[first])]
    holes = holes_between(segments.address[first], segments.size[first], addresses, sizes)
    order = np.argsort(np.append(addresses, holes.address))
    chunks, places = np.zeros(len(order), _CHUNK), np.arange(len(order))
    chunks["address"], chunks["size"] = np.append(addresses, holes.address)[order], np.append(sizes, holes.size)[order]
    homes = first[segments.address[first].searchsorted(chunks["address"], "right") - 1]
    is_lowest = first_of_group(homes)
    chunks["bin"], chunks["is_free"] = (owners + segments.is_small)[homes], order >= len(addresses)
    chunks["below"] = np.where(is_lowest, -1, places - 1)
    chunks["above"] = np.where(np.roll(is_lowest, -1), -1, places + 1)
    requests["chunk"][: len(addresses)] = inverse(order, len(order))[: len(addresses)]
    return chunks


@inlined
def _place(chunks: Rows, holes: Ints, count: int, bin: int, size: int, address: int) -> int:
    """The first of the holes, which are sorted by bin, size and address, that is not less than this."""
    low, high = 0, count
    while low < high:
        hole = chunks[holes[(low + high) >> 1]]
        if (hole["bin"], hole["size"], hole["address"]) < (bin, size, address):
            low = ((low + high) >> 1) + 1
        else:
            high = (low + high) >> 1
    return low


@inlined
def _list(chunks: Rows, holes: Ints, count: int, chunk: int, change: int, is_expandable: bool) -> int:
    """Adds a hole to the list or removes it. The top of an expandable range is never listed, as it is used last."""
    hole = chunks[chunk]
    if is_expandable and hole["above"] < 0:
        return count
    place = _place(chunks, holes, count, hole["bin"], hole["size"], hole["address"])
    if change > 0:
        for later in range(count, place, -1):
            holes[np.uint64(later)] = holes[np.uint64(later - 1)]
        holes[place] = chunk
    else:
        for later in range(place, count - 1):
            holes[np.uint64(later)] = holes[np.uint64(later + 1)]
    return count + change


@inlined
def _set(chunk: np.void, address: int, size: int, bin: int, below: int, above: int) -> None:
    chunk["address"], chunk["size"], chunk["bin"], chunk["below"], chunk["above"] = address, size, bin, below, above


@inlined
def _absorb_below(chunks: Rows, chunk: int) -> None:
    """The upper chunk survives, so the top of a range keeps its number, which is its bin."""
    upper, lower = chunks[chunk], chunks[chunks[chunk]["below"]]
    _set(upper, lower["address"], lower["size"] + upper["size"], upper["bin"], lower["below"], upper["above"])
    if lower["below"] >= 0:
        chunks[lower["below"]]["above"] = chunk


@inlined
def _round_up(size: int, unit: int) -> int:
    return (size + unit - 1) // unit * unit


@compiled(_INTS, np.empty(0, _REQUEST), np.empty(0, _CHUNK), 0, _INTS, 0)
def _run(script: Ints, requests: Rows, chunks: Rows, used: int, holes: Ints, is_expandable: bool) -> int:
    """The most bytes reserved, or -1 if the model departs from the record or has too many holes."""
    count = reserved = peak = 0
    for chunk in range(used):
        reserved += chunks[chunk]["size"]
        if chunks[chunk]["is_free"] and count < len(holes):
            count = _list(chunks, holes, count, chunk, 1, is_expandable)
    for command in script:
        step, request = command & 3, requests[command >> 2]
        if count >= len(holes):
            return -1
        if step == _ALLOCATE:
            size, bin = request["size"], request["bin"]
            place = _place(chunks, holes, count, bin, size, -1)
            page = SMALL_SEGMENT if bin & 1 else LARGE_SEGMENT
            if place < count and chunks[holes[place]]["bin"] == bin:
                chunk = holes[place]
                count = _list(chunks, holes, count, chunk, -1, is_expandable)
            elif is_expandable:
                chunk, growth = bin, _round_up(max(size - chunks[bin]["size"], 0), page)
                chunks[chunk]["size"] += growth
                reserved += growth
            else:
                chunk, used = used, used + 1
                growth = page if size < OWN_SEGMENT_FROM else _round_up(size, SMALL_SEGMENT)
                address = request["segment_address"] if request["segment_address"] >= 0 else reserved
                _set(chunks[chunk], address, growth, bin, -1, -1)
                reserved += growth
            hole = chunks[chunk]
            rest, is_top = hole["size"] - size, is_expandable and hole["above"] < 0
            if is_top or rest > (0 if bin & 1 or is_expandable else LARGEST_UNSPLIT):
                _set(chunks[used], hole["address"], size, bin, hole["below"], chunk)
                if hole["below"] >= 0:
                    chunks[hole["below"]]["above"] = used
                _set(hole, hole["address"] + size, rest, bin, used, hole["above"])
                hole["is_free"] = True
                count = _list(chunks, holes, count, chunk, 1, is_expandable)
                chunk, used = used, used + 1
            chunks[chunk]["is_free"], request["chunk"], peak = False, chunk, max(peak, reserved)
            if request["reserved"] >= 0 and request["reserved"] != reserved:
                return -1
        elif step == _FREE:
            chunk = request["chunk"]
            for near in (chunks[chunk]["below"], chunks[chunk]["above"]):
                if near >= 0 and chunks[near]["is_free"]:
                    count = _list(chunks, holes, count, near, -1, is_expandable)
                    chunk = near if near == chunks[chunk]["above"] else chunk
                    _absorb_below(chunks, chunk)
            chunks[chunk]["is_free"] = True
            count = _list(chunks, holes, count, chunk, 1, is_expandable)
        else:
            listed, count = count, 0
            for place in range(listed):
                hole = chunks[holes[place]]
                if hole["below"] < 0 and hole["above"] < 0:
                    reserved -= hole["size"]
                else:
                    holes[count], count = holes[place], count + 1
    return peak
