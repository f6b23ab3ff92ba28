"""Stable orders over integer columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints, Mask


def sort_order(*keys: NDArray[Any]) -> Ints:
    """The stable order by the first key, then the second, and so on.

    numpy sorts plain words several times faster than `lexsort` orders rows. So this sorts words that hold the keys'
    leading bits and a row number, and then sorts only the tied rows by the remaining bits.
    """
    length = len(keys[0])
    position_bits = length.bit_length()
    if length < 2:
        return np.arange(length)
    packed, bits, remaining = _leading_bits(keys, 64 - position_bits)
    if not remaining and (packed[1:] >= packed[:-1]).all():
        return np.arange(length)
    if bits <= 16:  # numpy counts such keys instead of comparing them
        return np.argsort(packed.astype(np.min_scalar_type((1 << bits) - 1)), kind="stable")
    packed <<= position_bits
    packed |= np.arange(length, dtype=np.uint64)
    packed.sort()
    order = np.bitwise_and(packed, (1 << position_bits) - 1, out=None if remaining else packed).view(np.int64)
    if remaining:
        packed >>= position_bits
        repeats = np.append(False, packed[1:] == packed[:-1])
        tied = np.flatnonzero(repeats | np.roll(repeats, -1))
        rows = order[tied]
        order[tied] = rows[sort_order(np.cumsum(~repeats[tied]), *(key[rows] for key in remaining))]
    return order


def _leading_bits(keys: Sequence[NDArray[Any]], width: int) -> tuple[NDArray[np.uint64], int, list[NDArray[Any]]]:
    """Up to `width` of the keys' most significant bits, how many those are, and the keys for the other bits."""
    packed, used = np.zeros(len(keys[0]), np.uint64), 0
    for place, key in enumerate(keys):
        lowest = int(key.min())
        if not (bits := (int(key.max()) - lowest).bit_length()):
            continue
        values = np.subtract(key, np.uint64(lowest % (1 << 64)), dtype=np.uint64, casting="unsafe")
        if used:
            packed <<= min(bits, width - used)
        if (left_out := used + bits - width) > 0:
            packed |= values >> left_out
            values &= (1 << left_out) - 1
            return packed, width, [values, *keys[place + 1 :]]
        packed, used = np.bitwise_or(packed, values, out=packed) if used else values, used + bits
    return packed, used, []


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


def repeat_by_group(values: NDArray[Any], firsts: Ints, length: int) -> NDArray[Any]:
    """Each group's value, once for each of its rows."""
    return np.repeat(values, np.diff(firsts, append=length))


def rows_by_key(keys: NDArray[Any]) -> dict[int, Ints]:
    """The rows that have each value, in their given order."""
    order = sort_order(keys)
    firsts = group_starts(keys[order])
    return dict(zip(keys[order[firsts]].tolist(), np.split(order, firsts[1:]), strict=False))
