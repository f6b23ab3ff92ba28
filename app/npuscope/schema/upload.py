"""What decoders are given: the files of an upload, grouped into sources."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from io import BufferedIOBase
from pathlib import Path

from npuscope.limits import Limits
from npuscope.schema.report import Report

_HEAD_BYTES = 64 * 1024
BROKEN_LINK = Path(__file__).with_name("broken-link.txt")
"""Its content stands in for a link with no target, so that the import can report the link."""


@dataclass(frozen=True)
class UploadedFile:
    path: str
    """As the user knows it: relative, with forward slashes. Archive members sit under the archive's name."""
    location: Path
    """Where the bytes are. Never shown."""
    size: int
    kind: str = "unknown"

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def open(self) -> AbstractContextManager[BufferedIOBase]:
        return self.location.open("rb")

    def head(self) -> bytes:
        """The first bytes, by which a file's kind is identified."""
        with self.open() as stream:
            return stream.read(_HEAD_BYTES)


Files = Sequence[UploadedFile]


@dataclass(frozen=True)
class Source:
    """Files that decode together and apart from all others: one profiled process, or one graph file."""

    name: str
    files: tuple[UploadedFile, ...]


@dataclass
class DecodeContext:
    report: Report = field(default_factory=Report)
    limits: Limits = field(default_factory=Limits)
    cores: int = 1
    """How many processes or threads this source may keep busy."""
    progress: Callable[[float], None] = lambda fraction: None
