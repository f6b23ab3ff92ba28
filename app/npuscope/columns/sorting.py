"""Stable orders over integer columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints, Mask


def sort_order(*keys: NDArray[Any]) -> Ints:
    """The stable order by the first key, then the second, and so on.

    numpy sorts plain words several times faster than `lexsort` orders rows, so this is a radix sort whose digits are
    as wide as a word allows beside a row number.
    """
    length = len(keys[0])
    positions = np.arange(length, dtype=np.uint64)
    position_bits = length.bit_length()
    order: Ints | None = None
    for digit in _digits(keys, 64 - position_bits) if length else ():
        packed = digit if order is None else digit[order]
        packed <<= position_bits
        packed |= positions
        packed.sort()
        packed &= (1 << position_bits) - 1
        order = packed.view(np.int64) if order is None else order[packed.view(np.int64)]
    return positions.view(np.int64) if order is None else order


def _digits(keys: tuple[NDArray[Any], ...], width: int) -> Iterator[NDArray[np.uint64]]:
    """The keys' bits, least significant first, cut into words of `width` bits."""
    digit, used = np.zeros(len(keys[0]), np.uint64), 0
    for key in reversed(keys):
        lowest = int(key.min())
        bits = (int(key.max()) - lowest).bit_length()
        rest = key.astype(np.uint64)
        rest -= np.uint64(lowest % (1 << 64))
        while bits:
            taken = min(bits, width - used)
            digit |= rest << used  # bits past `width` fall off when the row number is packed in
            bits, used = bits - taken, used + taken
            if used == width:
                rest >>= taken
                yield digit
                digit, used = np.zeros(len(rest), np.uint64), 0
    if used:
        yield digit


def ranked(keys: Ints, first: int, stop: int) -> Ints:
    """`sort_order(keys)[first:stop]`, in linear time."""
    stop = min(stop, len(keys))
    if first >= stop:
        return np.empty(0, np.int64)
    head = np.partition(keys, stop - 1)[:stop]
    high = head[-1]
    head.partition(first)
    low = head[first]
    candidates = np.flatnonzero((keys >= low) & (keys <= high))
    below = int(np.count_nonzero(head[:first] < low))
    return candidates[sort_order(keys[candidates])[first - below : stop - below]]


def inverse(order: Ints, length: int) -> NDArray[np.int32]:
    """Where each of `length` rows went when `order` was taken; -1 if it was left out."""
    places = np.full(length, -1, np.int32)
    places[order] = np.arange(len(order), dtype=np.int32)
    return places


def group_starts(*keys: NDArray[Any]) -> Ints:
    return np.flatnonzero(first_of_group(*keys))


def first_of_group(*keys: NDArray[Any]) -> Mask:
    """Marks the first row of each stretch of equal keys."""
    first = np.zeros(len(keys[0]), np.bool_)
    first[:1] = True
    for key in keys:
        first[1:] |= key[1:] != key[:-1]
    return first


def repeat_by_group(values: Ints, firsts: Ints, length: int) -> Ints:
    """Each group's value, once for each of its rows."""
    return np.repeat(values, np.diff(firsts, append=length))


def rows_by_key(keys: NDArray[Any]) -> dict[int, Ints]:
    """The rows that have each value, in their given order."""
    order = sort_order(keys)
    firsts = group_starts(keys[order])
    return dict(zip(keys[order[firsts]].tolist(), np.split(order, firsts[1:]), strict=False))
