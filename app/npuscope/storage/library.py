"""All the profiles of a server: adding, finding, opening and deleting them."""

import functools
import logging
import re
import secrets
import shutil
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from npuscope import errors
from npuscope.errors import DiskFull, NotFound, NotReady, Unavailable
from npuscope.limits import MIB, Limits
from npuscope.storage.catalogue import HIDDEN, PENDING, Catalogue, Entry
from npuscope.storage.data_folder import DataFolder, naming_a_full_disk
from npuscope.storage.profile import Profile
from npuscope.storage.receiving import Receiver, default_name
from npuscope.storage.store import Store
from npuscope.storage.table_files import StaleTables

log = logging.getLogger(__name__)

DEMO_ID = "demo"
PROFILE_ID = re.compile(rf"[0-9a-f]{{12}}|{DEMO_ID}")
KEPT_OPEN = 16
LEAST_FREE_BYTES = 16 * MIB
REBUILD_WAIT_SECONDS = 10


class Queue(Protocol):
    def submit(self, profile_id: str) -> None: ...

    def cancel(self, profile_id: str) -> None: ...


class _Opened(NamedTuple):
    profile: Profile
    folder: Path


class Library:
    def __init__(self, catalogue: Catalogue, store: Store, queue: Queue, folder: DataFolder, limits: Limits) -> None:
        self.catalogue, self.store, self.queue, self.folder, self.limits = catalogue, store, queue, folder, limits
        self._open: OrderedDict[str, _Opened] = OrderedDict()
        self._lock = threading.Lock()

    def check_room(self) -> None:
        if self.catalogue.count(*PENDING) >= self.limits.queue_length:
            raise Unavailable(
                f"{self.limits.queue_length:,} uploads are waiting already. "
                "Try later, or raise NPUSCOPE_MAX_QUEUE_LENGTH."
            )

    def check_ready(self) -> None:
        self.check_room()
        self.store.check()
        if shutil.disk_usage(self.folder.root).free < LEAST_FREE_BYTES:
            raise Unavailable(str(DiskFull()))

    @contextmanager
    def receiving(self) -> Iterator[Receiver]:
        """Whatever has not been added when the block ends is removed."""
        with (
            naming_a_full_disk(),
            self.folder.scratch() as scratch,
            closing(Receiver(scratch / "upload", self.limits)) as receiver,
        ):
            yield receiver

    def add(self, receiver: Receiver, name: str | None, profile_id: str | None = None) -> Entry:
        """Once this returns the upload is safe, and will be decoded whatever happens to this process."""
        receiver.finish()
        entry = Entry(
            profile_id or secrets.token_hex(6), name or default_name(receiver.paths), HIDDEN, time.time(), receiver.size
        )
        self.catalogue.add(entry)
        try:
            self.store.keep_upload(entry.id, receiver.folder)
            if not self.catalogue.update(entry.id, when=[HIDDEN], status="queued"):
                raise Unavailable("Storing the upload took so long that it was given up. Send it again.")
        except Unavailable:
            raise  # The update may have been committed although the call failed. If not, the files are swept later.
        except BaseException:
            self.discard(entry.id)
            raise
        self.queue.submit(entry.id)
        return replace(entry, status="queued")

    def get(self, profile_id: str) -> Entry:
        if entry := PROFILE_ID.fullmatch(profile_id) and self.catalogue.get(profile_id):
            return entry
        self._forget(profile_id)
        raise NotFound(f"There is no profile {profile_id[:64]!r}. GET /api/v1/profiles lists them.")

    def rename(self, profile_id: str, name: str) -> Entry:
        self.catalogue.update(self.get(profile_id).id, name=name)
        return self.get(profile_id)

    def delete(self, profile_id: str) -> None:
        # A cluster sweeps only old hidden profiles, because new ones are still being stored. This one counts as old.
        hide = functools.partial(self.catalogue.update, self.get(profile_id).id, status=HIDDEN, created_at=0)
        try:
            hide()
        except DiskFull:
            self._forget(profile_id)
            self.store.delete(profile_id)  # this makes room for the catalogue
            hide()
        with suppress(Unavailable):
            self.queue.cancel(profile_id)
            self.discard(profile_id)

    def discard(self, profile_id: str) -> None:
        """Removes what is left of a hidden profile."""
        self._forget(profile_id)
        self.store.delete(profile_id)
        self.catalogue.remove(profile_id)

    def rebuild(self, profile_id: str) -> Entry:
        """Decodes the kept upload again."""
        fresh: dict[str, Any] = {"status": "queued", "progress": 0.0, "crashes": 0, "error": None, "error_kind": None}
        if self.catalogue.update(self.get(profile_id).id, when=["ready", "failed"], **fresh):
            self._forget(profile_id)
            self.queue.submit(profile_id)
        return self.get(profile_id)

    def open(self, profile_id: str) -> Profile:
        try:
            return self._open_ready(profile_id)
        except StaleTables:
            log.warning("rebuilding old or damaged tables", extra={"profile": profile_id})
        deadline = time.monotonic() + REBUILD_WAIT_SECONDS
        entry = self.rebuild(profile_id)
        while entry.status in PENDING and time.monotonic() < deadline:
            time.sleep(0.05)
            entry = self.get(profile_id)
        try:
            return self._open_ready(profile_id)
        except StaleTables:
            raise NotReady(f"The tables of profile {profile_id} are being rebuilt. Try again shortly.") from None

    def _open_ready(self, profile_id: str) -> Profile:
        entry = self.get(profile_id)
        if entry.status == "failed":
            raise NotReady(f"Profile {profile_id} could not be decoded. {entry.error}")
        if entry.status != "ready":
            raise NotReady(f"Profile {profile_id} is still {entry.status}. Poll it until its status is 'ready'.")
        with self.store.reading_tables(profile_id, entry.build) as folder:
            with self._lock:
                if (opened := self._open.get(profile_id)) and opened.folder == folder:
                    self._open.move_to_end(profile_id)
                    return opened.profile
            opened = _Opened(Profile(folder, verify=True), folder)
        with self._lock:
            self._open.pop(profile_id, None)
            self._open[profile_id] = opened
            if len(self._open) > KEPT_OPEN:
                self._open.popitem(last=False)
        self.close_removed()
        return opened.profile

    def close_removed(self) -> None:
        """Deleted tables take disk space for as long as they are mapped."""
        with self._lock:
            for profile_id in [key for key, opened in self._open.items() if not opened.folder.exists()]:
                del self._open[profile_id]

    def _forget(self, profile_id: str) -> None:
        with self._lock:
            self._open.pop(profile_id, None)
        self.store.forget(profile_id)


def failure(entry: Entry) -> errors.NpuscopeError:
    """The error that a failed profile's worker raised."""
    kind: type[errors.NpuscopeError] = getattr(errors, entry.error_kind or "", errors.BadInput)
    return kind(f"{entry.error} The upload is kept as the failed profile {entry.id} until you delete it.")
