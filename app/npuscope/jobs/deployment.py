"""Builds a library from the settings."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress

from npuscope.errors import DiskFull
from npuscope.jobs.queue import LocalQueue
from npuscope.settings import Settings
from npuscope.storage.catalogue import Catalogue
from npuscope.storage.data_folder import DataFolder
from npuscope.storage.housekeeping import recover
from npuscope.storage.library import Library
from npuscope.storage.store import FolderStore


def open_library(settings: Settings) -> AbstractContextManager[Library]:
    if settings.database_url is None and settings.store_url is None:
        return _on_one_machine(settings)
    settings.require_cluster()
    from npuscope.jobs.cluster.node import serving_library

    return serving_library(settings)


@contextmanager
def _on_one_machine(settings: Settings) -> Iterator[Library]:
    with ExitStack() as stack:
        folder = stack.enter_context(closing(DataFolder(settings.data_dir)))
        catalogue, store = stack.enter_context(closing(Catalogue.in_file(folder.catalogue))), FolderStore(folder.root)
        queue = LocalQueue(catalogue, store, folder, settings.max, settings.workers)
        library = Library(catalogue, store, stack.enter_context(closing(queue)), folder, settings.max)
        with suppress(DiskFull):  # the server must start, so that users can delete profiles
            recover(library)
        queue.start()
        yield library
