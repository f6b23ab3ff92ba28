"""A pickle of plain containers, numbers and texts, read a column at a time."""

import mmap
import pickle
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints, Mask, numbers
from npuscope.decoders.snapshot import opcodes
from npuscope.decoders.snapshot.opcodes import DICT, INTEGER, LENGTH_BITS, LIST, TAG, TAG_BITS, TEXT, WORD_BITS
from npuscope.errors import BadInput
from npuscope.schema.text import to_text

LONGEST_TEXT = 1000
AS_WRITTEN = "Upload the file as _dump_snapshot wrote it."

_DICTS_AT_ONCE = 1 << 14
_SPARE_SLOTS, _LEAST_ENTRY_BYTES = 1 << 18, 16
_OVERFULL = f"It nests or repeats more objects than a snapshot of its size can hold. {AS_WRITTEN}"


def is_a(tag: int, values: Ints) -> Mask:
    result: Mask = values & TAG == tag
    return result


def integers(values: Ints, otherwise: int = -1) -> Ints:
    return np.where(is_a(INTEGER, values), values >> TAG_BITS, otherwise)


class Pickle:
    """Its methods take and give arrays of values. A value of the wrong type reads as empty or missing."""

    def __init__(self, path: Path, words: Sequence[str]) -> None:
        """`words` are all the keys and fixed texts that will be asked for."""
        with path.open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._data = np.frombuffer(mapped, np.uint8)
        size = self._unvisited = len(self._data)
        self._words = {word: number for number, word in enumerate(dict.fromkeys(words), 1)}
        assert len(self._words) < 1 << WORD_BITS
        listed = np.frombuffer(b"".join(bytes([len(word)]) + word.encode() for word in self._words), np.uint8)
        # Pages that are never written take no memory. Slots 0 and 1 stand for an empty container.
        self._heap = np.zeros(size + _SPARE_SLOTS, np.int64)
        # Python adds to a list 1,000 items at a time, but libtorch's writer stacks a whole history first.
        stack = np.zeros(min(size // _LEAST_ENTRY_BYTES + _SPARE_SLOTS, opcodes.DEEPEST), np.int64)
        outcome, at, depth = opcodes.run(self._data, listed, self._heap, np.zeros(size // 2 + 256, np.int64), stack)
        if outcome != opcodes.DONE:
            raise BadInput(self._cause(outcome, at, stack[:depth]))
        mapped.madvise(mmap.MADV_DONTNEED)  # Only a few texts are read again.
        self.root: Ints = stack[:1].copy()

    def items(self, lists: Ints) -> tuple[Ints, Ints]:
        """The items of these lists, one list after another, and each list's length."""
        return self._contents(lists, LIST)

    def members(self, dicts: Ints, *keys: str) -> list[Ints]:
        """A column for each key."""
        columns = [np.zeros(len(dicts), np.int64) for _ in keys]
        for first in range(0, len(dicts), _DICTS_AT_ONCE):
            pairs, lengths = self._contents(dicts[first : first + _DICTS_AT_ONCE], DICT)
            rows = np.repeat(np.arange(first, first + len(lengths)), lengths // 2)
            places, values = self.places(pairs[::2], keys), pairs[1::2]
            for place, column in enumerate(columns):
                found = np.flatnonzero(places == place)
                column[rows[found]] = values[found]
        return columns

    def places(self, values: Ints, words: Sequence[str]) -> NDArray[np.int8]:
        """Which of the words each value is, or -1."""
        table = np.full((1 << WORD_BITS, 1 << TAG_BITS), -1, np.int8)
        table[[self._words[word] for word in words], TEXT] = range(len(words))
        return table.take(values & (table.size - 1))

    def texts(self, values: Ints) -> tuple[Ints, list[str]]:
        """Each value's place among the distinct texts, and those texts."""
        spans, places = np.unique(np.where(is_a(TEXT, values), values >> TAG_BITS + WORD_BITS, 0), return_inverse=True)
        starts = spans >> LENGTH_BITS
        bounds = np.append(np.stack([starts, starts + (spans & (1 << LENGTH_BITS) - 1)], axis=1), len(self._data))
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(self._data)]
        with_gaps = pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers)
        coded = with_gaps.take(np.arange(0, len(with_gaps), 2)).dictionary_encode()
        labels = [to_text(label)[:LONGEST_TEXT] for label in coded.dictionary.to_pylist()]
        return numbers(coded)[places].astype(np.int64), labels

    def _contents(self, values: Ints, tag: int) -> tuple[Ints, Ints]:
        containers = np.where(is_a(tag, values), values >> TAG_BITS, 0)
        lengths = self._heap[containers + 1]
        # One container can be referred to many times, so a small file could otherwise ask for endless work.
        self._unvisited -= int(lengths.sum()) // (2 if tag == DICT else 1)
        if self._unvisited < 0:
            raise BadInput(_OVERFULL)
        contents = np.empty(lengths.sum(), np.int64)
        opcodes.copy_contents(self._heap, containers, contents)
        return contents, lengths

    def _cause(self, outcome: int, at: int, stack: Ints) -> str:
        if outcome == opcodes.TRUNCATED:
            return "The snapshot is truncated, and a part of one cannot be read. Copy or dump it again."
        if outcome == opcodes.NEEDS_CLASS:
            name = self._class_at(at, stack)
            return f"The pickle asks for {name}, and loading that could run code. No snapshot needs it. {AS_WRITTEN}"
        return _OVERFULL if outcome == opcodes.OVERFULL else f"The pickle is damaged at byte {at:,}. {AS_WRITTEN}"

    def _class_at(self, at: int, stack: Ints) -> str:
        opcode, names = bytes(self._data[at : at + 1]), []
        if opcode in (pickle.GLOBAL, pickle.INST):
            names = to_text(bytes(self._data[at + 1 : at + 200])).split("\n")[:2]
        elif opcode == pickle.STACK_GLOBAL and len(stack) >= 2 and is_a(TEXT, stack[-2:]).all():
            places, labels = self.texts(stack[-2:])
            names = [labels[place][:100] for place in places]
        return f"the class or function {'.'.join(names)!r}" if names else "a class or function"
