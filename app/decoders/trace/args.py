"""Keeps the `args` of slices in scratch files, as they are most of a trace's bytes."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.decoders.decimals import scaled_integers
from app.decoders.trace.members import MemberReader, Members, json_array, labels
from app.model.columns import Ints, numbers, text
from app.model.sorting import inverse, sort_order

_GROUP_ADDRESS = r'("[Gg]roup[ _][Nn]ame"\s*:\s*")[0-9A-Fa-f:.]+%[^_"\\]*_?'
"""HCCL begins the name of a group with a host's address and interface."""

Mapper = Callable[..., Iterator[Any]]
"""The built-in `map`, or that of a pool of processes."""


class Wanted(NamedTuple):
    """Keys of `args`, by the type to read them as."""

    integers: tuple[str, ...]
    texts: tuple[str, ...] = ()


class StoredArgs(NamedTuple):
    """Where one piece's `args` lie: their 64-bit offsets, then their text."""

    location: Path
    position: int
    rows: int
    text_bytes: int


def store_args(events: Members, rows: Ints, location: Path) -> tuple[Ints, StoredArgs]:
    """Appends to a file that only this process writes. Gives each event's row there, or -1."""
    has_args = events.begins_with("args", "{", rows)
    objects = events.raw("args", rows[has_args])
    if (np.frombuffer(objects.buffers()[2], np.uint8) == ord("%")).any():
        objects = pc.replace_substring_regex(objects, _GROUP_ADDRESS, r"\1")
    codes = np.where(has_args, np.cumsum(has_args, dtype=np.int32) - 1, -1)
    offsets = np.zeros(len(objects) + 1, np.int64)
    offsets[1:] = np.frombuffer(objects.buffers()[1], np.int32, len(offsets))[1:]
    text_bytes = int(offsets[-1])
    with location.open("ab") as stream:
        position = stream.tell()
        stream.writelines([offsets.data, objects.buffers()[2][:text_bytes], bytes(-text_bytes % 8)])
    return codes, StoredArgs(location, position, len(objects), text_bytes)


class Args:
    """The `args` of a whole trace, mapped from the scratch files."""

    def __init__(self, stored: Sequence[StoredArgs]) -> None:
        self._stored = stored
        self._first_rows = np.cumsum([0, *(piece.rows for piece in stored)])
        files = {location: _mapped(location) for location in {piece.location for piece in stored}}
        self.column = pa.chunked_array([_texts(files[piece.location], piece) for piece in stored])

    def text(self, row: int) -> str:
        return "" if row < 0 else str(self.column[row].as_py())

    def members(self, rows: Ints, wanted: Wanted, mapper: Mapper) -> pa.Table:
        """The wanted members of some rows, as columns. A row of -1 gives nulls."""
        piece_of = np.searchsorted(self._first_rows, rows, "right") - 1
        order = sort_order(piece_of)
        cuts = np.searchsorted(piece_of[order], np.arange(len(self._first_rows)))
        jobs = [
            (self._stored[piece], rows[order[cuts[piece] : cuts[piece + 1]]] - self._first_rows[piece])
            for piece in np.flatnonzero(np.diff(cuts)).tolist()
        ]
        nothing = _columns(pa.array(["{}"] * int(cuts[0]), pa.string()), wanted)
        found = pa.concat_tables([nothing, *mapper(partial(_read_members, wanted), jobs)])
        return found.combine_chunks().take(inverse(order, len(order)))


def _mapped(location: Path) -> pa.Buffer:
    with pa.memory_map(str(location)) as file:
        return file.read_buffer()


def _texts(file: pa.Buffer, piece: StoredArgs) -> pa.Array:
    offsets = file.slice(piece.position, 8 * (piece.rows + 1))
    content = file.slice(piece.position + offsets.size, piece.text_bytes)
    return pa.Array.from_buffers(pa.large_string(), piece.rows, [None, offsets, content])


def _read_members(wanted: Wanted, job: tuple[StoredArgs, Ints]) -> pa.Table:
    piece, rows = job
    return _columns(_texts(_mapped(piece.location), piece).take(rows), wanted)


def _columns(objects: pa.Array, wanted: Wanted) -> pa.Table:
    members = _reader((*wanted.integers, *wanted.texts)).read(json_array(objects))
    columns = {key: scaled_integers(members.unquoted(key, members.all_rows), 0) for key in wanted.integers}
    for key in wanted.texts:
        coded = members.raw(key, members.all_rows).dictionary_encode()
        columns[key] = text(numbers(coded.indices), labels(coded.dictionary))
    return pa.table(columns)


_reader = cache(MemberReader)
