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
from typing import NamedTuple, Protocol

from npuscope import errors
from npuscope.columns.arrays import release_memory
from npuscope.errors import DiskFull, NotFound, NotReady, Unavailable
from npuscope.limits import MIB, Limits
from npuscope.schema.upload import UploadedFile
from npuscope.storage.catalogue import (
    BACKGROUND,
    HIDDEN,
    OPENED,
    PENDING,
    PROFILES,
    QUEUED_AGAIN,
    REQUESTED,
    Catalogue,
    Entry,
)
from npuscope.storage.data_folder import DataFolder, naming_a_full_disk
from npuscope.storage.profile import Profile
from npuscope.storage.receiving import EarlyImport, Receiver, default_name
from npuscope.storage.results import results_budget
from npuscope.storage.store import Store
from npuscope.storage.table_files import StaleTables, files_stamp

log = logging.getLogger(__name__)

DEMO_ID = "demo"
PROFILE_ID = re.compile(rf"[0-9a-f]{{12}}|{DEMO_ID}")
KEPT_OPEN = 64
LEAST_FREE_BYTES = 16 * MIB
REBUILD_WAIT_SECONDS = 10


class Queue(Protocol):
    def submit(self, profile_id: str) -> None: ...

    def promote(self, profile_id: str) -> None:
        """Called when a pending profile's priority has risen to OPENED."""

    def cancel(self, profile_id: str) -> None: ...

    def end_of_job(self, profile_id: str) -> threading.Event | None:
        """If this process is decoding the profile, an event that is set when it stops."""

    def start_early(self, file: UploadedFile) -> EarlyImport | None:
        """Called when an upload's first file begins to arrive. Its size is an estimate."""


class _Opened(NamedTuple):
    profile: Profile
    folder: Path
    build: str | None


class Library:
    def __init__(self, catalogue: Catalogue, store: Store, queue: Queue, folder: DataFolder, limits: Limits) -> None:
        self.catalogue, self.store, self.queue, self.folder, self.limits = catalogue, store, queue, folder, limits
        self._open: OrderedDict[str, _Opened] = OrderedDict()
        self._verified: dict[str, int] = {}
        """The stamp of each profile's files when they passed their checksums, so that reopening them is cheap."""
        self._lock = threading.Lock()

    def check_room(self) -> None:
        if self.catalogue.count_requested() >= self.limits.queue_length:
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
    def receiving(self, expected_bytes: int = 0) -> Iterator[Receiver]:
        """Whatever has not been added when the block ends is removed."""
        with (
            naming_a_full_disk(),
            self.folder.scratch() as scratch,
            closing(Receiver(scratch / "upload", self.limits, flush_early=self.store.flush_early)) as receiver,
        ):
            receiver.on_first_file = lambda path, place: self.queue.start_early(
                UploadedFile(path, place, expected_bytes)
            )
            yield receiver

    def add(self, receiver: Receiver, name: str | None, profile_id: str | None = None) -> Entry:
        """Once this returns the upload is safe, and will be decoded whatever happens to this process."""
        receiver.finish()
        entry = Entry(
            profile_id or secrets.token_hex(6), name or default_name(receiver.paths), HIDDEN, time.time(), receiver.size
        )
        if receiver.early_import:
            receiver.early_import.arrived(entry.id)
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
        receiver.early_import = None  # The profile's job releases it.
        self.queue.submit(entry.id)
        release_memory()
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
        with suppress(Unavailable, DiskFull):  # what is left of a hidden profile is swept later
            self.queue.cancel(profile_id)
            self.discard(profile_id)

    def discard(self, profile_id: str) -> None:
        """Removes what is left of a hidden profile."""
        self._forget(profile_id)
        self.store.delete(profile_id)
        self.catalogue.remove(profile_id)

    def rebuild(self, profile_id: str, priority: int = REQUESTED) -> Entry:
        """Decodes the kept upload again. Until that succeeds, the present tables are served."""
        if self.catalogue.update(self.get(profile_id).id, when=["ready", "failed"], priority=priority, **QUEUED_AGAIN):
            self.queue.submit(profile_id)
        return self.get_first_in_line(profile_id)

    def get_first_in_line(self, profile_id: str) -> Entry:
        """Like `get`. If the profile waits for a background rebuild, it goes ahead of the others that do."""
        entry = self.get(profile_id)
        if entry.status in PENDING and entry.priority == BACKGROUND:
            with suppress(DiskFull):
                if self.catalogue.update(profile_id, PROFILES.c.priority == BACKGROUND, priority=OPENED):
                    self.queue.promote(profile_id)
        return entry

    def open(self, profile_id: str) -> Profile:
        """If the profile was ready once and its tables are old or damaged, this waits a while for new ones."""
        deadline = time.monotonic() + REBUILD_WAIT_SECONDS
        while time.monotonic() < deadline:
            entry = self.get_first_in_line(profile_id)
            if entry.has_tables:
                with suppress(StaleTables):
                    return self._open_tables(entry)
                # A rebuild may have replaced these tables meanwhile. Then the next round opens the new ones.
                if self.catalogue.update(profile_id, PROFILES.c.served_build == entry.served_build, served_build=None):
                    log.warning("rebuilding damaged tables", extra={"profile": profile_id})
                    self._forget(profile_id)
            elif entry.status == "ready":
                self.rebuild(profile_id, OPENED)
            elif entry.status == "failed":
                raise NotReady(f"Profile {profile_id} could not be decoded. {entry.error}")
            elif not entry.was_ever_ready:
                raise NotReady(f"Profile {profile_id} is still {entry.status}. Poll it until its status is 'ready'.")
            else:
                time.sleep(0.05)
        raise NotReady(f"The tables of profile {profile_id} are being rebuilt. Poll it until its status is 'ready'.")

    def _open_tables(self, entry: Entry) -> Profile:
        with self.store.reading_tables(entry.id, entry.served_build) as folder:
            opened = self._open.get(entry.id)
            if not opened or (opened.folder, opened.build) != (folder, entry.served_build):
                stamp = files_stamp(folder)
                profile = Profile(folder, verify=self._verified.get(entry.id) != stamp)
                self._verified[entry.id], opened = stamp, _Opened(profile, folder, entry.served_build)
                self.close_removed()
            with self._lock:
                self._open[entry.id] = opened
                self._open.move_to_end(entry.id)
                held = sum(one.profile.held_bytes for one in self._open.values())
                while len(self._open) > KEPT_OPEN or (held > results_budget() and len(self._open) > 1):
                    held -= self._open.popitem(last=False)[1].profile.held_bytes
        return opened.profile

    def close_removed(self) -> None:
        """Deleted tables take disk space for as long as they are mapped."""
        with self._lock:
            for profile_id in [key for key, opened in self._open.items() if not opened.folder.exists()]:
                del self._open[profile_id]

    def _forget(self, profile_id: str) -> None:
        with self._lock:
            self._open.pop(profile_id, None)
            self._verified.pop(profile_id, None)
        self.store.forget(profile_id)


def failure(entry: Entry) -> errors.NpuscopeError:
    """The error that a failed profile's worker raised."""
    kind: type[errors.NpuscopeError] = getattr(errors, entry.error_kind or "", errors.BadInput)
    return kind(f"{entry.error} The upload is kept as the failed profile {entry.id}.")
