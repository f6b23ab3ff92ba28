"""Child processes that never outlive their parent."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.context import ForkContext, ForkProcess
from typing import Any, ClassVar

WATCH_SECONDS = 0.2


class _ChildrenContext(ForkContext):
    """Remembers a process's pool children, so that their exit codes can be read after they are reaped."""

    children: ClassVar[dict[int, list[ForkProcess]]] = {}

    def Process(self, *args: Any, **kwargs: Any) -> ForkProcess:  # type: ignore[override]
        child = ForkProcess(*args, **kwargs)
        self.children.setdefault(os.getpid(), []).append(child)
        return child


def process_pool(cores: int) -> ProcessPoolExecutor:
    """Forked, so that the children start at once with everything imported."""
    return ProcessPoolExecutor(cores, _ChildrenContext(), initializer=exit_with_parent)


def exit_with_parent() -> None:
    """Also exits if a pool's child is killed, because the pool could wait for ever for that child's result."""
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        while parent.is_alive() and not _has_killed_child():
            parent.join(WATCH_SECONDS)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def _has_killed_child() -> bool:
    return any((child.exitcode or 0) < 0 for child in _ChildrenContext.children.get(os.getpid(), ()))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
