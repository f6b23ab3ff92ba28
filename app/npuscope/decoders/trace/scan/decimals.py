"""Decimal text to exact integers. A float64 steps by 250 ns at today's Unix time, so times never pass through one."""

import numpy as np

from npuscope.decoders.trace.scan.syntax import MINUS, PLUS, POINT, ZERO, is_digit, non_digits
from npuscope.decoders.trace.scan.words import Bytes, Word, byte_at, signed, word_at
from npuscope.runtime.compiled import inlined

NO_NUMBER = -(1 << 63)

_FULL = (1 << 63) // 10
"""From here on, one more digit may not fit."""
_EIGHT_PLACES = 10**8
_POWERS = 10 ** np.arange(19)
_EXPONENTS = tuple(b"eE")


@inlined
def scaled(data: Bytes, start: int, end: int, decimals: int) -> int:
    """The number times 10**decimals, rounded half up. NO_NUMBER if the text is not a number or that does not fit."""
    is_negative = byte_at(data, start) == MINUS
    at = start + is_negative
    if at >= end or not is_digit(byte_at(data, at)):
        return NO_NUMBER
    value, point, dropped = 0, -1, 0
    first_dropped = ZERO
    while at + 8 <= end and value < _FULL // _EIGHT_PLACES and not non_digits(word_at(data, at)):
        value, at = value * _EIGHT_PLACES + _eight_digits(word_at(data, at)), at + 8
    while at < end:
        byte = byte_at(data, at)
        if not is_digit(byte):
            if byte != POINT or point >= 0:
                break
            point = at
        elif value < _FULL:
            value = 10 * value + byte - ZERO
        else:
            first_dropped = first_dropped if dropped else byte
            dropped += 1
        at += 1
    exponent = _exponent(data, at, end)
    if exponent == NO_NUMBER:
        return NO_NUMBER
    shift = decimals + exponent + dropped - (at - point - 1 if point >= 0 else 0)
    if shift < 0:
        value = (value // _POWERS[-shift - 1] + 5) // 10 if -shift <= len(_POWERS) else 0
    elif not shift:
        value += first_dropped >= ZERO + 5
    while shift > 0 and value:
        if value >= _FULL:
            return NO_NUMBER
        value, shift = 10 * value, shift - 1
    return -value if is_negative else value


@inlined
def _eight_digits(word: Word) -> int:
    """Each step joins neighbours: digits into pairs, pairs into fours, and those into the whole."""
    word = (word & Word(0x0F0F0F0F0F0F0F0F)) * Word(10 << 8 | 1) >> Word(8)
    word = (word & Word(0x00FF00FF00FF00FF)) * Word(100 << 16 | 1) >> Word(16)
    return signed((word & Word(0x0000FFFF0000FFFF)) * Word(10_000 << 32 | 1) >> Word(32))


@inlined
def _exponent(data: Bytes, at: int, end: int) -> int:
    if at == end:
        return 0
    sign = byte_at(data, at + 1)
    first = at + 1 + (sign in (PLUS, MINUS))
    if byte_at(data, at) not in _EXPONENTS or not first < end <= first + 3:
        return NO_NUMBER
    exponent = 0
    for place in range(first, end):
        if not is_digit(byte_at(data, place)):
            return NO_NUMBER
        exponent = 10 * exponent + byte_at(data, place) - ZERO
    return -exponent if sign == MINUS else exponent
