"""A server's resumable uploads, from their first byte until they become profiles, are cancelled or expire.

They lie on this server's own disk, also in a cluster. Neither the catalogue nor the store knows of them.
"""

import hashlib
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from sqlalchemy.exc import IntegrityError

from npuscope.errors import BadInput, Conflict, DiskFull, LimitExceeded, Unavailable
from npuscope.limits import MIB
from npuscope.schema.upload import UploadedFile
from npuscope.storage.data_folder import naming_a_full_disk
from npuscope.storage.library import LEAST_FREE_BYTES, Library
from npuscope.storage.receiving import EarlyImport, check_file_count, check_upload_size
from npuscope.storage.upload_stream import FILES, FIRST_LINE, Checkpoint, UploadStream, declared_files, last_checkpoint

LONGEST_FIRST_LINE = 128 * MIB
EXPIRY_CHECK_SECONDS = 60
HOW_TO_CANCEL = "GET /api/v1/uploads lists the unfinished uploads, and DELETE /api/v1/uploads/KEY cancels one."


class UnfinishedUploads:
    def __init__(self, library: Library) -> None:
        self.library = library
        self.writers: dict[str, UploadStream] = {}
        """The one stream that may write to each upload. A later request replaces it, as its connection may be dead."""
        self._locks: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
        self._guard = threading.Lock()

    def folder(self, key: str) -> Path:
        return self.library.folder.root / "unfinished" / key

    def lock(self, key: str) -> threading.RLock:
        with self._guard:
            return self._locks.setdefault(key, threading.RLock())

    def checkpoints(self) -> dict[str, Checkpoint]:
        return {key: last_checkpoint(self.folder(key)) for key in self._keys()}

    def status(self, key: str, sender: str | None) -> tuple[Checkpoint, str | None]:
        """How far the upload has come, and the profile's id if this sender has finished it."""
        with self.lock(key), naming_a_full_disk():
            if writer := self.writers.get(key):
                writer.save()  # Its connection may have broken unnoticed, and what it brought should count.
            entry = self.library.catalogue.get(_profile_id(key, sender)) if sender else None
            return (Checkpoint(), entry.id) if entry else (last_checkpoint(self.folder(key)), None)

    def check_room(self, key: str, size: int) -> None:
        """Refuses an upload whose files have this size, unless what is missing of them fits."""
        limits = self.library.limits
        check_upload_size(size, limits)
        missing = size - last_checkpoint(self.folder(key)).offset
        if missing > (free := shutil.disk_usage(self.library.folder.root).free - LEAST_FREE_BYTES):
            cause = f"The upload needs {missing:,} more bytes, and the server's disk has room for {max(free, 0):,}."
            raise DiskFull(f"{cause} Delete some profiles or free space. {HOW_TO_CANCEL}")
        keys = self._keys()
        if key not in keys and len(keys) + self.library.catalogue.count_requested() >= limits.queue_length:
            cause = f"{limits.queue_length:,} uploads are unfinished or waiting already."
            raise Unavailable(f"{cause} Try later, or raise NPUSCOPE_MAX_QUEUE_LENGTH. {HOW_TO_CANCEL}")

    def remove(self, key: str) -> None:
        with self.lock(key):
            self.writers.pop(key, None)
            shutil.rmtree(self.folder(key), ignore_errors=True)

    def keep_removing_expired(self) -> None:
        while True:
            for key in filter(self._has_expired, self._keys()):
                with self.lock(key):
                    if self._has_expired(key):  # A request may have resumed it meanwhile.
                        self.remove(key)
            time.sleep(min(self.library.limits.upload_pause_seconds, EXPIRY_CHECK_SECONDS))

    def _has_expired(self, key: str) -> bool:
        """Each checkpoint renews the folder's time."""
        with suppress(OSError):
            return time.time() - self.folder(key).stat().st_mtime > self.library.limits.upload_pause_seconds
        return False

    def _keys(self) -> list[str]:
        return sorted(folder.name for folder in self.folder("").glob("*"))


