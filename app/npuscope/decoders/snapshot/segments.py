"""When each segment existed, found by undoing the history from the final state."""

from bisect import bisect_left, bisect_right, insort
from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints, Mask
from npuscope.columns.intervals import FOREVER
from npuscope.decoders.snapshot.records import Action, Entries, Segments
from npuscope.limits import MIB

SMALL_SEGMENT = 2 * MIB


class SegmentLives(NamedTuple):
    """An expandable segment has a row for each extent that it had. A row holds from `start` until before `end`."""

    address: Ints
    size: Ints
    stream: Ints
    is_small: Mask
    is_expandable: Mask
    private_pool: Ints
    end: Ints
    start: Ints


class _Extent(NamedTuple):
    address: int
    size: int
    stream: int
    is_small: bool
    is_expandable: bool
    private_pool: int
    end: int

    @property
    def top(self) -> int:
        return self.address + self.size


def segment_lives(entries: Entries, final: Segments) -> tuple[SegmentLives, int]:
    """Also counts the entries that do not fit the segments. Each of these entries is a call to the driver, so few."""
    past = _Past([_Extent(*row, FOREVER) for row in zip(*(column.tolist() for column in final), strict=True)])  # type: ignore[call-arg]
    rows = np.flatnonzero((entries.action >= Action.SEGMENT_ALLOC) & (entries.action <= Action.SEGMENT_UNMAP))[::-1]
    columns = (rows + 1, entries.action[rows], entries.address[rows], entries.size[rows], entries.stream[rows])
    mismatches = 0
    for at, action, address, size, stream in zip(*(column.tolist() for column in columns), strict=True):
        if action in (Action.SEGMENT_ALLOC, Action.SEGMENT_MAP):
            mismatches += not past.take_out(address, size, at)
        else:
            is_expandable = action == Action.SEGMENT_UNMAP
            is_small = size == SMALL_SEGMENT if not is_expandable else size % (10 * SMALL_SEGMENT) != 0
            mismatches += not past.put_back(_Extent(address, size, stream, is_small, is_expandable, 0, at))
    lives = np.array([*past.lives, *((*extent, 0) for extent in past.extents)], np.int64).reshape(-1, 8)
    found = SegmentLives(*lives[lives[:, -1] < lives[:, -2]].T.copy())
    return found._replace(is_small=found.is_small > 0, is_expandable=found.is_expandable > 0), mismatches


class _Past:
    """The segments at a point that moves back through the history."""

    def __init__(self, final: list[_Extent]) -> None:
        self.extents = sorted(final)
        self.lives: list[tuple[int, ...]] = []

    def take_out(self, address: int, size: int, at: int) -> bool:
        place = bisect_right(self.extents, (address, FOREVER)) - 1
        if place < 0 or address + size > self.extents[place].top:
            return False
        whole = self._begin(place, at)
        for low, high in ((whole.address, address), (address + size, whole.top)):
            if low < high:
                insort(self.extents, whole._replace(address=low, size=high - low, end=at))
        return True

    def put_back(self, extent: _Extent) -> bool:
        place = bisect_left(self.extents, (extent.address,))
        neighbours = [near for near in (place, place - 1) if 0 <= near < len(self.extents)]
        if any(
            self.extents[near].address < extent.top and extent.address < self.extents[near].top for near in neighbours
        ):
            return False
        for near in neighbours:
            other = self.extents[near]
            touches = other.address == extent.top or other.top == extent.address
            if touches and extent.is_expandable and other.is_expandable and other.stream == extent.stream:
                self._begin(near, extent.end)
                address = min(other.address, extent.address)
                extent = other._replace(address=address, size=other.size + extent.size, end=extent.end)
        insort(self.extents, extent)
        return True

    def _begin(self, place: int, at: int) -> _Extent:
        extent = self.extents.pop(place)
        self.lives.append((*extent, at))
        return extent
