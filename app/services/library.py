"""All the profiles of a server: adding, finding, opening and deleting them."""

import logging
import re
import secrets
import shutil
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import closing, contextmanager

from app.model import errors
from app.model.errors import NotFound, NotReady, Unavailable
from app.model.limits import MIB, Limits
from app.services.ingest.isolation import naming_a_full_disk
from app.services.ingest.queue import Queue
from app.services.ingest.receiving import Receiver, default_name
from app.services.profile import Profile
from app.storage.catalogue import HIDDEN, PENDING, Catalogue, Entry
from app.storage.data_folder import DataFolder
from app.storage.store import Store
from app.storage.table_files import StaleTables

log = logging.getLogger(__name__)

PROFILE_ID = re.compile(r"[0-9a-f]{12}")
KEPT_OPEN = 16
LEAST_FREE_BYTES = 16 * MIB
REBUILD_WAIT_SECONDS = 10


class Library:
    def __init__(self, catalogue: Catalogue, store: Store, queue: Queue, folder: DataFolder, limits: Limits) -> None:
        self.catalogue, self.store, self.queue, self.folder, self.limits = catalogue, store, queue, folder, limits
        self._open: OrderedDict[str, Profile] = OrderedDict()
        self._lock = threading.Lock()

    def check_room(self) -> None:
        if self.catalogue.count(*PENDING) >= self.limits.queue_length:
            raise Unavailable(
                f"{self.limits.queue_length:,} uploads are waiting already. "
                "Try later, or raise NPUSCOPE_MAX_QUEUE_LENGTH."
            )

    def check_ready(self) -> None:
        self.check_room()
        if shutil.disk_usage(self.folder.root).free < LEAST_FREE_BYTES:
            raise Unavailable("The server's disk is full. Delete some profiles or free space.")

    @contextmanager
    def receiving(self) -> Iterator[Receiver]:
        """Whatever has not been added when the block ends is removed."""
        with (
            naming_a_full_disk(),
            self.folder.scratch() as scratch,
            closing(Receiver(scratch / "upload", self.limits)) as receiver,
        ):
            yield receiver

    def add(self, receiver: Receiver, name: str | None) -> Entry:
        """Once this returns the upload is safe, and will be decoded whatever happens to this process."""
        receiver.finish()
        profile_id = secrets.token_hex(6)
        self.catalogue.add(Entry(profile_id, name or default_name(receiver.paths), HIDDEN, time.time(), receiver.size))
        try:
            self.store.keep_upload(profile_id, receiver.folder)
            self.catalogue.update(profile_id, when=[HIDDEN], status="queued")
        except BaseException:
            self.discard(profile_id)
            raise
        entry = self.get(profile_id)
        self.queue.submit(profile_id)
        return entry

    def get(self, profile_id: str) -> Entry:
        if entry := PROFILE_ID.fullmatch(profile_id) and self.catalogue.get(profile_id):
            return entry
        self._forget(profile_id)
        raise NotFound(f"There is no profile {profile_id[:64]!r}. GET /api/v1/profiles lists them.")

    def rename(self, profile_id: str, name: str) -> Entry:
        self.catalogue.update(self.get(profile_id).id, name=name)
        return self.get(profile_id)

    def delete(self, profile_id: str) -> None:
        self.catalogue.update(self.get(profile_id).id, status=HIDDEN)
        self.queue.cancel(profile_id)
        self.discard(profile_id)

    def discard(self, profile_id: str) -> None:
        """Removes what is left of a hidden profile."""
        self._forget(profile_id)
        self.store.delete(profile_id)
        self.catalogue.remove(profile_id)

    def rebuild(self, profile_id: str) -> Entry:
        """Decodes the kept upload again."""
        fresh = {"status": "queued", "progress": 0.0, "crashes": 0, "error": None, "error_kind": None}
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
        with self._lock:
            profile = self._open.get(profile_id)
        profile = profile or Profile(self.store.tables(profile_id), verify=True)
        with self._lock:
            self._open[profile_id] = profile
            self._open.move_to_end(profile_id)
            if len(self._open) > KEPT_OPEN:
                self._open.popitem(last=False)
        return profile

    def _forget(self, profile_id: str) -> None:
        with self._lock:
            self._open.pop(profile_id, None)


def failure(entry: Entry) -> errors.NpuscopeError:
    """The error that a failed profile's worker raised."""
    kind: type[errors.NpuscopeError] = getattr(errors, entry.error_kind or "", errors.BadInput)
    return kind(entry.error)
