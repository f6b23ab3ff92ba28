"""Checks one JSON value and notes where its members lie.

It also accepts what profilers write though JSON forbids it: NaN, Infinity, nan and inf, and in strings control
characters, bare backslashes and bytes that are not UTF-8. A function that returns where a token ends returns
`~position`, which is negative, where it finds damage instead.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from npuscope.decoders.trace.scan.words import PADDING, Bytes, Word, byte_at, first_marked, last_word, word_at
from npuscope.runtime.compiled import inlined

QUOTE, BACKSLASH, COMMA, COLON, OPEN_OBJECT, OPEN_ARRAY, MINUS, PLUS, POINT, ZERO = b'"\\,:{[-+.0'
MOST_DEPTH = 900
"""Recursive parsers, which read the stored `args`, stop at about a thousand."""
TOO_DEEP = -1 << 40

NODE = np.dtype([(name, np.int32) for name in ("key", "key_end", "start", "end", "parent", "next")], align=True)
"""A value and its key. An object's members follow it, up to the node `next`."""
Nodes = NDArray[Any]

_ONES = Word(0x0101010101010101)
_TO_CLOSING = ord("}") - ord("{")
_LITERALS = tuple(Word(int.from_bytes(word, "little")) for word in (b"true", b"false", b"null"))
_NOT_FINITE = tuple(Word(int.from_bytes(word, "little")) for word in (b"NaN", b"Infinity", b"nan", b"inf"))
_LINE_BREAK = Word(int.from_bytes(rb"\r\n", "little"))
_IS_SPACE = np.isin(np.arange(256), list(b" \t\r\n"))
_IS_HEX = np.isin(np.arange(256), list(b"0123456789abcdefABCDEF"))
_SLASH, _E, _U, _A, _Z = b"/euaz"
_LOWER_CASE = 0x20


@inlined
def parse(data: Bytes, at: int, nodes: Nodes) -> tuple[int, bool]:
    """Where the value at `at` ends, and whether it may need mending. It becomes node 0. Arrays keep no elements."""
    count, parent, depth, closing = 0, 0, 0, 0
    is_odd = False
    while True:
        node = nodes[Word(count)]
        if closing == OPEN_OBJECT + _TO_CLOSING:
            if byte_at(data, at) != QUOTE:
                return ~at, is_odd
            end, is_odd = _string_end(data, at, is_odd)
            if end < 0:
                return end, is_odd
            node["key"], node["key_end"] = at, end
            at = skip_space(data, end)
            if byte_at(data, at) != COLON:
                return ~at, is_odd
            at = skip_space(data, at + 1)
        node["start"], first = at, byte_at(data, at)
        count += 1
        if first == QUOTE:
            at, is_odd = _string_end(data, at, is_odd)
        elif first | _LOWER_CASE != OPEN_OBJECT:  # The two kinds of bracket differ as the cases of a letter do.
            at, is_odd = _scalar_end(data, at, is_odd)
        elif byte_at(data, skip_space(data, at + 1)) == first + _TO_CLOSING:
            at = skip_space(data, at + 1) + 1
        elif depth == MOST_DEPTH:
            return TOO_DEEP, is_odd
        else:
            node["parent"] = parent
            at, parent, depth, closing = skip_space(data, at + 1), count - 1, depth + 1, first + _TO_CLOSING
            continue
        if at < 0:
            return at, is_odd
        while True:
            node["end"], node["next"] = at, count
            if not depth:
                return at, is_odd
            if closing == OPEN_ARRAY + _TO_CLOSING:
                count = parent + 1
            at = skip_space(data, at)
            if byte_at(data, at) == COMMA:
                break
            if byte_at(data, at) != closing:
                return ~at, is_odd
            node = nodes[Word(parent)]
            at, parent, depth = at + 1, node["parent"], depth - 1
            closing = byte_at(data, nodes[Word(parent)]["start"]) + _TO_CLOSING
        at = skip_space(data, at + 1)


