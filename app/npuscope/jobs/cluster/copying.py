"""Copies the profiles of a single machine's data folder into a cluster."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Literal

from npuscope.errors import CannotStart
from npuscope.jobs.cluster.node import Node
from npuscope.jobs.outcomes import new_build
from npuscope.storage.catalogue import BACKGROUND, HIDDEN, PENDING, QUEUED_AGAIN, Catalogue, Entry
from npuscope.storage.data_folder import CATALOGUE, MARKER, locked, stored_format
from npuscope.storage.housekeeping import adopt_unlisted_uploads
from npuscope.storage.store import FolderStore
from npuscope.storage.table_files import StaleTables, read_tables

Verdict = Literal["copied", "copied, to be decoded", "already there", "not copied: its files are gone"]


def copy_profiles(source: Path, node: Node) -> Iterator[tuple[Entry, Verdict]]:
    """Only reads the source. Running it again completes an interrupted copy."""
    if not (source / MARKER).is_file():
        raise CannotStart(f"{source} is not a data folder of npuscope. Name the folder that --data-dir named.")
    stored_format(source)
    store = FolderStore(source)
    with locked(source, f"A server is using {source}. Stop it, then copy."), node.folder.scratch() as scratch:
        for file in source.glob(f"{CATALOGUE}*"):  # opening the catalogue migrates it, so a copy is opened
            shutil.copyfile(file, scratch / file.name)
        with closing(Catalogue.in_file(scratch / CATALOGUE)) as catalogue:
            adopt_unlisted_uploads(catalogue, store)
            for entry in catalogue.entries():
                yield entry, _copy(store, entry, node)


def _copy(source: FolderStore, entry: Entry, node: Node) -> Verdict:
    tables = source.tables(entry.id)
    if node.catalogue.get(entry.id):
        return "already there"
    if not source.upload_sizes(entry.id):
        return "not copied: its files are gone"
    entry = replace(entry, served_build=new_build() if entry.has_tables and _are_sound(tables) else None)
    if entry.status in PENDING or (entry.status == "ready" and not entry.has_tables):
        entry = replace(entry, **QUEUED_AGAIN, priority=BACKGROUND)
    node.catalogue.remove(entry.id)
    node.catalogue.add(replace(entry, status=HIDDEN, created_at=time.time()))
    node.store.keep_upload(entry.id, source.upload(entry.id))
    if entry.has_tables:
        node.store.keep_tables(entry.id, tables, entry.served_build)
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
