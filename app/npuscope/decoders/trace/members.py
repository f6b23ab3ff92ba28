"""Turns a JSON array of objects into columns of raw JSON text, with no Python step per object.

msgspec checks the JSON and picks the wanted members without decoding their values. Packing its structs as MessagePack
then lays those values out in one buffer, in a fixed order, each after its key. A key begins with a byte that UTF-8
only allows inside a character, and a JSON value ends in ASCII, so one comparison finds every key. Numbers stay text,
so no digit is lost, and a member of an unexpected type harms no other object.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints, Mask, numbers


class MemberReader:
    """Reads the named members, at most 15, of every object in an array."""

    def __init__(self, keys: Sequence[str]) -> None:
        self.keys = list(keys)
        fields = [(f"member{index}", msgspec.Raw, msgspec.Raw(b"null")) for index in range(len(keys))]
        rename = {field[0]: key for field, key in zip(fields, keys, strict=True)}
        row: Any = msgspec.defstruct("Row", fields, rename=rename, gc=False)
        self._decoder = msgspec.json.Decoder(list[row])
        self._survivors: list[Any] = []

    def read(self, array: bytes | bytearray | memoryview) -> "Members":
        """Raises msgspec.DecodeError unless `array` is an array of objects. It must be valid UTF-8."""
        rows = self._decoder.decode(array)
        # Python returns emptied memory to the system, and getting it back costs more than the parse. These hold it.
        self._survivors = rows[::256]
        packed = msgspec.msgpack.encode(rows)
        array_header = 1 if len(rows) < 1 << 4 else 3 if len(rows) < 1 << 16 else 5
        return Members(self.keys, len(rows), np.frombuffer(packed, np.int8, offset=array_header))


class Members:
    """The members of some objects. One that an object lacks reads as the text `null`."""

    def __init__(self, keys: list[str], count: int, packed: NDArray[np.int8]) -> None:
        self.all_rows = np.arange(count)
        self._keys = keys
        self._packed = packed
        marks = np.flatnonzero(packed < -64)
        if len(marks) > count * (len(keys) + 1):
            is_header = (packed[marks - 1] >= 0) | (marks == 0)
            is_header[1 + np.flatnonzero(is_header)[:: len(keys)]] = True
            marks = marks[is_header]
        # Row 0 holds where each object starts, then a row for each key, and a last row for where the object ends.
        self._marks = np.empty((len(keys) + 2, count), np.int32)
        self._marks[:-1] = marks.reshape(count, len(keys) + 1).T
        self._marks[-1, :-1], self._marks[-1, -1:] = self._marks[0, 1:], len(packed)

    def raw(self, key: str, rows: Ints) -> pa.Array:
        return self._texts(*self._bounds(key, rows))

    def unquoted(self, key: str, rows: Ints) -> pa.Array:
        """Numbers and strings alike, without quotes. Escapes are left as they are."""
        starts, ends = self._bounds(key, rows)
        is_string = self._packed.take(starts) == ord('"')
        return self._texts(starts + is_string, ends - is_string)

    def begins_with(self, key: str, character: str, rows: Ints) -> Mask:
        found: Mask = self._packed.take(self._bounds(key, rows)[0]) == ord(character)
        return found

    def combinations(self, keys: Sequence[str], rows: Ints) -> tuple[Ints, list[list[bytes]]]:
        """A code per object and the distinct combinations of raw values. The keys must be neighbours, in order."""
        spans = self._texts(self._bounds(keys[0], rows)[0], self._bounds(keys[-1], rows)[1])
        coded = spans.view(pa.binary()).dictionary_encode()
        separators = [msgspec.msgpack.encode(key) for key in keys[1:]]
        return numbers(coded.indices), [_split(span, separators) for span in coded.dictionary.to_pylist()]

    def _bounds(self, key: str, rows: Ints) -> tuple[Ints, Ints]:
        index = self._keys.index(key) + 1
        return self._marks[index].take(rows) + (1 + len(key)), self._marks[index + 1].take(rows)

    def _texts(self, starts: Ints, ends: Ints) -> pa.Array:
        """Views the buffer as strings that alternate between wanted and unwanted, and takes the wanted ones."""
        offsets = np.zeros(2 * len(starts) + 1, np.int32)
        offsets[1::2], offsets[2::2] = starts, ends
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self._packed)]
        alternating = pa.Array.from_buffers(pa.string(), 2 * len(starts), buffers)
        return alternating.take(np.arange(1, 2 * len(starts), 2, dtype=np.int32))


def _split(span: bytes, separators: list[bytes]) -> list[bytes]:
    """Cuts at each packed key. The same bytes after a non-ASCII byte are the end of a character, not a key."""
    values = []
    for separator in separators:
        at = span.index(separator)
        while span[at - 1] >= 0x80:
            at = span.index(separator, at + 1)
        values.append(span[:at])
        span = span[at + len(separator) :]
    return [*values, span]


def json_array(values: pa.Array) -> bytes:
    """Raw JSON values, joined into one array."""
    everything = pa.LargeListArray.from_arrays([0, len(values)], values.cast(pa.large_binary()))
    return b"".join((b"[", pc.binary_join(everything, pa.scalar(b",", pa.large_binary()))[0].as_buffer(), b"]"))


def label(raw: bytes) -> str | None:
    """A raw value as text: the content of a string, None for null, and any other value as it is written."""
    if raw == b"null":
        return None
    return msgspec.json.decode(raw, type=str) if raw.startswith(b'"') else raw.decode()


def labels(values: pa.Array) -> pa.Array:
    """`label` for a column of distinct values, of which only those with escapes take a Python step."""
    escaped = pc.match_substring(values, "\\")
    unescaped = pa.array([label(raw.encode()) for raw in values.filter(escaped).to_pylist()], pa.string())
    plain = pc.if_else(pc.equal(values, "null"), None, pc.ascii_trim(values, '"'))
    return pc.replace_with_mask(plain, escaped, unescaped)
