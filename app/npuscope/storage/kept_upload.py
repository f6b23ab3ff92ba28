"""Serves a stored upload for download."""

from collections.abc import Iterator
from contextlib import suppress

from npuscope.errors import NotFound
from npuscope.storage.library import Library
from npuscope.storage.tar_stream import TarStream, file_blocks
from npuscope.storage.upload_files import list_files


def kept_upload(library: Library, profile_id: str) -> tuple[str, int, Iterator[bytes]]:
    """A file name, a length and the bytes. A lone file arrives whole even if its profile is deleted meanwhile."""
    entry = library.get(profile_id)
    with suppress(FileNotFoundError):
        files = list_files(library.store.upload(entry.id))
        library.get(profile_id)  # a profile is hidden before its files are deleted, so the list is complete
        if len(files) == 1 and files[0].path == files[0].name:
            return files[0].name, files[0].size, file_blocks(files[0].location.open("rb"))
        if files:
            archive = TarStream({file.path: file.location for file in files}, entry.created_at)
            return f"{entry.name}.tar", archive.size, iter(archive)
    raise NotFound(f"The files of profile {profile_id} are gone from the server's storage.")
