"""Child processes that never outlive their parent."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

WATCH_SECONDS = 0.2


def process_pool(cores: int) -> ProcessPoolExecutor:
    """Forked, so that the children start at once with everything imported."""
    return ProcessPoolExecutor(cores, multiprocessing.get_context("fork"), initializer=exit_with_parent)


def exit_with_parent() -> None:
    """Also with a killed child: a pool waits for ever for the rest of a result that its child was sending."""
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        while parent.is_alive() and not _has_killed_child():
            parent.join(WATCH_SECONDS)
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def _has_killed_child() -> bool:
    with suppress(ChildProcessError, AttributeError):  # it has no children; macOS has no waitid before Python 3.13
        ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return ended is not None and ended.si_code != os.CLD_EXITED
    return False
