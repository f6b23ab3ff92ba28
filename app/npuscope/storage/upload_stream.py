"""Writes the stream of a resumable upload to its files, and records how much of it is safely on disk.

The stream is one line of JSON that lists the files, followed by the bytes of each file in that order. One offset
therefore says what is missing, whether the upload is one huge file or thousands of small ones.
"""

import bisect
import itertools
import time
import zlib
from contextlib import closing
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from npuscope.errors import BadInput
from npuscope.limits import Limits
from npuscope.storage.flushing import flush, flush_all
from npuscope.storage.receiving import EMPTY, Receiver, default_name

FILES, LAYOUT, CHECKPOINT = "files", "layout.json", "checkpoint.json"
CHECKPOINT_SECONDS = 1
FIRST_LINE = 'An upload must start with one line that lists its files, such as [{"path": "a.json", "size": 12}].'


class DeclaredFile(msgspec.Struct, forbid_unknown_fields=True):
    path: str
    size: Annotated[int, msgspec.Meta(ge=0)]


class Checkpoint(msgspec.Struct):
    offset: int = 0
    crc32: int = 0
    """Of the stream up to the offset."""
    size: int | None = None
    name: str | None = None
    sender: str | None = None


class Layout(NamedTuple):
    locations: list[str]
    bounds: list[int]
    """The offset at which each file starts, and then the size of the stream."""


def declared_files(line: bytes) -> list[DeclaredFile]:
    try:
        files = msgspec.json.decode(line, type=list[DeclaredFile])
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadInput(f"{FIRST_LINE} {str(error)[:200]}.") from None
    if not any(file.size for file in files):
        raise BadInput(EMPTY)
    return files


def last_checkpoint(folder: Path) -> Checkpoint:
    try:
        return msgspec.json.decode((folder / CHECKPOINT).read_bytes(), type=Checkpoint)
    except (FileNotFoundError, msgspec.DecodeError):
        return Checkpoint()


class UploadStream:
    """No file stays open between writes, so a stream can be abandoned at any time."""

    def __init__(self, folder: Path, layout: Layout, position: Checkpoint) -> None:
        self.folder, self.layout, self.position = folder, layout, position
        self._unflushed: set[Path] = set()
        self._saved_at = time.monotonic()

    @classmethod
    def start(cls, folder: Path, line: bytes, files: list[DeclaredFile], sender: str, limits: Limits) -> "UploadStream":
        folder.mkdir(parents=True)
        with closing(Receiver(folder / FILES, limits)) as receiver:
            locations = [receiver.start_file(file.path) for file in files]
        layout = Layout(locations, list(itertools.accumulate((file.size for file in files), initial=len(line))))
        (folder / LAYOUT).write_bytes(msgspec.json.encode(layout))
        flush(folder / LAYOUT)
        position = Checkpoint(len(line), zlib.crc32(line), layout.bounds[-1], default_name(receiver.paths), sender)
        return cls(folder, layout, position)

    @classmethod
    def resume(cls, folder: Path, position: Checkpoint) -> "UploadStream | None":
        """None if the files do not hold what the checkpoint says, as after a crash while they were being stored."""
        try:
            layout = msgspec.json.decode((folder / LAYOUT).read_bytes(), type=Layout)
            for location, (start, end) in zip(layout.locations, itertools.pairwise(layout.bounds), strict=True):
                if (folder / FILES / location).stat().st_size < min(end, position.offset) - start:
                    return None
        except FileNotFoundError:
            return None
        return cls(folder, layout, position)

    def write(self, data: bytes) -> None:
        position, bounds, rest = self.position, self.layout.bounds, memoryview(data)
        if position.offset + len(rest) > bounds[-1]:
            raise BadInput("The upload has more bytes than its first line lists. Check the sizes and send it again.")
        while rest:
            number = bisect.bisect_right(bounds, position.offset) - 1
            piece = rest[: bounds[number + 1] - position.offset]
            location = self.folder / FILES / self.layout.locations[number]
            with location.open("r+b") as file:
                file.seek(position.offset - bounds[number])
                file.write(piece)
            self._unflushed.add(location)
            position.offset, position.crc32 = position.offset + len(piece), zlib.crc32(piece, position.crc32)
            rest = rest[len(piece) :]
        if time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
            self.save()

    def save(self) -> None:
        """The files are flushed first, so a checkpoint never counts bytes that a power cut could lose."""
        draft = self.folder / f"{CHECKPOINT}.new"
        draft.write_bytes(msgspec.json.encode(self.position))
        flush_all([*self._unflushed, draft])
        draft.replace(self.folder / CHECKPOINT)
        self._unflushed, self._saved_at = set(), time.monotonic()

    def received(self, limits: Limits) -> Receiver:
        """The complete files, in the form that the library takes."""
        bounds = self.layout.bounds
        return Receiver(self.folder / FILES, limits, self.layout.locations, bounds[-1] - bounds[0])
