"""Finds the largest value in each of many row ranges, in constant time per range.

A short range is answered by a mask for its last row, and the middle of a long one by a sparse table over blocks.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints

Index = NDArray[np.uint16]

BLOCK = 16
_CACHED_ROWS = 1 << 14
_HIGHEST_BIT = (np.frexp(np.arange(1 << BLOCK))[1] - 1).astype(np.int8)


def build_index(values: NDArray[Any]) -> Index:
    """The table and then the masks, in one array, so that it is stored as one column."""
    blocks = len(values) // BLOCK
    index = np.zeros(len(values) + 2 * blocks * blocks.bit_length(), np.uint16)
    masks, table = _parts(index, len(values))
    for first in range(0, len(values), _CACHED_ROWS):
        reach = min(first, BLOCK)
        masks[first : first + _CACHED_ROWS] = _masks(values[first - reach : first + _CACHED_ROWS])[reach:]
    if blocks:
        # Entry (level, b) is the row of the largest value in 2^level blocks from block b.
        levels = table.reshape(-1, blocks)
        levels[0] = np.arange(BLOCK - 1, len(values), BLOCK) - _HIGHEST_BIT[masks[BLOCK - 1 :: BLOCK]]
        largest = values[levels[0]]
        for level in range(1, len(levels)):
            half = 1 << (level - 1)
            levels[level] = levels[level - 1]
            np.copyto(levels[level, :-half], levels[level - 1, half:], where=largest[half:] > largest[:-half])
            largest[:-half] = np.maximum(largest[half:], largest[:-half])
    return index


def largest_rows(values: NDArray[Any], index: Index, firsts: Ints, stops: Ints, sign: int = 1) -> Ints:
    """The first row with the largest `sign * value` in each non-empty range. `index` is built on `sign * values`."""
    masks, table = _parts(index, len(values))
    lengths = np.minimum(stops - firsts, BLOCK)
    lasts = firsts + lengths - 1
    best: Ints = lasts - _HIGHEST_BIT.take(masks.take(lasts) & ((1 << lengths) - 1))
    long = np.flatnonzero(stops - firsts > BLOCK)
    if len(long):
        firsts, stops, rows = firsts[long], stops[long], best[long]
        first_block, stop_block = -(-firsts // BLOCK), stops // BLOCK
        level = np.frexp(np.maximum(stop_block - first_block, 1))[1].astype(np.int64) - 1
        entries = level * (len(values) // BLOCK) + np.stack([first_block, stop_block - (1 << level)])
        middles = np.where(stop_block > first_block, table.take(entries, mode="clip"), rows)
        largest = sign * values.take(rows)
        for later in (*middles, stops - 1 - _HIGHEST_BIT.take(masks.take(stops - 1))):
            value = sign * values.take(later)
            rows, largest = np.where(value > largest, later, rows), np.maximum(value, largest)
        best[long] = rows
    return best


def _parts(index: Index, length: int) -> tuple[Index, NDArray[np.int32]]:
    return index[len(index) - length :], index[: len(index) - length].view(np.int32)


def _masks(values: NDArray[Any]) -> Index:
    """Bit k of a row's mask is set if nothing after row - k, up to the row itself, is larger than row - k."""
    masks, largest = np.ones(len(values), np.uint16), values.copy()
    for back in range(1, min(BLOCK, len(values))):
        masks[back:] |= (values[:-back] >= largest[back:]) * np.uint16(1 << back)
        np.maximum(largest[back:], values[:-back], out=largest[back:])
    return masks
