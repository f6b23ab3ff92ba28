"""Sends files as one resumable upload. They are not packed: on a fast link, that takes longer than it saves."""

import hashlib
import json
import os
import secrets
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx

from npuscope.client.connection import Connection, Patience
from npuscope.client.progress import Show
from npuscope.errors import Conflict, NpuscopeError, Unavailable
from npuscope.limits import MIB
from npuscope.runtime.printable import plain
from npuscope.storage.upload_files import list_paths

# A link that dies without a word shows only as a write that never ends.
TIMEOUT = httpx.Timeout(600, connect=10, write=60)


class FileStream:
    """The stream that PUT /uploads/{key} takes: a line that lists the files, then their bytes."""

    def __init__(self, paths: list[Path]) -> None:
        try:
            self._files = [(file, file.location.stat()) for file in list_paths(paths)]
        except OSError as error:
            raise NpuscopeError(f"Cannot read {error.filename}: {error.strerror}.") from None
        if not self._files:
            raise NpuscopeError("There are no files to send: the folder is empty.")
        listed = [{"path": plain(file.path), "size": stat.st_size} for file, stat in self._files]
        self._line = json.dumps(listed, ensure_ascii=False).encode() + b"\n"
        self.file_bytes = sum(stat.st_size for _, stat in self._files)
        self.size = len(self._line) + self.file_bytes
        times = str([stat.st_mtime_ns for _, stat in self._files]).encode()
        self.route = f"/uploads/{hashlib.sha256(self._line + times).hexdigest()[:32]}"
        """The same files give the same route, so a later run finds the upload without keeping any state."""

    def blocks(self, start: int, end: int) -> Iterator[bytes]:
        yield self._line[start:end]
        position = len(self._line)
        for file, listed in self._files:
            first, last = max(start - position, 0), min(end - position, listed.st_size)
            position += listed.st_size
            if first < last:
                yield from _read(file.location, listed, first, last)


def _read(location: Path, listed: os.stat_result, first: int, last: int) -> Iterator[bytes]:
    """No block is given out unless the file is still as it was listed."""
    try:
        with location.open("rb") as file:
            file.seek(first)
            for position in range(first, last, MIB):
                block = file.read(wanted := min(MIB, last - position))
                if len(block) < wanted or _version(os.fstat(file.fileno())) != _version(listed):
                    raise NpuscopeError(f"{location} changed during the upload. Send it when it is completely written.")
                yield block
    except OSError as error:
        raise NpuscopeError(f"Cannot read {location}: {error.strerror}. No profile was made.") from None


def _version(stat: os.stat_result) -> tuple[int, ...]:
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def send_stream(server: Connection, stream: FileStream, name: str | None, show: Show) -> str:
    """The id of the profile."""
    sender, patience, furthest = secrets.token_hex(16), Patience(), 0

    def ask() -> Any:
        return server.call("GET", stream.route, params={"sender": sender, "file_bytes": stream.file_bytes})

    def shown(activity: str, start: int, end: int) -> Iterator[bytes]:
        for block in stream.blocks(start, end):
            yield block
            start += len(block)
            show(activity, start / stream.size)

    def holds_our_bytes(upload: Any) -> bool:
        crc32 = 0
        for block in shown("Checking", 0, upload["offset"]):
            crc32 = zlib.crc32(block, crc32)
        return bool(crc32 == upload["crc32"])

    upload = ask()  # A wrong URL or token fails here, with no retry.
    while not (upload and upload["profile_id"]):
        try:
            if upload is None:
                upload = ask()
                continue
            if upload["offset"] > furthest:
                furthest, patience = upload["offset"], Patience()
            offset = upload["offset"] if upload["sender"] == sender or holds_our_bytes(upload) else 0
            query = {"sender": sender, "offset": offset, "crc32": upload["crc32"]} | ({"name": name} if name else {})
            headers = {"Content-Type": "application/octet-stream", "Content-Length": str(stream.size - offset)}
            body = shown("Sending", offset, stream.size)
            upload = server.call("PUT", stream.route, params=query, headers=headers, content=body, timeout=TIMEOUT)
        except (Unavailable, Conflict) as error:
            patience.wait(error, "Run the same command again to resume the upload.")
            upload = None
    return str(upload["profile_id"])


def cancel_upload(server: Connection, paths: list[Path]) -> int:
    """How many bytes the server held."""
    route = FileStream(paths).route
    if not (held := server.call("GET", route)["offset"]):
        raise NpuscopeError("The server has no unfinished upload of these files. GET /api/v1/uploads lists all it has.")
    server.call("DELETE", route)
    return int(held)
