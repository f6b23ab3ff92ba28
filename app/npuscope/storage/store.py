"""Where uploads and their tables are kept."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Protocol

from npuscope.storage.data_folder import DataFolder, flush

FLUSHING_THREADS = 16  # flushes that wait together share one journal commit


class Store(Protocol):
    def keep_upload(self, profile_id: str, received: Path) -> None:
        """Takes over a folder. Once this returns, the upload survives any crash."""

    def upload(self, profile_id: str) -> Path:
        """A local folder with the upload's files."""

    def keep_tables(self, profile_id: str, built: Path, build: str | None) -> None:
        """Takes over a folder."""

    def reading_tables(self, profile_id: str, build: str | None) -> AbstractContextManager[Path]:
        """A local folder with the tables, which is there at least until the block ends."""

    def delete(self, profile_id: str) -> None: ...

    def forget(self, profile_id: str) -> None:
        """Drops whatever this machine holds only as a copy."""

    def check(self) -> None:
        """Raises Unavailable if the store cannot be reached."""


class FolderStore:
    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder

    def keep_upload(self, profile_id: str, received: Path) -> None:
        with ThreadPoolExecutor(FLUSHING_THREADS) as threads:
            list(threads.map(flush, [received, *received.rglob("*")]))
        received.rename(self.upload(profile_id))
        flush(self._folder.uploads)

    def upload(self, profile_id: str) -> Path:
        return self._folder.uploads / profile_id

    def keep_tables(self, profile_id: str, built: Path, build: str | None = None) -> None:
        shutil.rmtree(self.tables(profile_id), ignore_errors=True)
        built.rename(self.tables(profile_id))

    def tables(self, profile_id: str) -> Path:
        return self._folder.tables / profile_id

    def reading_tables(self, profile_id: str, build: str | None) -> AbstractContextManager[Path]:
        return nullcontext(self.tables(profile_id))

    def delete(self, profile_id: str) -> None:
        shutil.rmtree(self.tables(profile_id), ignore_errors=True)
        shutil.rmtree(self.upload(profile_id), ignore_errors=True)

    def forget(self, profile_id: str) -> None:
        """Nothing here is a copy."""

    def check(self) -> None:
        """The folder is held open for as long as the server runs."""
