"""Writes the files of an upload to a folder as their bytes arrive."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Protocol

from npuscope.errors import BadInput, LimitExceeded
from npuscope.limits import Limits
from npuscope.storage.flushing import BackgroundFlush, flush
from npuscope.storage.upload_files import numbered_copy, relative_path

EMPTY = "The upload is empty: it has 0 bytes. Check that the file was written completely."


class EarlyImport(Protocol):
    """Work on a file that is still arriving."""

    def arrived(self, profile_id: str) -> None:
        """The file is whole, and is this profile's only one."""

    def release(self) -> None:
        """Stops the work, and removes what it made."""


class Receiver:
    def __init__(
        self,
        folder: Path,
        limits: Limits,
        paths: Sequence[str] = (),
        size: int = 0,
        flush_early: Callable[[Path], None] = flush,
    ) -> None:
        """`paths` and `size` describe the files that are in the folder already."""
        folder.mkdir(exist_ok=True)
        self.folder, self.paths, self.size = folder, list(paths), size
        self.early_import: EarlyImport | None = None
        self.on_first_file: Callable[[str, Path], EarlyImport | None] = lambda path, location: None
        self._limits = limits
        self._file: BinaryIO | None = None
        self._location, self._flusher = folder, BackgroundFlush(flush_early)
        self._copies: defaultdict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))

    def start_file(self, name: str) -> str:
        """The file's path in the folder. A taken name goes under `copy N/`: curl names all ranks' traces alike."""
        self._release_early_import()
        self._close_file()
        check_file_count(len(self.paths) + 1, self._limits)
        path = relative_path(name)
        while True:
            location = numbered_copy(path, next(self._copies[path]))
            with suppress(FileExistsError, NotADirectoryError):
                (self.folder / location).parent.mkdir(parents=True, exist_ok=True)
                self._file = (self.folder / location).open("xb")
                self.paths.append(path)
                self._location = self.folder / location
                if len(self.paths) == 1 and "/" not in path:  # A folder seldom holds only one file.
                    self.early_import = self.on_first_file(path, self.folder / location)
                return location

    def write(self, data: bytes | bytearray) -> None:
        assert self._file is not None
        self.size += len(data)
        check_upload_size(self.size, self._limits)
        self._file.write(data)
        self._flusher.wrote(self._location, len(data))

    def finish(self) -> None:
        self._close_file()
        self._flusher.wait()
        if not self.paths:
            raise BadInput("The form has no file. Send each one as a part named 'file': curl -F file=@PATH.")
        if not self.size:
            raise BadInput(EMPTY)

    def close(self) -> None:
        self._release_early_import()
        self._flusher.close()
        self._close_file()

    def _release_early_import(self) -> None:
        early_import, self.early_import = self.early_import, None
        if early_import:
            early_import.release()

    def _close_file(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()


def check_file_count(count: int, limits: Limits) -> None:
    if count > limits.files:
        raise LimitExceeded(f"The upload has more than {limits.files:,} files (NPUSCOPE_MAX_FILES).")


def check_upload_size(size: int, limits: Limits) -> None:
    if size > limits.upload_bytes:
        raise LimitExceeded(
            f"The upload is larger than {limits.upload_bytes:,} bytes. "
            "Send fewer ranks, or raise NPUSCOPE_MAX_UPLOAD_BYTES."
        )


def default_name(paths: list[str]) -> str:
    """The name of the file or folder that was sent."""
    first, *others = dict.fromkeys(path.partition("/")[0] for path in paths)
    return f"{first} and {len(others)} more" if others else first
