"""Imports a lone trace as a stream, so that it is scanned while it is decompressed and while it still arrives."""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from npuscope.decoders.trace import identify as trace
from npuscope.errors import LimitExceeded
from npuscope.importer.archives import DAMAGE, check_unpacked_size, decompressor, is_tar, unpacked_name
from npuscope.limits import Limits
from npuscope.schema.report import Report
from npuscope.schema.upload import UploadedFile

POLL_SECONDS, STALL_SECONDS = 0.005, 5


class BrokenStream(OSError):
    """The upload must be unpacked whole instead, which also reports the cause and saves what it can."""


def streamed_trace(file: UploadedFile, limits: Limits, report: Report, end_marker: Path | None) -> UploadedFile | None:
    """None if the file is no trace, or lies ready to be read. With an `end_marker`, it grows until that exists."""
    with _stored_bytes(file.location, end_marker) as stored:
        is_packed = decompressor(stored.read(512)) is not None
    if not (limits.archive_nesting if is_packed else end_marker):
        return None
    if is_packed:
        report.use(file.path, "archive")
    path = unpacked_name(file.path) if is_packed else file.path
    streamed = _StreamedFile(path, file.location, file.size, limits=limits, end_marker=end_marker)
    head = streamed.head()
    return streamed if not is_tar(head) and trace.identify(streamed, head) else None


@dataclass(frozen=True, kw_only=True)
class _StreamedFile(UploadedFile):
    """Its size is that of the stored bytes."""

    limits: Limits
    end_marker: Path | None

    @contextmanager
    def open(self) -> Iterator[io.BufferedIOBase]:
        with _stored_bytes(self.location, self.end_marker) as stored:
            opener = decompressor(stored.read(512))
            stored.seek(0)
            yield _Unpacked(opener(stored), stored, self.limits) if opener else stored


class _Unpacked(io.BufferedIOBase):
    def __init__(self, content: IO[bytes], packed: IO[bytes], limits: Limits) -> None:
        self._content, self._packed, self._limits = content, packed, limits

    def read(self, size: int | None = -1) -> bytes:
        try:
            block = self._content.read(-1 if size is None else size)
            check_unpacked_size(self._content.tell(), self._packed.tell(), self._limits)
        except (*DAMAGE, OSError, LimitExceeded) as error:
            raise BrokenStream from error
        return block

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        try:
            return self._content.seek(offset, whence)
        except DAMAGE as error:
            raise BrokenStream from error

    def tell(self) -> int:
        """The place in the packed file, which is what progress is measured by."""
        return self._packed.tell()


def _stored_bytes(location: Path, end_marker: Path | None) -> io.BufferedReader:
    return io.BufferedReader(_GrowingFile(location, end_marker)) if end_marker else location.open("rb")


class _GrowingFile(io.FileIO):
    def __init__(self, location: Path, end_marker: Path) -> None:
        super().__init__(location)
        self._end_marker = end_marker

    def readinto(self, buffer: Any) -> int:
        deadline = time.monotonic() + STALL_SECONDS
        while time.monotonic() < deadline:
            is_whole = self._end_marker.exists()  # Asked first, since the last bytes could come between the two.
            if (count := super().readinto(buffer) or 0) or is_whole:
                return count
            time.sleep(POLL_SECONDS)
        raise BrokenStream
