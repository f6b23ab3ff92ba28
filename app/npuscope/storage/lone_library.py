"""A library of one profile whose tables lie elsewhere. It keeps nothing."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from npuscope.limits import Limits
from npuscope.schema.manifest import FORMAT_VERSION
from npuscope.schema.upload import UploadedFile
from npuscope.storage.catalogue import Catalogue, Entry
from npuscope.storage.data_folder import DataFolder
from npuscope.storage.library import Library
from npuscope.storage.profile import Profile
from npuscope.storage.store import FolderStore


class _NoQueue:
    """Nothing is ever decoded here."""

    def submit(self, profile_id: str) -> None:
        return

    promote = cancel = submit

    def end_of_job(self, profile_id: str) -> None:
        return

    def start_early(self, file: UploadedFile) -> None:
        return


@contextmanager
def lone_library(profile: Profile, profile_id: str, name: str, file_bytes: int, limits: Limits) -> Iterator[Library]:
    with (
        tempfile.TemporaryDirectory(prefix="npuscope-") as root,
        closing(DataFolder(Path(root))) as folder,
        closing(Catalogue.in_file(folder.catalogue)) as catalogue,
    ):
        store = FolderStore(folder.root)
        store.tables(profile_id).symlink_to(profile.folder)
        summary, known = profile.manifest.summary, (profile_id, name, "ready", time.time(), file_bytes)
        catalogue.add(
            Entry(*known, progress=1.0, format_version=FORMAT_VERSION, summary=summary, served_build="cached")
        )
        yield Library(catalogue, store, _NoQueue(), folder, limits)
