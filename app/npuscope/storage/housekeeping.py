"""Picks up after a restart, and applies retention."""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from npuscope.errors import NotFound
from npuscope.schema.manifest import FORMAT_VERSION
from npuscope.storage.catalogue import HIDDEN, PENDING, Entry
from npuscope.storage.library import PROFILE_ID, Library
from npuscope.storage.receiving import default_name
from npuscope.storage.upload_files import list_files

log = logging.getLogger(__name__)


def recover(library: Library) -> None:
    """For a server that has its data folder to itself."""
    for entry in library.catalogue.entries(HIDDEN):
        library.discard(entry.id)
    _adopt_unlisted_uploads(library)
    for entry in library.catalogue.entries(*PENDING):
        library.queue.submit(entry.id)
    rebuild_old_tables(library)


def rebuild_old_tables(library: Library) -> None:
    for entry in library.catalogue.entries("ready", sort="-created_at"):
        if (entry.format_version or 0) < FORMAT_VERSION:
            with suppress(NotFound):
                library.rebuild(entry.id)


def unlisted_entry(profile_id: str, sizes: Mapping[str, int], created_at: float) -> Entry:
    """For an upload that the catalogue lacks, from its files' paths and sizes."""
    return Entry(profile_id, default_name(list(sizes)), "queued", created_at, sum(sizes.values()))


def unlisted_uploads(uploads: Path, listed: set[str]) -> list[Entry]:
    return [
        unlisted_entry(folder.name, {file.path: file.size for file in files}, folder.stat().st_mtime)
        for folder in uploads.iterdir()
        if folder.name not in listed and PROFILE_ID.fullmatch(folder.name) and (files := list_files(folder))
    ]


def _adopt_unlisted_uploads(library: Library) -> None:
    """An upload is never swept for want of a catalogue entry: it may be the only copy, and the catalogue lost."""
    listed = {entry.id for entry in library.catalogue.entries()}
    for entry in unlisted_uploads(library.folder.uploads, listed):
        library.catalogue.add(entry)
        listed.add(entry.id)
    for folder in library.folder.tables.iterdir():
        if folder.name not in listed and PROFILE_ID.fullmatch(folder.name):
            library.store.delete(folder.name)


def apply_retention(library: Library, days: float | None, most_bytes: int | None) -> None:
    """Deletes the oldest finished profiles. The newest stays however large it is."""
    used = 0
    for position, entry in enumerate(library.catalogue.entries("ready", "failed", sort="-created_at")):
        used += entry.upload_bytes + entry.table_bytes
        too_old = days is not None and entry.created_at < time.time() - days * 86_400
        if too_old or (most_bytes is not None and used > most_bytes and position > 0):
            log.info("deleting a profile past retention", extra={"profile": entry.id})
            with suppress(NotFound):
                library.delete(entry.id)
