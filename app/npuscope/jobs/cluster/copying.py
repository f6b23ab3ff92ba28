"""Copies the profiles of a single machine's data folder into a cluster."""

import fcntl
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from npuscope.errors import CannotStart
from npuscope.jobs.cluster.node import Node
from npuscope.storage.catalogue import HIDDEN, PENDING, Catalogue, Entry
from npuscope.storage.data_folder import CATALOGUE, MARKER, stored_format
from npuscope.storage.housekeeping import unlisted_uploads
from npuscope.storage.table_files import StaleTables, read_tables

Verdict = Literal["copied", "copied, to be decoded", "already there", "not copied: its files are gone"]


def copy_profiles(source: Path, node: Node) -> Iterator[tuple[Entry, Verdict]]:
    """Only reads the source. What an interrupted run left unfinished, the next one does again."""
    with _holding(source):
        for entry in _entries(source, node):
            yield entry, _copy(source, entry, node)


@contextmanager
def _holding(source: Path) -> Iterator[None]:
    if not (source / MARKER).is_file():
        raise CannotStart(f"{source} is not a data folder of npuscope. Name the folder that --data-dir named.")
    stored_format(source)
    descriptor = os.open(source, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CannotStart(f"A server is using {source}. Stop it, then copy.") from None
        yield
    finally:
        os.close(descriptor)


def _entries(source: Path, node: Node) -> list[Entry]:
    """From a copy of the catalogue, since opening it would migrate it."""
    with node.folder.scratch() as scratch:
        for file in source.glob(f"{CATALOGUE}*"):
            shutil.copyfile(file, scratch / file.name)
        catalogue = Catalogue.in_file(scratch / CATALOGUE)
        entries, hidden = catalogue.entries(), catalogue.entries(HIDDEN)
        catalogue.engine.dispose()
    uploads = source / "uploads"
    return entries + (unlisted_uploads(uploads, {entry.id for entry in entries + hidden}) if uploads.is_dir() else [])


def _copy(source: Path, entry: Entry, node: Node) -> Verdict:
    upload, tables = source / "uploads" / entry.id, source / "tables" / entry.id
    if node.catalogue.get(entry.id):
        return "already there"
    if not any(path.is_file() for path in upload.rglob("*")):
        return "not copied: its files are gone"
    if entry.status in PENDING or (entry.status == "ready" and not _are_sound(tables)):
        entry = Entry(entry.id, entry.name, "queued", entry.created_at, entry.upload_bytes)
    entry = replace(entry, build=secrets.token_hex(6))
    node.catalogue.remove(entry.id)
    node.catalogue.add(replace(entry, status=HIDDEN, created_at=time.time()))
    node.store.keep_upload(entry.id, upload)
    if entry.status == "ready":
        node.store.keep_tables(entry.id, tables, entry.build)
    node.catalogue.update(entry.id, when=[HIDDEN], status=entry.status, created_at=entry.created_at)
    if entry.status != "queued":
        return "copied"
    node.queue.submit(entry.id)
    return "copied, to be decoded"


def _are_sound(tables: Path) -> bool:
    try:
        read_tables(tables, verify=True)
    except StaleTables:
        return False
    return True
