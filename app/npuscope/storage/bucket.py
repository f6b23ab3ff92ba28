"""Sets of files in an object store, each as one tar archive.

One object appears whole or not at all, costs a few requests however many files it holds, and opens with standard tools.
"""

import errno
import io
import logging
import os
import re
import sys
import tarfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError
from obstore.store import LocalStore, S3Store

from npuscope.errors import CannotStart, StoreRefused, Unavailable
from npuscope.limits import MIB
from npuscope.storage.data_folder import NO_ROOM, PRIVATE_FOLDER
from npuscope.storage.flushing import flush
from npuscope.storage.tar_stream import ENDING, TarStream
from npuscope.storage.upload_files import list_files

log = logging.getLogger(__name__)

MARKER = "npuscope-store"
CHUNK_BYTES, MOST_CHUNKS, CHUNKS_AT_ONCE = 8 * MIB, 9_000, 4  # S3 allows 10,000 chunks
CREDENTIALS = (
    ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_METADATA_ENDPOINT",),
)


class Lost(Exception):
    """The store answers, but the object is missing or damaged."""


class Span(NamedTuple):
    """Where one file's bytes are."""

    key: str
    offset: int
    size: int


@dataclass(frozen=True)
class Bucket:
    objects: LocalStore | S3Store
    between_blocks: Callable[[], None] = lambda: None
    """Called during a transfer, which it can stop by raising."""

    @classmethod
    def at(cls, url: str) -> "Bucket":
        try:
            objects = _connect(url.strip())
            _write_marker(objects)
        except (BaseError, OSError, ValueError) as error:
            remedy = "Check NPUSCOPE_STORE_URL and, for S3, the AWS_* variables and that the bucket exists."
            raise CannotStart(f"The store cannot be used: {_cause(error)}. {remedy}") from None
        return cls(objects)

    def check(self) -> None:
        with _reporting_outages():
            self.objects.head(MARKER)

    def keys(self, prefix: str) -> dict[str, float]:
        """Each key under the prefix, with the time when it was written."""
        with _reporting_outages():
            return {meta["path"]: meta["last_modified"].timestamp() for meta in self.objects.list(prefix).collect()}

    def delete(self, *keys: str) -> None:
        self.check()  # an unmounted folder must not be mistaken for an empty one
        for key in keys:
            with _reporting_outages(), suppress(FileNotFoundError):
                self.objects.delete(key)

    def size(self, key: str) -> int:
        with self._reporting_lost():
            return self.objects.head(key)["size"]

    def put_folder(self, key: str, folder: Path) -> None:
        self.put_files(key, {file.path: file.location for file in list_files(folder)})

    def put_files(self, key: str, files: Mapping[str, Path]) -> dict[Path, Span]:
        archive = TarStream(files)

        def blocks() -> Iterator[bytes]:
            for block in archive:
                self.between_blocks()
                yield block

        self._put(key, blocks(), archive.size)
        return {path: Span(key, *place) for path, place in archive.places.items()}

    def put_bytes(self, key: str, content: bytes) -> None:
        self._put(key, iter([content]), len(content))

    def get_bytes(self, key: str) -> bytes:
        with self._reporting_lost():
            return bytes(self.objects.get(key).bytes())

    def get_folder(self, key: str, folder: Path) -> dict[Path, Span]:
        spans = {}
        with self._reader(key) as reader:
            for name, span in _members(key, reader):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                _copy(reader, span, folder / name)
                spans[folder / name] = span
        return spans

    def get_files(self, spans: Mapping[Path, Span]) -> None:
        """Reads only the parts of the archives that hold these files."""
        for key in {span.key for span in spans.values()}:
            wanted = sorted((span, path) for path, span in spans.items() if span.key == key)
            with self._reader(key, max(span.offset + span.size for span, _ in wanted)) as reader:
                for span, path in wanted:
                    _copy(reader, span, path)

    def file_sizes(self, key: str) -> dict[str, int]:
        with self._reader(key) as reader:
            return {name: span.size for name, span in _members(key, reader)}

    def drop_unfinished(self, before: float) -> None:
        """Removes what killed writers left in a folder. On S3 that is the job of a lifecycle rule."""
        if isinstance(self.objects, LocalStore) and self.objects.prefix:
            for path in self.objects.prefix.rglob("*.tar#[0-9]*"):
                with suppress(FileNotFoundError):
                    if path.stat().st_mtime < before:
                        path.unlink()

    def _put(self, key: str, blocks: Iterator[bytes], size: int) -> None:
        if isinstance(self.objects, LocalStore):
            self.check()  # or an unmounted folder would be made again, on the wrong disk
        with _reporting_outages():
            content = blocks if size > CHUNK_BYTES else b"".join(blocks)
            chunk = max(CHUNK_BYTES, size // MOST_CHUNKS)
            self.objects.put(key, content, chunk_size=chunk, max_concurrency=CHUNKS_AT_ONCE)
            if isinstance(self.objects, LocalStore) and self.objects.prefix and key.startswith("uploads/"):
                for path in (Path(key), *Path(key).parents):
                    flush(self.objects.prefix / path)

    def _reader(self, key: str, stop: int = sys.maxsize) -> "_Ranges":
        def read(start: int, end: int) -> Any:
            self.between_blocks()
            with self._reporting_lost():
                return self.objects.get_range(key, start=start, end=end)

        return _Ranges(read, min(self.size(key), stop))

    @contextmanager
    def _reporting_lost(self) -> Iterator[None]:
        with _reporting_outages():
            try:
                yield
            except FileNotFoundError:
                self.check()
                raise Lost from None


class _Ranges(io.RawIOBase):
    """obstore's own reader would raise the store's errors from inside tarfile, where a full disk looks the same."""

    def __init__(self, read: Callable[[int, int], Any], size: int) -> None:
        self._read, self._size, self._position = read, size, 0
        self._chunk, self._chunk_start = memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        view = self.view(least=len(buffer), most=len(buffer))
        buffer[: len(view)] = view
        return len(view)

    def view(self, least: int, most: int) -> memoryview:
        """The next bytes, without copying them. There are fewer than `least` only at the end."""
        start = self._position
        if start >= self._size:
            return memoryview(b"")
        if start < self._chunk_start or min(start + least, self._size) > self._chunk_start + len(self._chunk):
            chunk = self._read(start, min(start + max(least, CHUNK_BYTES), self._size))
            self._chunk, self._chunk_start = memoryview(chunk).cast("B"), start
        view = self._chunk[start - self._chunk_start :][:most]
        self._position += len(view)
        return view


def _members(key: str, reader: _Ranges) -> Iterator[tuple[str, Span]]:
    try:
        with tarfile.open(fileobj=reader, mode="r:", encoding="utf-8") as archive:
            for member in archive:
                path = PurePosixPath(member.name)
                if path.is_absolute() or ".." in path.parts or not member.isfile():
                    raise Lost
                yield member.name, Span(key, member.offset_data, member.size)
            reader.seek(archive.offset)
            if reader.read(len(ENDING)) != ENDING:  # tarfile takes a damaged header for the end
                raise Lost
    except tarfile.TarError:
        raise Lost from None


def _copy(reader: _Ranges, span: Span, path: Path) -> None:
    reader.seek(span.offset)
    with path.open("wb") as file:
        while left := span.size - file.tell():
            if not file.write(reader.view(least=1, most=left)):
                raise Lost


def _write_marker(objects: LocalStore | S3Store) -> None:
    """This also shows that the store can be written to. A full one is accepted, so that users can delete profiles."""
    try:
        objects.put(MARKER, b"This holds the uploads and tables of one npuscope cluster.\n")
    except (BaseError, OSError) as error:
        if _error_number(error) not in NO_ROOM:
            raise


def _connect(url: str) -> LocalStore | S3Store:
    parts = urlsplit(url)
    if parts.scheme == "file" and parts.netloc in ("", "localhost") and parts.path.startswith("/"):
        folder = Path(unquote(parts.path))
        folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        return LocalStore(folder, automatic_cleanup=True)
    if parts.scheme != "s3" or not parts.netloc or parts.query or "@" in url:
        raise CannotStart(
            "NPUSCOPE_STORE_URL must look like s3://BUCKET/PREFIX or file:///FOLDER. "
            "The S3 server and its keys go in AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    # Without credentials, the client would ask a cloud's metadata address, and fail slowly everywhere else.
    if not any(all(map(os.environ.get, names)) for names in CREDENTIALS):
        raise CannotStart("The S3 store has no credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    return S3Store.from_url(
        url,
        client_options={"allow_http": True, "connect_timeout": "5s", "read_timeout": "60s", "timeout": "10m"},
        retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=15)},
    )


@contextmanager
def _reporting_outages() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        if (number := _error_number(error)) in NO_ROOM:
            raise OSError(number, os.strerror(number)) from None
        if _is_refusal(error):
            log.warning("the store refused a request", extra={"cause": _cause(error)})
            raise StoreRefused(
                "The store of uploads and tables refused access. Check the credentials and permissions of every server "
                "and worker, then rebuild the profiles that failed."
            ) from None
        log.warning("the store is away", extra={"cause": _cause(error)})
        raise Unavailable("The store of uploads and tables cannot be used just now. Try again shortly.") from None


def _error_number(error: Exception) -> int:
    """obstore passes a folder's errors on as text."""
    return int(match[1]) if (match := re.search(r"\(os error (\d+)\)", str(error))) else 0


def _is_refusal(error: Exception) -> bool:
    """obstore reports a refused listing or multipart upload as a generic error, with the status in its text."""
    return (
        isinstance(error, PermissionDeniedError | UnauthenticatedError)
        or _error_number(error) in (errno.EACCES, errno.EROFS)
        or re.search(r"status code: 40[13]\b", str(error)) is not None
    )


def _cause(error: Exception) -> str:
    return str(error).partition("\n")[0][:400]
