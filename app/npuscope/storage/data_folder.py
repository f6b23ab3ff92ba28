"""Claims a data folder for one server."""

import errno
import fcntl
import itertools
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from npuscope.errors import CannotStart, DiskFull
from npuscope.schema.manifest import FORMAT_VERSION
from npuscope.storage.flushing import flush

MARKER, CATALOGUE, UPLOADS, TABLES = "npuscope-format", "catalogue.sqlite", "uploads", "tables"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
PRIVATE_FOLDER, PRIVATE_FILE = 0o700, 0o600


class FolderInUse(CannotStart):
    """Another process holds the folder."""


class DataFolder:
    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()
        self.uploads, self.tables, self._scratch = (self.root / name for name in (UPLOADS, TABLES, "scratch"))
        self.catalogue = self.root / CATALOGUE
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            with ExitStack() as stack:
                stack.enter_context(
                    locked(self.root, f"Another npuscope is using {self.root}. Stop it, or pass --data-dir.")
                )
                self._prepare()
                self.close = stack.pop_all().close
        except OSError as error:
            raise CannotStart(f"Cannot use {self.root}: {error.strerror}. Choose another with --data-dir.") from error

    def _prepare(self) -> None:
        marker, subfolders = self.root / MARKER, (self.uploads, self.tables, self._scratch)
        if not marker.exists() and any(folder.exists() for folder in subfolders):
            raise CannotStart(f"{self.root} holds another program's files. Choose an empty folder with --data-dir.")
        if not any(self.root.iterdir()) and self.root.stat().st_uid == os.getuid():
            self.root.chmod(PRIVATE_FOLDER)
        stored = stored_format(self.root) if marker.exists() else ""
        _empty(self._scratch)
        if stored.isdigit() and int(stored) < FORMAT_VERSION:
            _empty(self.tables)  # they cannot be read any more, and the new ones need their room
        if stored != str(FORMAT_VERSION):
            marker.write_text(f"{FORMAT_VERSION}\n")
            flush(marker)
        for folder in subfolders:
            folder.mkdir(PRIVATE_FOLDER, exist_ok=True)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder on the same disk as the rest, so that results move into place in one step."""
        with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def token(self) -> str:
        """This folder's own access token, made on first use."""
        path = self.root / "token"
        path.touch(PRIVATE_FILE)
        if not path.read_text().strip():
            path.write_text(secrets.token_urlsafe(24))
        return path.read_text().strip()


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


@contextmanager
def locked(folder: Path, refusal: str) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FolderInUse(refusal) from None
        yield
    finally:
        os.close(descriptor)


def _empty(folder: Path) -> None:
    """The folder itself stays, because a full disk might have no room to make it again."""
    for subfolder in folder.glob("*"):
        shutil.rmtree(subfolder, ignore_errors=True)


def stored_format(root: Path) -> str:
    """What the folder's marker says. A newer format is refused."""
    stored = (root / MARKER).read_text().strip()
    if stored.isdigit() and int(stored) > FORMAT_VERSION:
        raise CannotStart(f"{root} was written by a newer npuscope (format {stored}). Upgrade to open it.")
    return stored


@contextmanager
def naming_a_full_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            raise DiskFull from error
        raise
