"""What each server and each worker of a cluster connects to."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from npuscope.errors import Unavailable
from npuscope.jobs.cluster.queue import SharedQueue
from npuscope.jobs.workers import compile_loops
from npuscope.settings import Settings
from npuscope.storage.bucket import Bucket
from npuscope.storage.cache import Cache
from npuscope.storage.data_folder import NodeFolder
from npuscope.storage.library import Library
from npuscope.storage.object_store import ObjectStore, profile_of, tables_key, upload_key
from npuscope.storage.shared_catalogue import SharedCatalogue


class Node(Library):
    catalogue: SharedCatalogue
    store: ObjectStore
    queue: SharedQueue


@contextmanager
def join_cluster(settings: Settings) -> Iterator[Node]:
    assert settings.database_url is not None
    assert settings.store_url is not None
    with ExitStack() as stack:
        catalogue = stack.enter_context(closing(SharedCatalogue(settings.database_url.get_secret_value())))
        catalogue.migrate()
        bucket = Bucket.at(settings.store_url.get_secret_value())
        folder = stack.enter_context(closing(NodeFolder(settings.data_dir, catalogue.token)))
        cache = Cache(stack.enter_context(folder.scratch()), settings.cache_bytes)
        yield Node(catalogue, ObjectStore(bucket, cache), SharedQueue(catalogue), folder, settings.max)


@contextmanager
def serving_library(settings: Settings) -> Iterator[Library]:
    with join_cluster(settings) as node:
        compile_loops()
        node.catalogue.queue_outdated()
        node.queue.resubmit_forgotten()
        stopping = threading.Event()

        def keep_cache_current() -> None:
            while not stopping.wait(settings.stall_seconds):
                with suppress(Unavailable):
                    _drop_outdated_copies(node)

        threading.Thread(target=keep_cache_current, daemon=True).start()
        try:
            yield node
        finally:
            stopping.set()


def _drop_outdated_copies(node: Node) -> None:
    """Outdated copies are never served, but a deleted profile should also leave every disk."""
    for key in node.store.cache.held():
        entry = node.catalogue.get(profile_of(key))
        if entry is None or key not in (upload_key(entry.id), tables_key(entry.id, entry.served_build)):
            node.store.cache.drop(key)
    node.close_removed()
