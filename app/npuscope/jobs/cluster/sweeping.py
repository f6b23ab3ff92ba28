"""Removes what killed processes and outages leave in a cluster. Any number of sweeps may run at once."""

import time

from npuscope.jobs.cluster.node import Node
from npuscope.storage.catalogue import ALL_STATUSES, HIDDEN, PENDING, Entry
from npuscope.storage.data_folder import TABLES
from npuscope.storage.housekeeping import adopt_unlisted_uploads
from npuscope.storage.library import PROFILE_ID
from npuscope.storage.object_store import WORK, profile_of, tables_key, work_key

LONGEST_STORING_SECONDS = 86_400


def sweep(node: Node) -> None:
    abandoned = time.time() - LONGEST_STORING_SECONDS
    for entry in node.catalogue.entries(HIDDEN):
        if entry.created_at < abandoned:
            node.discard(entry.id)
    adopt_unlisted_uploads(node.catalogue, node.store)
    node.queue.resubmit_forgotten()
    sweep_builds(node)
    node.catalogue.drop_ended_sources()
    node.store.bucket.drop_unfinished(abandoned)


def sweep_builds(node: Node, profile_id: str = "") -> None:
    """Deletes the objects of old builds. A build is recorded before it writes, so the store is listed first."""
    keys = [key for kind in (TABLES, WORK) for key in node.store.bucket.keys(f"{kind}/{profile_id}")]
    found = [node.catalogue.get(profile_id)] if profile_id else node.catalogue.entries(*ALL_STATUSES)
    entries = {entry.id: entry for entry in found if entry}
    ours = [key for key in keys if PROFILE_ID.fullmatch(profile_of(key))]
    node.store.bucket.delete(*(key for key in ours if not _is_current(key, entries.get(profile_of(key)))))


def _is_current(key: str, entry: Entry | None) -> bool:
    if entry is None:
        return False
    building = (tables_key(entry.id, entry.build), work_key(entry.id, entry.build or "", ""))
    return key == tables_key(entry.id, entry.served_build) or (entry.status in PENDING and key.startswith(building))
