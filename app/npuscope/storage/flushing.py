"""Makes files survive a power cut."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from npuscope.limits import MIB

THREADS = 16  # flushes that wait together share one journal commit
BATCH_BYTES = 16 * MIB


def flush(path: Path) -> None:
    """A file's bytes, or a folder's entries."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def flush_in_turn(paths: list[Path]) -> None:
    for path in paths:
        flush(path)


def flush_all(paths: list[Path]) -> None:
    with ThreadPoolExecutor(THREADS) as threads:
        list(threads.map(flush, paths))


class BackgroundFlush:
    """Flushes files while they are being written, so that their final flush has little to wait for."""

    def __init__(self, flush_files: Callable[[list[Path]], None]) -> None:
        self._flush_files, self._thread = flush_files, ThreadPoolExecutor(1)
        self._running: Future[None] | None = None
        self._paths: dict[Path, None] = {}
        self._bytes = 0

    def wrote(self, path: Path, size: int) -> None:
        self._paths[path] = None
        self._bytes += size
        if self._bytes >= BATCH_BYTES and (self._running is None or self._running.done()):
            self.wait()
            self._running = self._thread.submit(self._flush_files, list(self._paths))
            self._paths, self._bytes = {}, 0

    def wait(self) -> None:
        """Raises a flush's error. The system reports it only once, so the final flush would not."""
        if self._running:
            self._running.result()

    def close(self) -> None:
        self._thread.shutdown(wait=False)  # An upload that is dropped is closed on the event loop.
