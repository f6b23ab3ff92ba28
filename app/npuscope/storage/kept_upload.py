"""Gives an upload back."""

import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from npuscope.errors import NotFound
from npuscope.limits import MIB
from npuscope.storage.library import Library
from npuscope.storage.upload_files import list_files


def kept_upload(library: Library, profile_id: str) -> tuple[str, int, Iterator[bytes]]:
    """A file name, a length and the bytes. A lone file arrives whole even if its profile is deleted meanwhile."""
    try:
        upload = _listed(library, profile_id)
    except FileNotFoundError:
        raise NotFound(f"The files of profile {profile_id} are gone from the server's storage.") from None
    library.get(profile_id)  # a profile is hidden before its files go, so the list was complete
    return upload


def _listed(library: Library, profile_id: str) -> tuple[str, int, Iterator[bytes]]:
    entry = library.get(profile_id)
    files = list_files(library.store.upload(entry.id))
    if not files:
        raise FileNotFoundError
    if len(files) == 1 and files[0].path == files[0].name:
        return files[0].name, files[0].size, _read(files[0].location.open("rb"))
    # tarfile writes only to a file, and an upload may be larger than the free disk.
    pieces: list[bytes | Path] = []
    for file in files:
        member = tarfile.TarInfo(file.path)
        member.size, member.mtime = file.size, int(entry.created_at)
        pieces += [member.tobuf(), file.location, bytes(-file.size % tarfile.BLOCKSIZE)]
    pieces.append(bytes(2 * tarfile.BLOCKSIZE))
    size = sum(len(piece) for piece in pieces if isinstance(piece, bytes)) + sum(file.size for file in files)
    return f"{entry.name}.tar", size, _blocks(pieces)


def _blocks(pieces: list[bytes | Path]) -> Iterator[bytes]:
    for piece in pieces:
        if isinstance(piece, bytes):
            yield piece
        else:
            yield from _read(piece.open("rb"))


def _read(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while block := file.read(MIB):
            yield block
