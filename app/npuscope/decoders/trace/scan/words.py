"""Reads and writes bytes eight at a time. The compiler turns each read and write into one instruction.

Indices are made unsigned, which spares numba's test for negative ones. A word can reach past the last byte that
matters, so every buffer ends in PADDING spare bytes. In a buffer of JSON they are zeros, which end every token.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npuscope.runtime.compiled import inlined

Bytes = NDArray[np.uint8]
Word = np.uint64
signed: Callable[[Any], int] = np.int64  # type: ignore[assignment]

PADDING = 16
MIXER = Word(0x9E3779B97F4A7C15)


@inlined
def byte_at(data: Bytes, at: int) -> int:
    return signed(data[Word(at)])


@inlined
def word_at(data: Bytes, at: int) -> Word:
    word = Word(0)
    for place in range(8):
        word |= Word(data[Word(at + place)]) << Word(8 * place)
    return word


@inlined
def last_word(data: Bytes, at: int, end: int) -> Word:
    """The fewer than eight bytes from `at` to `end`, with zeros after them."""
    return word_at(data, at) & ~(~Word(0) << Word(8 * (end - at)))


@inlined
def first_marked(marks: Word) -> int:
    """The place of the first byte that is not zero.

    The processor predicts this loop's end and reads on. It would have to wait for a count of trailing zeros.
    """
    place = 0
    while not marks & Word(0xFF):
        marks, place = marks >> Word(8), place + 1
    return place


@inlined
def put_word(data: Bytes, at: int, word: Word) -> None:
    for place in range(8):
        data[Word(at + place)] = word >> Word(8 * place)


@inlined
def copy(source: Bytes, start: int, end: int, target: Bytes, at: int) -> int:
    """Returns where the copy ends. Up to seven bytes after that are overwritten."""
    done = 0
    while done < end - start:
        put_word(target, at + done, word_at(source, start + done))
        done += 8
    return at + end - start
