"""Builds a library from the settings."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from importlib.util import find_spec

from npuscope.errors import CannotStart
from npuscope.jobs.outcomes import Outcomes
from npuscope.jobs.queue import LocalQueue
from npuscope.settings import Settings
from npuscope.storage.catalogue import Catalogue
from npuscope.storage.data_folder import DataFolder
from npuscope.storage.housekeeping import recover
from npuscope.storage.library import Library
from npuscope.storage.store import FolderStore

CLUSTER_EXTRA = ("obstore", "procrastinate", "psycopg")


def open_library(settings: Settings) -> AbstractContextManager[Library]:
    if settings.database_url is None and settings.store_url is None:
        return _on_one_machine(settings)
    require_cluster(settings)
    from npuscope.jobs.cluster.node import serving_library

    return serving_library(settings)


def require_cluster(settings: Settings) -> None:
    """To be called before anything that needs the `cluster` extra is imported."""
    urls = {"NPUSCOPE_DATABASE_URL": settings.database_url, "NPUSCOPE_STORE_URL": settings.store_url}
    if unset := [name for name, url in urls.items() if url is None]:
        raise CannotStart(
            f"Set {' and '.join(unset)}. A cluster needs both a database (postgresql://USER:PASSWORD@HOST/NAME) "
            "and a store (s3://BUCKET or file:///FOLDER); one machine needs neither."
        )
    if missing := [name for name in CLUSTER_EXTRA if find_spec(name) is None]:
        raise CannotStart(
            f"A cluster needs {', '.join(missing)}. Install npuscope with its cluster extra: pip install '.[cluster]'."
        )


@contextmanager
def _on_one_machine(settings: Settings) -> Iterator[Library]:
    with ExitStack() as stack:
        folder = stack.enter_context(closing(DataFolder(settings.data_dir)))
        catalogue, store = Catalogue.in_file(folder.catalogue), FolderStore(folder)
        stack.callback(catalogue.engine.dispose)
        queue = LocalQueue(Outcomes(catalogue, store), store, folder, settings.max, settings.workers)
        library = Library(catalogue, store, stack.enter_context(closing(queue)), folder, settings.max)
        recover(library)
        yield library
