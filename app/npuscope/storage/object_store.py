"""A cluster's uploads and tables: kept in a bucket and read through a local cache. Objects never change."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from npuscope.errors import NotFound, Unavailable
from npuscope.limits import MIB
from npuscope.storage.bucket import Bucket, Lost
from npuscope.storage.cache import Cache
from npuscope.storage.data_folder import TABLES, UPLOADS
from npuscope.storage.store import Store
from npuscope.storage.table_files import StaleTables

WORK = "work"
SLOWEST_DOWNLOAD = 2 * MIB  # bytes a second
UPLOAD_GONE = "The uploaded files are missing from the store, or damaged there. Upload them again."


def upload_key(profile_id: str) -> str:
    return f"{UPLOADS}/{profile_id}/files.tar"


def tables_key(profile_id: str, build: str | None) -> str:
    return f"{TABLES}/{profile_id}/{build}/tables.tar"


def work_key(profile_id: str, build: str, name: str) -> str:
    """For data that passes between the jobs of one build."""
    return f"{WORK}/{profile_id}/{build}/{name}"


def profile_of(key: str) -> str:
    return key.partition("/")[2].partition("/")[0]


class ObjectStore(Store):
    def __init__(self, bucket: Bucket, cache: Cache) -> None:
        self.bucket, self.cache = bucket, cache

    def keep_upload(self, profile_id: str, received: Path) -> None:
        self.bucket.put_folder(upload_key(profile_id), received)

    def upload(self, profile_id: str) -> Path:
        """The caller does not say when it is done, so the copy is held for as long as a slow download would take."""
        key = upload_key(profile_id)
        with ExitStack() as holding:
            try:
                size = self.bucket.size(key)
                folder = holding.enter_context(self._copy_of(key))
            except Lost:
                raise NotFound(UPLOAD_GONE) from None
            release = threading.Timer(5 + size / SLOWEST_DOWNLOAD, holding.pop_all().close)
        release.daemon = True
        release.start()
        return folder

    def upload_times(self) -> dict[str, float]:
        return {
            profile_of(key): at for key, at in self.bucket.keys(UPLOADS).items() if key == upload_key(profile_of(key))
        }

    def upload_sizes(self, profile_id: str) -> dict[str, int]:
        try:
            return self.bucket.file_sizes(upload_key(profile_id))
        except Lost:
            return {}

    def keep_tables(self, profile_id: str, built: Path, build: str | None) -> None:
        self.bucket.put_folder(tables_key(profile_id, build), built)

    @contextmanager
    def reading_tables(self, profile_id: str, build: str | None) -> Iterator[Path]:
        try:
            with self._copy_of(tables_key(profile_id, build)) as folder:
                yield folder
        except Lost:
            raise StaleTables from None

    def delete(self, profile_id: str) -> None:
        self.forget(profile_id)
        keys = [key for kind in (TABLES, WORK) for key in self.bucket.keys(f"{kind}/{profile_id}")]
        self.bucket.delete(upload_key(profile_id), *keys)

    def forget(self, profile_id: str) -> None:
        self.cache.drop(*(key for key in self.cache.held() if profile_of(key) == profile_id))

    def check(self) -> None:
        self.bucket.check()

    def _copy_of(self, key: str) -> AbstractContextManager[Path]:
        def fill(folder: Path) -> None:
            try:
                self.bucket.get_folder(key, folder)
            except OSError as error:
                remedy = "Free space on its disk, or lower NPUSCOPE_CACHE_BYTES."
                raise Unavailable(f"This server cannot write to its cache: {error.strerror}. {remedy}") from error

        return self.cache.using(key, lambda: self.bucket.size(key), fill)
