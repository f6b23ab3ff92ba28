"""Writes the files of an upload to a folder as their bytes arrive."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from npuscope.errors import BadInput, LimitExceeded
from npuscope.limits import Limits
from npuscope.storage.upload_files import numbered_copy, relative_path


class Receiver:
    def __init__(self, folder: Path, limits: Limits) -> None:
        folder.mkdir()
        self.folder = folder
        self.paths: list[str] = []
        self.size = 0
        self._limits = limits
        self._file: BinaryIO | None = None
        self._copies: defaultdict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))

    def start_file(self, name: str) -> None:
        """A name that is taken goes into a numbered folder: curl sends every rank's trace as trace_view.json."""
        self.close()
        if len(self.paths) >= self._limits.files:
            raise LimitExceeded(f"The upload has more than {self._limits.files:,} files (NPUSCOPE_MAX_FILES).")
        path = relative_path(name)
        for copy in self._copies[path]:
            location = self.folder / numbered_copy(path, copy)
            try:
                location.parent.mkdir(parents=True, exist_ok=True)
                self._file = location.open("xb")
            except (FileExistsError, NotADirectoryError):
                continue
            self.paths.append(path)
            return

    def write(self, data: bytes | bytearray) -> None:
        assert self._file is not None
        self.size += len(data)
        check_upload_size(self.size, self._limits)
        self._file.write(data)

    def finish(self) -> None:
        self.close()
        if not self.paths:
            raise BadInput("The form has no file. Send each one as a part named 'file': curl -F file=@PATH.")
        if not self.size:
            raise BadInput("The upload is empty: it has 0 bytes. Check that the file was written completely.")

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()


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
