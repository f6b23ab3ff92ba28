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


def flush_all(paths: list[Path]) -> None:
    with ThreadPoolExecutor(THREADS) as threads:
        list(threads.map(flush, paths))


class BackgroundFlush:
    """Flushes a large file while it is being written, so that its final flush has little to wait for.

    Small files are quicker to flush together at the end.
    """

    def __init__(self, flush_file: Callable[[Path], None]) -> None:
        self._flush_file, self._thread = flush_file, ThreadPoolExecutor(1)
        self._running: Future[None] | None = None
        self._path: Path | None = None
        self._bytes = 0

    def wrote(self, path: Path, size: int) -> None:
        self._path, self._bytes = path, size + (self._bytes if path == self._path else 0)
        if self._bytes >= BATCH_BYTES and (self._running is None or self._running.done()):
            self.wait()
            self._running, self._bytes = self._thread.submit(self._flush_file, path), 0

    def wait(self) -> None:
        """Raises a flush's error. The system reports it only once, so the final flush would not."""
        if self._running:
            self._running.result()

    def close(self) -> None:
        self._thread.shutdown(wait=False)  # An upload that is dropped is closed on the event loop.
