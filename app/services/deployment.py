"""Builds a library from the settings."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from app.services.housekeeping import recover
from app.services.ingest.outcomes import Outcomes
from app.services.ingest.queue import LocalQueue
from app.services.library import Library
from app.settings import Settings
from app.storage.catalogue import Catalogue
from app.storage.data_folder import DataFolder
from app.storage.store import FolderStore


@contextmanager
def open_library(settings: Settings) -> Iterator[Library]:
    with ExitStack() as stack:
        folder = stack.enter_context(closing(DataFolder(settings.data_dir)))
        catalogue, store = Catalogue.in_file(folder.catalogue), FolderStore(folder)
        stack.callback(catalogue.engine.dispose)
        queue = LocalQueue(Outcomes(catalogue, store), store, folder, settings.max, settings.workers)
        library = Library(catalogue, store, stack.enter_context(closing(queue)), folder, settings.max)
        recover(library)
        yield library
