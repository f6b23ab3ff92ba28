"""The tables of files that were opened where they lie, within a limit on their size.

Any number of processes share the cache. Each holds a shared lock on the entries that it uses, and those are never
removed. Of the others, the least recently used go first.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from npuscope.storage.data_folder import PRIVATE_FOLDER, TABLES

KEY_LENGTH = 32
_LOCK = "npuscope-lock"


@contextmanager
def cache_entry(cache: Path, key: str, most_bytes: int) -> Iterator[Path]:
    """The key's folder, which may be empty."""
    with ExitStack() as stack:
        stack.callback(trim, cache, most_bytes)
        try:
            entry = cache / key
            stack.enter_context(_held(entry))
        except OSError:  # A container's home is often read-only. The tables then last only until they are closed.
            entry = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="npuscope-")), key)
            entry.mkdir()
        yield entry


@contextmanager
def _held(entry: Path) -> Iterator[None]:
    entry.parent.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
    while True:  # Another process may remove the entry until the lock is held.
        with ExitStack() as stack:
            entry.mkdir(PRIVATE_FOLDER, exist_ok=True)
            try:
                lock = stack.enter_context((entry / _LOCK).open("a+b"))
                fcntl.flock(lock, fcntl.LOCK_SH)
                if not _is_in_place(lock, entry):
                    continue
            except FileNotFoundError:
                continue
            os.utime(lock.fileno())
            yield
            return


def _is_in_place(lock: BinaryIO, entry: Path) -> bool:
    return os.path.samestat(os.fstat(lock.fileno()), (entry / _LOCK).stat())


def trim(cache: Path, most_bytes: int) -> bool:
    """Whether any entry was removed. One with no tables was left by a decoding that failed or was killed."""
    entries = []
    for lock in cache.glob(f"{'[0-9a-f]' * KEY_LENGTH}/{_LOCK}"):
        with suppress(OSError):
            size = sum(file.stat().st_size for file in (lock.parent / TABLES).glob("*"))
            entries.append((lock.stat().st_mtime_ns, size, lock.parent))
    used, has_removed = sum(size for _, size, _ in entries), False
    # An entry that exceeds the limit by itself goes first, so that it does not cost the others their place.
    for _, size, entry in sorted(entries, key=lambda one: (one[1] <= most_bytes, one)):
        if not size or used > most_bytes:
            is_removed = _remove_if_unused(entry)
            used -= size if is_removed or size > most_bytes else 0
            has_removed |= is_removed
    return has_removed


def _remove_if_unused(entry: Path) -> bool:
    with suppress(OSError), (entry / _LOCK).open("r+b") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if _is_in_place(lock, entry):
            for folder in filter(Path.is_dir, entry.iterdir()):
                shutil.rmtree(folder)
            (entry / _LOCK).unlink()  # last, because nothing keeps other processes out once it is gone
            with suppress(OSError):
                entry.rmdir()
            return True
    return False
