"""Decimal text to exact integers. A float64 steps by 250 ns at today's Unix time, so times never pass through one."""

from decimal import ROUND_HALF_UP, Decimal, DecimalException

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, Mask, contiguous, numbers

_INT64_LIMIT = 1 << 63
_MOST_DIGITS = 18
_POWERS = 10 ** np.arange(_MOST_DIGITS + 1)


def scaled_integers(strings: pa.Array | pa.ChunkedArray, decimals: int) -> pa.Array:
    """Each number times 10**decimals, rounded half up: `"12.3456"` with 3 decimals is 12346.

    The result is an int64 array, null where the text is null, is not a number, or does not fit.
    """
    texts = contiguous(strings).cast(pa.large_string())
    if len(texts) == 0:
        return pa.array([], pa.int64())
    units, fractions, places, is_plain = _around_the_point(texts)
    is_plain &= units < _INT64_LIMIT // 10**decimals - 1
    tenths = fractions * _POWERS.take(decimals + 1 - places, mode="clip")
    if places.max() > decimals + 1:
        tenths //= _POWERS.take(places - decimals - 1, mode="clip")
    scaled = units * 10**decimals + (tenths + 5) // 10
    if is_plain.all():
        return pa.array(scaled)
    distinct = texts.filter(~is_plain).dictionary_encode()
    others = pa.array([_scaled(label, decimals) for label in distinct.dictionary.to_pylist()], pa.int64())
    return pc.replace_with_mask(pa.array(scaled), pa.array(~is_plain), others.take(distinct.indices))


def _around_the_point(texts: pa.Array) -> tuple[Ints, Ints, Ints, Mask]:
    """The digits before and after the point, how many come after it, and which texts hold nothing else.

    With its point turned into a zero, each text is two integers side by side, and Arrow parses them all in one call.
    """
    offsets = np.frombuffer(texts.buffers()[1], np.int64, len(texts) + 1, 8 * texts.offset)
    characters = np.frombuffer(texts.buffers()[2], np.uint8)[offsets[0] : offsets[-1]].copy()
    bounds = np.repeat(offsets - offsets[0], 2)[1:]
    ends = bounds[2::2].copy()
    marks = np.flatnonzero(characters - np.uint8(ord("0")) > 9)
    owners = ends.searchsorted(marks, "right")
    bounds[1::2][owners] = marks
    lengths = np.diff(bounds)
    parses = (lengths > 0) & (lengths <= _MOST_DIGITS)
    is_plain = parses[0::2] & (lengths[1::2] <= _MOST_DIGITS) & numbers(texts.is_valid())
    is_plain[owners[characters[marks] != ord(".")]] = False
    is_plain[owners[1:][owners[1:] == owners[:-1]]] = False
    characters[marks] = ord("0")
    buffers = [pa.py_buffer(part) for part in (np.packbits(parses, bitorder="little"), bounds, characters)]
    halves = numbers(pa.Array.from_buffers(pa.large_string(), len(lengths), buffers).cast(pa.int64()), 0)
    return halves[0::2], halves[1::2], lengths[1::2] - 1, is_plain


def _scaled(label: str, decimals: int) -> int | None:
    """Signs, exponents, spaces and very long numbers."""
    try:
        rounded = Decimal(label).quantize(Decimal(1).scaleb(-decimals), ROUND_HALF_UP).scaleb(decimals)
    except DecimalException:
        return None
    return int(rounded) if rounded.is_finite() and abs(rounded) < _INT64_LIMIT else None