class Transfer:
    """One request's part of an upload."""

    def __init__(self, uploads: UnfinishedUploads, key: str, sender: str) -> None:
        self._uploads, self._key, self._sender = uploads, key, sender
        self._library, self._folder, self._lock = uploads.library, uploads.folder(key), uploads.lock(key)
        self._first_line = bytearray()
        self._stream: UploadStream | None = None
        self._early_import: EarlyImport | None = None
        """It ends with this request, because a later one may write some of the same bytes again."""

    def begin(self, offset: int, crc32: int) -> None:
        """Offset 0 replaces what the key held, unless this sender wrote it: browsers repeat a broken request."""
        with self._lock:
            position = last_checkpoint(self._folder)
            if not offset and position.sender != self._sender:
                return
            if (offset, crc32) != (position.offset, position.crc32):
                raise Conflict(
                    f"This server holds {position.offset:,} bytes of the upload, with the CRC-32 {position.crc32}. "
                    "Continue from there if your bytes match, or else send it from offset 0 as a new sender."
                )
            position.sender = self._sender
            if not (stream := UploadStream.resume(self._folder, position)):
                self._uploads.remove(self._key)
                raise Conflict("Part of the upload is missing from the server's disk. Send it from offset 0.")
            self._stream = self._uploads.writers[self._key] = stream

    def write(self, data: bytes) -> None:
        if not self._stream:
            line, newline, data = data.partition(b"\n")
            self._first_line += line + newline
            if len(self._first_line) > LONGEST_FIRST_LINE:
                raise LimitExceeded(f"The list of files is over {LONGEST_FIRST_LINE:,} bytes. Send them as an archive.")
            if not newline:
                return
            self._start(bytes(self._first_line))
        with self._writing() as stream:
            stream.write(data)

    def finish(self, name: str | None) -> tuple[Checkpoint, str | None]:
        """Ends the body, and makes the profile if nothing is missing. Returns what `status` does."""
        if not self._stream:
            if self._first_line:
                raise BadInput(FIRST_LINE)
            return self._uploads.status(self._key, self._sender)
        with self._writing() as stream:
            if stream.position.offset != stream.position.size:
                stream.save()
                return stream.position, None
            files, name = stream.received(self._library.limits), name or stream.position.name
            profile_id = _profile_id(self._key, self._sender)
            files.early_import = self._early_import
            try:
                entry = self._library.add(files, name, profile_id)
            except IntegrityError:  # Another server made the profile, or an outage left a hidden entry with its id.
                entry = self._library.catalogue.get(profile_id) or self._library.add(files, name)
            self._early_import = files.early_import
            self._uploads.remove(self._key)
            return Checkpoint(), entry.id

    def close(self) -> None:
        """Keeps what has arrived, however the request ended."""
        if self._early_import:
            self._early_import.release()
        with suppress(Conflict, DiskFull), self._writing() as stream:
            del self._uploads.writers[self._key]
            stream.save()

    def _start(self, line: bytes) -> None:
        files = declared_files(line)
        check_file_count(len(files), self._library.limits)
        self._uploads.check_room(self._key, sum(file.size for file in files))
        with self._lock, self._removing_on_refusal():
            self._uploads.remove(self._key)
            stream = UploadStream.start(self._folder, line, files, self._sender, self._library.limits)
            stream.save()
            self._stream = self._uploads.writers[self._key] = stream
        if len(files) == 1:
            (path,) = stream.layout.locations
            file = UploadedFile(path, self._folder / FILES / path, files[0].size)
            self._early_import = self._library.queue.start_early(file)

    @contextmanager
    def _writing(self) -> Iterator[UploadStream]:
        with self._lock:
            if not self._stream or self._uploads.writers.get(self._key) is not self._stream:
                raise Conflict("The upload was cancelled, or another request took it over. Ask for its offset again.")
            with self._removing_on_refusal():
                yield self._stream

    @contextmanager
    def _removing_on_refusal(self) -> Iterator[None]:
        """An upload that filled the disk is removed too, or the server could store nothing until it expired."""
        try:
            with naming_a_full_disk():
                yield
        except (BadInput, DiskFull):
            self._uploads.remove(self._key)
            raise


def _profile_id(key: str, sender: str) -> str:
    """Every server derives the same id, so an upload that is finished twice gives one profile."""
    return hashlib.sha256(f"{key}/{sender}".encode()).hexdigest()[:12]
