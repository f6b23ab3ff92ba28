"""Where uploads and their tables are kept: the interface, and its form for one machine."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Protocol
from weakref import WeakValueDictionary

from npuscope.storage.data_folder import TABLES, UPLOADS
from npuscope.storage.flushing import flush, flush_all
from npuscope.storage.upload_files import list_files


class Store(Protocol):
    def keep_upload(self, profile_id: str, received: Path) -> None:
        """Takes over a folder. Once this returns, the upload survives any crash."""

    def upload(self, profile_id: str) -> Path:
        """A local folder with the upload's files."""

    def upload_times(self) -> dict[str, float]:
        """When each upload was stored, by profile id."""

    def upload_sizes(self, profile_id: str) -> dict[str, int]:
        """The size of each uploaded file, by path. It is empty if the upload is missing."""

    def keep_tables(self, profile_id: str, built: Path, build: str | None) -> None:
        """Takes over a folder that lies in a scratch folder."""

    def reading_tables(self, profile_id: str, build: str | None) -> AbstractContextManager[Path]:
        """A local folder with the tables, which is there at least until the block ends."""

    def delete(self, profile_id: str) -> None: ...

    def flush_early(self, arriving: Path) -> None:
        """Shortens `keep_upload`, if that keeps this very file."""
        return

    def forget(self, profile_id: str) -> None:
        """Drops this machine's cached copies, if it has any."""
        return

    def check(self) -> None:
        """Raises Unavailable if the store is remote and cannot be reached."""
        return


class FolderStore(Store):
    def __init__(self, root: Path) -> None:
        self._uploads, self._tables = root / UPLOADS, root / TABLES
        self._locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._lock = threading.Lock()

    def keep_upload(self, profile_id: str, received: Path) -> None:
        flush_all([received, *received.rglob("*")])
        received.rename(self.upload(profile_id))
        flush(self._uploads)

    def flush_early(self, arriving: Path) -> None:
        flush(arriving)

    def upload(self, profile_id: str) -> Path:
        return self._uploads / profile_id

    def upload_times(self) -> dict[str, float]:
        return {folder.name: folder.stat().st_mtime for folder in self._uploads.glob("*")}

    def upload_sizes(self, profile_id: str) -> dict[str, int]:
        return {file.path: file.size for file in list_files(self.upload(profile_id))}

    def keep_tables(self, profile_id: str, built: Path, build: str | None) -> None:
        with self.reading_tables(profile_id, build) as tables:
            with suppress(FileNotFoundError):
                tables.rename(built.with_name("replaced"))
            built.rename(tables)

    def tables(self, profile_id: str) -> Path:
        return self._tables / profile_id

    @contextmanager
    def reading_tables(self, profile_id: str, build: str | None) -> Iterator[Path]:
        """Holds the profile's lock, so that a rebuild cannot replace the tables while they are being opened."""
        with self._lock:
            lock = self._locks.setdefault(profile_id, threading.Lock())
        with lock:
            yield self.tables(profile_id)

    def delete(self, profile_id: str) -> None:
        shutil.rmtree(self.tables(profile_id), ignore_errors=True)
        shutil.rmtree(self.upload(profile_id), ignore_errors=True)
