"""What the engine cannot do well by itself: unpack arguments, and walk up from a slice."""

import functools
import threading

import msgspec
import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, contiguous, numbers
from npuscope.schema.args import unpack_block
from npuscope.schema.text import to_text

_JSON = pa.json_(pa.large_string())
_NO_ARGS = b"{}"
_VALIDATOR = msgspec.json.Decoder(msgspec.Raw)


class ArgsColumn:
    """All of a profile's arguments as one array. A block is unpacked into it when a query first reaches that block.

    Memory that nothing was written to costs nothing, so the array is as large as the blocks that were needed.
    """

    def __init__(self, blocks: pa.Table) -> None:
        self._blocks, self._lock = blocks, threading.Lock()
        self._first_rows = np.cumsum(np.append(1, numbers(blocks["rows"])))
        self._first_bytes = np.cumsum(np.append(len(_NO_ARGS), numbers(blocks["text_bytes"])))
        self._packed = set(range(len(blocks)))
        self._offsets = np.zeros(self._first_rows[-1] + 1, np.int64)
        self._text = np.zeros(self._first_bytes[-1], np.uint8)
        self._offsets[[1, -1]] = len(_NO_ARGS), len(self._text)
        self._text[: len(_NO_ARGS)] = list(_NO_ARGS)
        buffers = [None, pa.py_buffer(self._offsets), pa.py_buffer(self._text)]
        self._objects = pa.Array.from_buffers(pa.large_string(), len(self._offsets) - 1, buffers)
        self._mended: dict[int, str] = {}

    def take(self, rows: pa.ChunkedArray) -> pa.Array:
        """Row 0 is the empty object, and the stored rows follow it."""
        if self._packed:
            with self._lock:
                for block in self._packed.intersection(self._blocks_of(numbers(rows))):
                    self._unpack(block)
                    self._packed.remove(block)
        objects = self._objects.take(contiguous(rows))
        if self._mended and not self._mended.keys().isdisjoint(listed := rows.to_pylist()):
            texts = [self._mended.get(row) or one.as_py() for row, one in zip(listed, objects, strict=True)]
            objects = pa.array(texts, pa.large_string())
        return pa.ExtensionArray.from_storage(_JSON, objects)

    def _blocks_of(self, rows: Ints) -> list[int]:
        blocks: list[int] = (np.flatnonzero(np.bincount(self._first_rows.searchsorted(rows, "right"))) - 1).tolist()
        return blocks

    def _unpack(self, block: int) -> None:
        objects, row, byte = (
            unpack_block(self._blocks.slice(block, 1)),
            self._first_rows[block],
            self._first_bytes[block],
        )
        _, offsets, text = objects.buffers()
        self._offsets[row : row + len(objects) + 1] = np.frombuffer(offsets, np.int64) + byte
        self._text[byte : byte + text.size] = np.frombuffer(text, np.uint8)
        if not _all_valid(objects):
            self._mended |= {row + at: _mended(one.as_buffer()) for at, one in enumerate(objects)}


def _all_valid(objects: pa.Array) -> bool:
    try:
        objects.validate(full=True)
        return len(_VALIDATOR.decode_lines(objects.buffers()[2])) == len(objects)
    except (pa.ArrowInvalid, msgspec.DecodeError, RecursionError):
        return False


def _mended(content: pa.Buffer) -> str:
    """One malformed object would fail every query that reads it. It is shown as the API shows it."""
    text = to_text(content)
    try:
        _VALIDATOR.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return msgspec.json.encode({"unparsed": text}).decode()
    return text


class Ancestry:
    def __init__(self, parents: pa.ChunkedArray) -> None:
        self._stored = parents

    @functools.cached_property
    def _parents(self) -> Ints:
        return numbers(self._stored)

    def of(self, slices: pa.ChunkedArray) -> pa.Array:
        """For each slice, the slices around it, innermost first. A number that is no slice has none."""
        return _ancestors(self._parents, numbers(slices))


def _ancestors(parents: Ints, ids: Ints) -> pa.Array:
    rows, counts, levels = np.flatnonzero((ids >= 0) & (ids < len(parents))), np.zeros(len(ids), np.int64), []
    ids = ids[rows]
    while len(rows):
        ids = parents[ids]
        rows, ids = rows[ids >= 0], ids[ids >= 0]
        counts[rows] += 1
        levels.append((rows, ids))
    offsets = np.append(0, np.cumsum(counts))
    found = np.empty(offsets[-1], np.int32)
    for level, (rows, ids) in enumerate(levels):
        found[offsets[rows] + level] = ids
    return pa.LargeListArray.from_arrays(offsets, found)
