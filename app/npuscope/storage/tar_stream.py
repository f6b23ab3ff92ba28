"""Writes a tar archive as a stream. tarfile writes only to a file, and the archive may not fit on the disk."""

import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from npuscope.limits import MIB

ENDING = bytes(2 * tarfile.BLOCKSIZE)


class TarStream:
    def __init__(self, files: Mapping[str, Path], modified_at: float = 0) -> None:
        self._headers: dict[Path, bytes] = {}
        self.places: dict[Path, tuple[int, int]] = {}
        """The offset and size of each file's bytes."""
        end = 0
        for name, path in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = path.stat().st_size, int(modified_at)
            self._headers[path] = header = bytes(-end % tarfile.BLOCKSIZE) + member.tobuf(encoding="utf-8")
            self.places[path] = end + len(header), member.size
            end += len(header) + member.size
        self._ending = bytes(-end % tarfile.BLOCKSIZE) + ENDING
        self.size = end + len(self._ending)

    def __iter__(self) -> Iterator[bytes]:
        for path, header in self._headers.items():
            yield header
            yield from file_blocks(path.open("rb"))
        yield self._ending


def file_blocks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while block := file.read(MIB):
            yield block
