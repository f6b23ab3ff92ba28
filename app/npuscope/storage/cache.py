"""Local copies of folders that never change, within a limit on their size."""

import itertools
import shutil
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class _Copy:
    folder: Path
    size: int = 0
    users: int = 0
    complete: bool = False
    unwanted: bool = False
    filling: threading.Lock = field(default_factory=threading.Lock)


class Cache:
    """The least recently used copies go first. Those in use stay, and so does the latest, however large."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder, self._most_bytes = folder, most_bytes
        self._copies: OrderedDict[str, _Copy] = OrderedDict()
        self._numbers = itertools.count()
        self._over_limit = False  # the last trim did not get down to the limit
        self._lock = threading.Lock()

    @contextmanager
    def using(self, key: str, size: Callable[[], int], fill: Callable[[Path], object]) -> Iterator[Path]:
        """If several callers want the same missing copy, one fetches it and the others wait."""
        with self._lock:
            if key not in self._copies:
                self._copies[key] = _Copy(self._folder / str(next(self._numbers)))
            self._copies.move_to_end(key)
            copy = self._copies[key]
            copy.users += 1
        try:
            with copy.filling:
                if not copy.complete:
                    copy.size = size()
                    self._trim()
                    shutil.rmtree(copy.folder, ignore_errors=True)
                    copy.folder.mkdir()
                    fill(copy.folder)
                    copy.complete = True
            yield copy.folder
        finally:
            with self._lock:
                copy.users -= 1
            if copy.unwanted or not copy.complete or self._over_limit:
                self._trim()

    def held(self) -> list[str]:
        with self._lock:
            return list(self._copies)

    def drop(self, *keys: str) -> None:
        with self._lock:
            for key in self._copies.keys() & keys:
                self._copies[key].unwanted = True
        self._trim()

    def _trim(self) -> None:
        with self._lock:
            idle = [key for key, copy in self._copies.items() if not copy.users]
            gone = [
                self._copies.pop(key) for key in idle if self._copies[key].unwanted or not self._copies[key].complete
            ]
            used = sum(copy.size for copy in self._copies.values())
            for key in list(self._copies)[:-1]:
                if used > self._most_bytes and not self._copies[key].users:
                    gone.append(self._copies.pop(key))
                    used -= gone[-1].size
            self._over_limit = used > self._most_bytes
        for copy in gone:
            shutil.rmtree(copy.folder, ignore_errors=True)
