"""One memory budget for all the worker processes of a server, or of a cluster's worker.

Memory is sampled from outside. Under a kernel limit, a thread can fail to start and leave its job hanging.
"""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from npuscope.errors import LimitExceeded
from npuscope.runtime.resources import usable_memory

OUT_OF_MEMORY = "Decoding ran out of memory. Send fewer ranks, or give the server more (NPUSCOPE_MAX_DECODE_BYTES)."
DEFAULT_SHARE = 0.8
WAIT_SECONDS = 0.1


class Crowded(Exception):
    """The workers together are over the budget, and this one is the largest. It may fit if it runs alone."""


class MemoryBudget:
    def __init__(self) -> None:
        self._used: dict[int, int] = {}
        """Bytes, by the thread that watches each worker."""
        self._exclusive: list[int] = []
        """The threads whose workers must run alone, in order. While there are any, no other worker starts."""
        self._changed = threading.Condition()

    @contextmanager
    def admitted(self, check: Callable[[], None], *, alone: bool) -> Iterator[None]:
        """Waits until the calling thread may start a worker. `check` can end the wait by raising."""
        me = threading.get_ident()
        try:
            with self._changed:
                self._exclusive += [me] if alone else []
                while self._exclusive and (self._used or self._exclusive[0] != me):
                    check()
                    self._changed.wait(WAIT_SECONDS)
                self._used[me] = 0
            yield
        finally:
            with self._changed:
                self._used.pop(me, None)
                self._exclusive = [thread for thread in self._exclusive if thread != me]
                self._changed.notify_all()

    def check(self, pid: int, limit: int | None) -> None:
        """Samples the calling thread's worker, and raises if it must stop. With no `limit`, the default applies."""
        used = _worker_memory(pid)
        limit = limit or int(usable_memory() * DEFAULT_SHARE) - _private_memory(os.getpid())
        if used > limit:
            raise LimitExceeded(OUT_OF_MEMORY)
        with self._changed:
            self._used[threading.get_ident()] = used
            if sum(self._used.values()) > limit and used == max(self._used.values()):
                raise Crowded


def _worker_memory(pid: int) -> int:
    """Leaves out what the worker shares with the process that it was forked from."""
    with suppress(psutil.Error):
        return max(0, _private_memory(pid) - _private_memory(psutil.Process(pid).ppid()))
    return 0


def _private_memory(pid: int) -> int:
    """Mapped files are left out, because the kernel can drop them."""
    with suppress(psutil.Error):
        info = psutil.Process(pid).memory_info()
        return int(info.rss - getattr(info, "shared", 0))
    return 0
