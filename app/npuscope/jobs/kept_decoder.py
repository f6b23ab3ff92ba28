"""Asks `path_decoder.py` to decode files, and keeps its process for the next ones.

Starting that process takes longer than decoding most profiles.
"""

import os
import subprocess
import time
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path

from npuscope.errors import WorkerCrashed
from npuscope.limits import Limits
from npuscope.runtime.children import start_child
from npuscope.schema.upload import UploadedFile

IDLE_SECONDS = 300
"""The process then ends by itself."""
_LAST_USE_SECONDS = IDLE_SECONDS - 10


class _Decoder:
    """It stops when nothing refers to it, or when the program ends."""

    def __init__(self, code_stamp: str) -> None:
        self._started_in = _setting(code_stamp)
        self._child, self._connection = start_child("npuscope.jobs.path_decoder", os.environ)
        self._used_at = time.monotonic()
        self.stop = weakref.finalize(self, _stop, self._child, self._connection, os.getpid())

    def is_usable(self, code_stamp: str) -> bool:
        is_running = self._child.poll() is None and time.monotonic() - self._used_at < _LAST_USE_SECONDS
        return is_running and self._started_in == _setting(code_stamp)

    def ask(self, job: object, progress: Callable[[float], None]) -> Path:
        try:
            import_module("npuscope.storage.profile")  # The caller needs Arrow next, and can load it meanwhile.
            self._connection.send(job)
            while isinstance(message := self._connection.recv(), float):
                progress(message)
        except (EOFError, ConnectionError):
            raise WorkerCrashed(f"exit code {self._child.wait()}") from None
        if not isinstance(message, Path):
            raise message
        self._used_at = time.monotonic()
        return message


_kept: deque[_Decoder] = deque(maxlen=1)


def decode_in_child(
    files: list[UploadedFile], scratch: Path, limits: Limits, code_stamp: str, progress: Callable[[float], None]
) -> Path:
    """The folder of the tables. `code_stamp` changes with npuscope's source, which a kept process has loaded."""
    decoder = _take_kept(code_stamp) or _Decoder(code_stamp)
    try:
        tables = decoder.ask((files, scratch, limits), progress)
    except BaseException:
        decoder.stop()  # also after Ctrl-C, or a worker could still write to the scratch folder once it is removed
        raise
    _kept.append(decoder)
    return tables


def _take_kept(code_stamp: str) -> _Decoder | None:
    with suppress(IndexError):
        decoder = _kept.pop()
        return decoder if decoder.is_usable(code_stamp) else None
    return None


def _setting(code_stamp: str) -> object:
    """A forked program must not use the connection that it inherited, nor one that changed its user the old rights."""
    return code_stamp, dict(os.environ), os.getpid(), os.geteuid(), os.getegid()


def _stop(child: subprocess.Popen[bytes], connection: Connection, owner: int) -> None:
    """Stops the child and its workers. Closing is not enough while a forked program has the connection open too."""
    with connection, suppress(ConnectionError):
        if os.getpid() == owner:
            connection.send(None)
    child.wait()