@inlined
def skip_space(data: Bytes, at: int) -> int:
    while _IS_SPACE[Word(byte_at(data, at))]:
        at += 1
    return at


@inlined
def is_digit(byte: int) -> bool:
    return ZERO <= byte <= ZERO + 9


@inlined
def non_digits(word: Word) -> Word:
    """Zero for eight digits. Otherwise the lowest bit that is set lies in the first byte that is no digit."""
    values = word ^ Word(ZERO) * _ONES
    return ((values + Word(0x80 - 10) * _ONES) | values) & Word(0x80) * _ONES


@inlined
def _string_end(data: Bytes, at: int, is_odd: bool) -> tuple[int, bool]:
    at += 1
    while True:
        word = word_at(data, at)
        # Subtracting borrows the top bit of a byte that is too small. Only the first byte so marked is certain.
        quote_or_control = (word ^ Word(2) * _ONES) - Word(0x21) * _ONES
        backslash = (word ^ Word(BACKSLASH) * _ONES) - _ONES
        marks = (quote_or_control | backslash | word) & Word(0x80) * _ONES
        if not marks:
            at += 8
            continue
        at += first_marked(marks)
        if byte_at(data, at) == QUOTE:
            return at + 1, is_odd
        if at >= len(data) - PADDING:
            return ~(len(data) - PADDING), is_odd
        if byte_at(data, at) != BACKSLASH:
            at, is_odd = at + 1, True
            continue
        at, is_odd = _escape_end(data, at, is_odd)
        if at < 0:
            return at, is_odd


@inlined
def _escape_end(data: Bytes, at: int, is_odd: bool) -> tuple[int, bool]:
    """An escape such as that of a tab is odd too, since it may be a bare backslash in a path."""
    if last_word(data, at, at + 4) == _LINE_BREAK:
        return at + 4, is_odd
    unit = _code_unit(data, at)
    if unit < 0:
        escaped = byte_at(data, at + 1)
        return at + 2, is_odd or escaped not in (QUOTE, BACKSLASH, _SLASH)
    if not 0xD800 <= unit < 0xE000:
        return at + 6, is_odd
    return at + 12 if unit < 0xDC00 and 0xDC00 <= _code_unit(data, at + 6) < 0xE000 else ~at, is_odd


@inlined
def _code_unit(data: Bytes, at: int) -> int:
    """The number in an escape of four hexadecimal digits, or -1."""
    if byte_at(data, at) != BACKSLASH or byte_at(data, at + 1) != _U:
        return -1
    unit = 0
    for place in range(at + 2, at + 6):
        byte = byte_at(data, place)
        if not _IS_HEX[byte]:
            return -1
        unit = 16 * unit + (byte - ZERO if is_digit(byte) else (byte | _LOWER_CASE) - _A + 10)
    return unit


@inlined
def _scalar_end(data: Bytes, start: int, is_odd: bool) -> tuple[int, bool]:
    first = at = start + (byte_at(data, start) == MINUS)
    if is_digit(byte_at(data, first)):
        return _number_end(data, first), is_odd
    while at < first + 8 and _A <= byte_at(data, at) | _LOWER_CASE <= _Z:
        at += 1
    word = word_at(data, first) if at == first + 8 else last_word(data, first, at)
    if word in _NOT_FINITE:
        return at, True
    return at if word in _LITERALS and first == start else ~start, is_odd


@inlined
def _number_end(data: Bytes, at: int) -> int:
    at = at + 1 if byte_at(data, at) == ZERO else _digits_end(data, at)
    if byte_at(data, at) == POINT:
        at = _digits_end(data, at + 1)
    if at >= 0 and byte_at(data, at) | _LOWER_CASE == _E:
        sign = byte_at(data, at + 1)
        at = _digits_end(data, at + 1 + (sign in (PLUS, MINUS)))
    return at


@inlined
def _digits_end(data: Bytes, start: int) -> int:
    at = start
    while not non_digits(word_at(data, at)):
        at += 8
    at += first_marked(non_digits(word_at(data, at)))
    return at if at > start else ~at
