"""Lists of byte strings that compiled code appends to, or interns in."""

import mmap
import secrets
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from npuscope.decoders.trace.scan.words import MIXER, PADDING, Bytes, Word, copy, last_word, signed, word_at
from npuscope.runtime.compiled import inlined

_COUNT, _SEED = range(2)
_SLOT_BITS = 16
_MOST_INTERNED = 1 << _SLOT_BITS - 1
"""This keeps the table in the processor's cache. Later texts may get several codes, which the caller merges."""


class Texts(NamedTuple):
    """Laid out as an Arrow array. A text's code is its place in the list."""

    content: Bytes
    offsets: NDArray[np.int32]
    slots: NDArray[np.int32]
    """A hash table of codes plus one, in which 0 is free."""
    state: NDArray[np.int64]
    """The number of texts, and a random seed, so that no file can be made to collide."""


def reserved(length: int, kind: DTypeLike) -> NDArray[Any]:
    """Zeros whose pages take memory only once they are written. numpy's own large arrays take 2 MB at a time."""
    kind = np.dtype(kind)
    return np.frombuffer(mmap.mmap(-1, length * kind.itemsize, mmap.MAP_PRIVATE), kind)


def new_texts(most_bytes: int, most_texts: int) -> Texts:
    slots, state = np.zeros(1 << _SLOT_BITS, np.int32), np.array([0, secrets.randbits(63)])
    return Texts(reserved(most_bytes + PADDING, np.uint8), reserved(most_texts + 1, np.int32), slots, state)


def drain(texts: Texts) -> pa.Array:
    """Empties the list, and returns what it held."""
    count, texts.state[_COUNT] = int(texts.state[_COUNT]), 0
    if count:
        texts.slots.fill(0)
    parts = texts.offsets[: count + 1], texts.content[: texts.offsets[count]]
    return pa.Array.from_buffers(pa.binary(), count, [None, *(pa.py_buffer(part.copy()) for part in parts)])


@inlined
def append(texts: Texts, source: Bytes, start: int, end: int) -> int:
    code: int = texts.state[_COUNT]
    texts.offsets[code + 1] = copy(source, start, end, texts.content, texts.offsets[code])
    texts.state[_COUNT] = code + 1
    return code


@inlined
def extend_last(texts: Texts, source: Bytes, start: int, end: int) -> None:
    count = texts.state[_COUNT]
    texts.offsets[count] = copy(source, start, end, texts.content, texts.offsets[count])


@inlined
def intern(texts: Texts, source: Bytes, start: int, end: int) -> int:
    slot = _slot(texts, source, start, end)
    if texts.slots[slot]:
        return signed(texts.slots[slot] - 1)
    code = append(texts, source, start, end)
    if code < _MOST_INTERNED:
        texts.slots[slot] = code + 1
    return code


@inlined
def _slot(texts: Texts, source: Bytes, start: int, end: int) -> Word:
    """The slot that holds the text, or the free one where it belongs."""
    mixed, at = Word(texts.state[_SEED] ^ (end - start)), start
    while at + 8 <= end:
        mixed = (mixed ^ word_at(source, at)) * MIXER
        mixed ^= mixed >> Word(29)
        at += 8
    slot = (mixed ^ last_word(source, at, end)) * MIXER >> Word(64 - _SLOT_BITS)
    while texts.slots[slot] and not _equals(texts, texts.slots[slot] - 1, source, start, end):
        slot = (slot + Word(1)) & Word((1 << _SLOT_BITS) - 1)
    return slot


@inlined
def _equals(texts: Texts, code: int, source: Bytes, start: int, end: int) -> bool:
    at, stop = signed(texts.offsets[Word(code)]), texts.offsets[Word(code + 1)]
    if stop - at != end - start:
        return False
    while start + 8 <= end:
        if word_at(source, start) != word_at(texts.content, at):
            return False
        start, at = start + 8, at + 8
    return not last_word(source, start, end) ^ last_word(texts.content, at, stop)
