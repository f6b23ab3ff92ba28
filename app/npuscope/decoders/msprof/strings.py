"""The capture's text, held as integer codes until tables are built."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, Mask, null_where
from npuscope.columns.joins import Column, distinct, lookup
from npuscope.decoders.msprof import layouts
from npuscope.decoders.msprof.folders import Folder
from npuscope.schema.privacy import without_addresses
from npuscope.schema.text import to_text

NO_TEXT = -1
_ENTRY = re.compile(rb"[0-9]+(_[0-9]+)?:")


class Strings:
    def __init__(self, host: Folder) -> None:
        self._report = host.report
        self._codes: dict[str, int] = {}
        self._hashes = _dictionary(host, layouts.HASH_DICTIONARY)
        self._types = _dictionary(host, layouts.TYPE_DICTIONARY)
        self._hash_codes = {0: NO_TEXT}
        self._unknown: set[str] = set()

    def code(self, label: str | None) -> int:
        return NO_TEXT if label is None else self._codes.setdefault(label, len(self._codes))

    def codes(self, labels: Iterable[str | None]) -> Ints:
        return np.array([self.code(label) for label in labels], np.int64)

    def convert(self, values: Column, label: Callable[[Any], str | None]) -> Ints:
        """The code of `label(value)` for each value, calling it once for equal values."""
        different, places = distinct(values)
        return self.codes(map(label, different.tolist()))[places]

    def rename(self, codes: Ints, label: Callable[[str], str | None]) -> Ints:
        labels = list(self._codes)
        return self.convert(codes, lambda code: None if code == NO_TEXT else label(labels[code]))

    def of_enum(self, values: Column, names: Mapping[int, str]) -> Ints:
        return self.convert(values, lambda value: names.get(value, str(value)))

    def of_hashes(self, hashes: Column) -> Ints:
        different, places = distinct(hashes)
        values, known = different.tolist(), self._hash_codes
        known |= {one: self.code(self._look_up(self._hashes, str(one), one)) for one in values if one not in known}
        return np.fromiter(map(known.__getitem__, values), np.int64, len(values))[places]

    def of_groups(self, hashes: Column) -> Ints:
        return self.rename(self.of_hashes(hashes), without_addresses)

    def of_types(self, level: int, types: Column) -> Ints:
        return self.convert(types, lambda value: self._look_up(self._types, f"{level}_{value}", value))

    def _look_up(self, dictionary: dict[str, str], entry: str, number: int) -> str:
        if entry not in dictionary and entry not in self._unknown:
            self._unknown.add(entry)
            self._report.note("unknown-name", 1, "info" if dictionary else None, dictionary="hash_dic or type_info_dic")
        return dictionary.get(entry) or str(number)

    def among(self, codes: Ints, *labels: str) -> Mask:
        return np.isin(codes, self.codes(labels))

    def starting_with(self, codes: Ints, prefix: str) -> Mask:
        return lookup(np.array([label.startswith(prefix) for label in self._codes], bool), codes, False)

    def column(self, codes: Ints) -> pa.Array:
        """A text column that holds only the labels in use."""
        used = np.zeros(len(self._codes) + 1, bool)
        used[codes] = True
        labels = list(self._codes)
        dictionary = pa.array([labels[code] for code in np.flatnonzero(used[:-1]).tolist()], pa.string())
        places = np.cumsum(used, dtype=np.int32) - 1
        return pa.DictionaryArray.from_arrays(null_where(places[codes], codes < 0), dictionary)


def _dictionary(host: Folder, stream: str) -> dict[str, str]:
    slices = [file.location.read_bytes() for file in host.files_of(stream)]
    lines = to_text(b"".join(_with_line_breaks(filter(None, slices)))).split("\n")
    entries = (line.removesuffix("\r").partition(":") for line in lines)
    return {number: name for number, colon, name in entries if colon}


def _with_line_breaks(slices: Iterable[bytes]) -> Iterator[bytes]:
    """A slice can end without a line break after its last entry, or in the middle of a line that the next continues."""
    line = b""
    for content in slices:
        if b":" in line and _ENTRY.match(content):
            content = b"\n" + content
        yield content
        line = (line + content).rpartition(b"\n")[2]
