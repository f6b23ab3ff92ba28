"""Claims a data folder for one server."""

import errno
import fcntl
import itertools
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from npuscope.errors import CannotStart, DiskFull
from npuscope.schema.manifest import FORMAT_VERSION

MARKER, CATALOGUE = "npuscope-format", "catalogue.sqlite"
PRIVATE_FOLDER, PRIVATE_FILE = 0o700, 0o600


class FolderInUse(CannotStart):
    """Another process holds the folder."""


class DataFolder:
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()
        self.uploads, self.tables, self._scratch = (self.root / name for name in ("uploads", "tables", "scratch"))
        self.catalogue = self.root / CATALOGUE
        try:
            self._claim()
        except OSError as error:
            raise CannotStart(f"Cannot use {self.root}: {error.strerror}. Choose another with --data-dir.") from error

    def _claim(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        self._lock = os.open(self.root, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._check_marker()
        except BlockingIOError:
            self.close()
            raise FolderInUse(f"Another npuscope is using {self.root}. Stop it, or pass --data-dir.") from None
        except CannotStart:
            self.close()
            raise
        shutil.rmtree(self._scratch, ignore_errors=True)
        for folder in (self.uploads, self.tables, self._scratch):
            folder.mkdir(PRIVATE_FOLDER, exist_ok=True)

    def _check_marker(self) -> None:
        marker = self.root / MARKER
        if marker.exists():
            if stored_format(self.root) == str(FORMAT_VERSION):
                return
        elif any(folder.exists() for folder in (self.uploads, self.tables, self._scratch)):
            raise CannotStart(f"{self.root} holds another program's files. Choose an empty folder with --data-dir.")
        elif not any(self.root.iterdir()) and self.root.stat().st_uid == os.getuid():
            self.root.chmod(PRIVATE_FOLDER)
        marker.write_text(f"{FORMAT_VERSION}\n")
        flush(marker)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder on the same disk as the rest, so that results move into place in one step."""
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def token(self) -> str:
        """This folder's own access token, made on first use."""
        path = self.root / "token"
        path.touch(PRIVATE_FILE)
        if not path.read_text().strip():
            path.write_text(secrets.token_urlsafe(24))
        return path.read_text().strip()

    def close(self) -> None:
        os.close(self._lock)


class NodeFolder(DataFolder):
    """Scratch space for one server or worker of a cluster. Several can share a data folder, and touch nothing else."""

    def __init__(self, data_dir: Path, shared_token: Callable[[], str]) -> None:
        self._shared_token = shared_token
        for number in itertools.count():
            with suppress(FolderInUse):
                super().__init__(data_dir / "cluster" / str(number))
                break

    def token(self) -> str:
        return self._shared_token()


def stored_format(root: Path) -> str:
    """What the folder's marker says. A newer format is refused."""
    stored = (root / MARKER).read_text().strip()
    if stored.isdigit() and int(stored) > FORMAT_VERSION:
        raise CannotStart(f"{root} was written by a newer npuscope (format {stored}). Upgrade to open it.")
    return stored


def flush(path: Path) -> None:
    """Makes a file's bytes, or a folder's entries, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def naming_a_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise DiskFull from error
        raise
