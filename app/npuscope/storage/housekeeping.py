"""Recovers after a restart, and applies retention."""

import logging
import math
import time
from contextlib import suppress

from sqlalchemy.exc import IntegrityError

from npuscope.errors import DiskFull, NotFound
from npuscope.storage.catalogue import ALL_STATUSES, HIDDEN, Catalogue, Entry
from npuscope.storage.library import PROFILE_ID, Library
from npuscope.storage.receiving import default_name
from npuscope.storage.store import Store

log = logging.getLogger(__name__)


def recover(library: Library) -> None:
    """For a server that has its data folder to itself."""
    for entry in library.catalogue.entries(HIDDEN):
        with suppress(DiskFull):
            library.discard(entry.id)
    adopt_unlisted_uploads(library.catalogue, library.store)
    for folder in library.folder.tables.iterdir():
        if PROFILE_ID.fullmatch(folder.name) and not library.catalogue.get(folder.name):
            library.store.delete(folder.name)
    library.catalogue.queue_outdated()


def adopt_unlisted_uploads(catalogue: Catalogue, store: Store) -> None:
    """Lists the stored uploads that the catalogue lacks, as it does after it was lost.

    The store is read first. An upload is listed before it is stored, and is deleted before its entry is.
    """
    stored = store.upload_times()
    for profile_id in stored.keys() - {entry.id for entry in catalogue.entries(*ALL_STATUSES)}:
        if PROFILE_ID.fullmatch(profile_id) and (sizes := store.upload_sizes(profile_id)):
            with suppress(IntegrityError):  # another worker of the cluster listed it first
                catalogue.add(
                    Entry(profile_id, default_name(list(sizes)), "queued", stored[profile_id], sum(sizes.values()))
                )
                log.warning("listed an upload that the catalogue lacked", extra={"profile": profile_id})


def apply_retention(library: Library, days: float | None, most_bytes: int | None) -> None:
    """Deletes failed uploads first, then the oldest profiles. The newest good profile stays however large it is.

    One that alone exceeds the budget pushes out no other, since that could not make it fit.
    A profile that was ever ready counts as good, even if its rebuild is pending or has failed.
    """
    entries = library.catalogue.entries(sort="-created_at")
    good = [entry for entry in entries if entry.was_ever_ready]
    failed = [entry for entry in entries if entry.status == "failed" and not entry.was_ever_ready]
    used = 0
    for entry in good + failed:
        too_old = days is not None and entry.created_at < time.time() - days * 86_400
        size, room = entry.upload_bytes + entry.table_bytes, math.inf if most_bytes is None else most_bytes
        used += 0 if too_old or size > room else size
        if too_old or (max(used, size) > room and entry not in good[:1]):
            log.info("deleting a profile past retention", extra={"profile": entry.id})
            with suppress(NotFound):
                library.delete(entry.id)
