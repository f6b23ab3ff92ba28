"""Finds the largest value in each of many row ranges, in constant time per range."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from app.model.columns import Ints

BLOCK = 16


def build_index(values: NDArray[Any]) -> NDArray[np.int32]:
    """A sparse table, flattened: entry (level, b) is the row of the largest value in 2^level blocks from block b."""
    blocks = len(values) // BLOCK
    levels = np.empty((blocks.bit_length(), blocks), np.int32)
    if blocks:
        levels[0] = values[: blocks * BLOCK].reshape(blocks, BLOCK).argmax(axis=1) + np.arange(blocks) * BLOCK
        largest = values[levels[0]]
        for level in range(1, len(levels)):
            half = 1 << (level - 1)
            later_wins = largest[half:] > largest[:-half]
            levels[level] = levels[level - 1]
            np.copyto(levels[level, :-half], levels[level - 1, half:], where=later_wins)
            largest[:-half] = np.maximum(largest[half:], largest[:-half])
    return levels.reshape(-1)


def largest_rows(values: NDArray[Any], index: NDArray[np.int32], firsts: Ints, stops: Ints, sign: int = 1) -> Ints:
    """The first row with the largest `sign * value` in each non-empty range. `index` is built on `sign * values`."""
    best = _scan(values, firsts, np.minimum(stops, firsts + BLOCK), sign)
    long = np.flatnonzero(stops - firsts > BLOCK)
    if len(long):
        firsts, stops = firsts[long], stops[long]
        blocks = len(values) // BLOCK
        first_block, stop_block = -(-firsts // BLOCK), stops // BLOCK
        covers_a_block = stop_block > first_block
        level = np.frexp(np.maximum(stop_block - first_block, 1))[1].astype(np.int64) - 1
        head = best[long]
        candidates = np.stack(
            [
                head,
                np.where(covers_a_block, index.take(level * blocks + first_block, mode="clip"), head),
                np.where(covers_a_block, index.take(level * blocks + stop_block - (1 << level), mode="clip"), head),
                _scan(values, stops - BLOCK, stops, sign),
            ]
        )
        best[long] = candidates[(sign * values[candidates]).argmax(axis=0), np.arange(len(long))]
    return best


def _scan(values: NDArray[Any], firsts: Ints, stops: Ints, sign: int) -> Ints:
    """The same for ranges of at most one block's length."""
    if not len(firsts):
        return firsts
    width = int((stops - firsts).max())
    origins = np.minimum(firsts, len(values) - width)
    windows = sliding_window_view(values, width)[origins] * sign
    places = np.arange(width, dtype=np.int8)
    before, after = (firsts - origins).astype(np.int8), (stops - origins).astype(np.int8)
    np.putmask(windows, (places < before[:, None]) | (places >= after[:, None]), windows.min() - 1)
    rows: Ints = np.maximum(origins + windows.argmax(axis=1), firsts)
    return rows
