"""Removes what killed processes and outages leave in a cluster. Any number of sweeps may run at once."""

import logging
import time
from contextlib import suppress

from sqlalchemy.exc import IntegrityError

from npuscope.jobs.cluster.node import Node
from npuscope.storage.bucket import Lost
from npuscope.storage.catalogue import HIDDEN, PENDING, Entry
from npuscope.storage.housekeeping import unlisted_entry
from npuscope.storage.library import PROFILE_ID
from npuscope.storage.object_store import TABLES, UPLOADS, WORK, profile_of, tables_key, upload_key, work_key

log = logging.getLogger(__name__)

LONGEST_STORING_SECONDS = 86_400


def sweep(node: Node) -> None:
    abandoned = time.time() - LONGEST_STORING_SECONDS
    for entry in node.catalogue.entries(HIDDEN):
        if entry.created_at < abandoned:
            node.store.delete(entry.id)
            node.catalogue.remove(entry.id)
    _adopt_unlisted_uploads(node)
    sweep_builds(node)
    node.catalogue.drop_ended_sources()
    node.store.bucket.drop_unfinished(abandoned)


def sweep_builds(node: Node, profile_id: str = "") -> None:
    """Deletes tables and work that no entry names. The store is listed first: a build is named before it writes."""
    keys = [key for kind in (TABLES, WORK) for key in node.store.bucket.keys(f"{kind}/{profile_id}")]
    found = [node.catalogue.get(profile_id)] if profile_id else _all_entries(node)
    entries = {entry.id: entry for entry in found if entry}
    ours = [key for key in keys if PROFILE_ID.fullmatch(profile_of(key))]
    node.store.bucket.delete(*(key for key in ours if not _is_current(key, entries.get(profile_of(key)))))


def _is_current(key: str, entry: Entry | None) -> bool:
    if entry is None or entry.build is None:
        return False
    at_work = entry.status in PENDING and key.startswith(work_key(entry.id, entry.build, ""))
    return at_work or key == tables_key(entry.id, entry.build)


def _adopt_unlisted_uploads(node: Node) -> None:
    """An upload may be the only copy, and the database lost. One that is being deleted goes before its entry does."""
    written = node.store.bucket.keys(UPLOADS)
    listed = {entry.id for entry in _all_entries(node)}
    for key, created_at in written.items():
        profile_id = profile_of(key)
        if profile_id not in listed and PROFILE_ID.fullmatch(profile_id) and key == upload_key(profile_id):
            with suppress(Lost, IntegrityError):
                node.catalogue.add(unlisted_entry(profile_id, node.store.bucket.file_sizes(key), created_at))
                node.queue.submit(profile_id)
                log.warning("listed an upload that the catalogue lacked", extra={"profile": profile_id})


def _all_entries(node: Node) -> list[Entry]:
    return node.catalogue.entries(HIDDEN, *PENDING, "ready", "failed")
