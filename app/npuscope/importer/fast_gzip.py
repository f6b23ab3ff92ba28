"""Reads gzip with ISA-L, which is three times as fast as zlib."""

import gzip
import io
from collections.abc import Callable
from typing import IO, TypeVar

from isal import igzip, isal_zlib

Result = TypeVar("Result")


class FastGzip(io.BufferedIOBase):
    """ISA-L drops up to a block of sound data before a cut or damage. There zlib takes over, and raises the error."""

    def __init__(self, packed: IO[bytes]) -> None:
        self._packed = packed
        self._content: gzip.GzipFile = igzip.IGzipFile(fileobj=packed, mode="rb")  # type: ignore[no-untyped-call]

    def read(self, size: int | None = -1) -> bytes:
        return self._attempt(lambda: self._content.read(size))

    def read1(self, size: int = -1) -> bytes:
        return self._attempt(lambda: self._content.read1(size))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._attempt(lambda: self._content.seek(offset, whence))

    def tell(self) -> int:
        return self._content.tell()

    def _attempt(self, action: Callable[[], Result]) -> Result:
        position = self.tell()
        try:
            return action()
        except (EOFError, gzip.BadGzipFile, isal_zlib.error):  # type: ignore[misc]
            if not isinstance(self._content, igzip.IGzipFile):
                raise
        self._packed.seek(0)
        self._content = gzip.GzipFile(fileobj=self._packed, mode="rb")
        self._content.seek(position)
        return action()
