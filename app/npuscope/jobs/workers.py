"""The processes that run stages, and the one that they are forked from.

This module loads neither Arrow nor the decoders, so that process can be started before they are loaded.
"""

import errno
import gc
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, cast

from npuscope.errors import BadInput, LimitExceeded, NpuscopeError, WorkerCrashed
from npuscope.importer.pipeline import Progress
from npuscope.jobs.memory_budget import OUT_OF_MEMORY
from npuscope.limits import MIB
from npuscope.runtime.resources import usable_cores
from npuscope.storage.data_folder import naming_a_full_disk

log = logging.getLogger(__name__)
Stage = Callable[[Progress], Any]

POLL_SECONDS = 0.1
_ALLOCATOR = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(16 * MIB),
    "MALLOC_TRIM_THRESHOLD_": str(64 * MIB),
}
"""Arrow and a worker's threads share glibc's heap, and large arrays go back to the system when they are freed."""
_CONTEXT = multiprocessing.get_context("forkserver")
# Without this, every worker would import the decoders, the main module and what libraries load on first use.
_PRELOADED = [__name__, "npuscope.importer.stages", "npuscope.cli.main", "numpy.ma"]
_CONTEXT.set_forkserver_preload(_PRELOADED)
_COMPILED = "npuscope.jobs.compiled_loops"


def warm_up() -> None:
    """Starts the process that workers are forked from, which imports the decoders once for all of them."""
    os.environ["PYTHONSAFEPATH"] = "1"  # or it would import any `npuscope` that lies in the working directory
    os.environ.update(_ALLOCATOR | dict(os.environ))
    with suppress(OSError):  # on a full disk. The first job tries again
        forkserver.ensure_running()


def compile_loops() -> None:
    """Fills the cache, so that no request waits for the compiler. Its memory goes with the process that runs it."""
    subprocess.run([sys.executable, "-P", "-c", f"import {_COMPILED}"], check=False)


@cache
def prepare_to_serve() -> None:
    """Like `warm_up`, but waits until a worker can start with all its loops, even if no cache can hold them."""
    compile_loops()
    _CONTEXT.set_forkserver_preload([*_PRELOADED, _COMPILED])
    warm_up()
    with suppress(WorkerCrashed), working(id) as worker:
        while worker.receive()[0] == "waiting":
            pass


class Worker:
    def __init__(self, stage: Stage) -> None:
        self._messages, theirs = _CONTEXT.Pipe()
        self.process = _CONTEXT.Process(target=_work, args=(stage, theirs), name="npuscope-worker")
        try:
            with theirs:
                self.process.start()
        except (OSError, EOFError) as error:
            self._messages.close()
            raise WorkerCrashed("it could not be started") from error

    def accepts(self, stage: Stage) -> bool:
        """False if it has died since its last stage."""
        try:
            self._messages.send(stage)
        except ConnectionError:
            self.retire()
            return False
        return True

    def receive(self) -> tuple[str, Any]:
        try:
            if self._messages.poll(POLL_SECONDS):
                return cast(tuple[str, Any], self._messages.recv())
        except (EOFError, OSError):
            self.process.join(1)
            raise WorkerCrashed(_cause_of_death(self.process.exitcode)) from None
        return "waiting", None

    def kill(self) -> None:
        """Does not wait while its memory is freed."""
        self.process.kill()
        self._messages.close()

    def retire(self) -> None:
        """An idle worker may have died long ago, and its id be another process's. Once joined, it gets no signal."""
        self.process.join(0)
        self.kill()


class Spare:
    """Keeps one worker for the next stage. It has linked its loops and touched its pages, which a new one must do."""

    def __init__(self) -> None:
        self._worker: Worker | None = None
        self._lock = threading.Lock()

    def swap(self, worker: Worker | None) -> Worker | None:
        with self._lock:
            worker, self._worker = self._worker, worker
        return worker

    def close(self) -> None:
        if worker := self.swap(None):
            worker.retire()


@contextmanager
def working(stage: Stage, spare: Spare | None = None) -> Iterator[Worker]:
    """A worker that runs the stage. Without a `spare`, it is a new one and runs no other."""
    kept = spare.swap(None) if spare else None
    worker = kept if kept and kept.accepts(stage) else Worker(stage)
    try:
        yield worker
    except BaseException:
        worker.kill()
        worker.process.join()  # or it could still write to a folder that is about to be removed
        worker.process.close()
        raise
    if unwanted := spare.swap(worker) if spare else worker:
        unwanted.kill()


def _work(stage: Stage, connection: Connection) -> None:
    import pyarrow as pa

    from npuscope.columns.arrays import release_memory

    os.setpgid(0, 0)  # Ctrl-C must reach only the server, which then stops its workers
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.freeze()  # a collection would copy every page of the objects that it shares with its parent
    pa.set_cpu_count(usable_cores())
    with suppress(OSError):  # if the kernel must kill a process for memory, it takes a worker and not the server
        Path("/proc/self/oom_score_adj").write_text("1000")
    with suppress(EOFError, ConnectionError):
        while True:
            _run(stage, connection)
            release_memory()
            stage = connection.recv()


def _run(stage: Stage, sender: Connection) -> None:
    try:
        with naming_a_full_disk():
            sender.send(("result", stage(_throttled(lambda fraction: sender.send(("progress", fraction))))))
    except NpuscopeError as error:
        sender.send(("error", error))
    except (MemoryError, OSError) as error:
        if isinstance(error, MemoryError) or error.errno == errno.ENOMEM:
            sender.send(("error", LimitExceeded(OUT_OF_MEMORY)))
            return
        if not isinstance(error, FileNotFoundError):  # Deleting a profile takes its files from under its worker.
            log.exception("a worker could not use its files")
        sender.send(("error", WorkerCrashed(os.strerror(error.errno or errno.EIO))))
    except Exception as error:
        log.exception("a worker failed")
        message = f"The upload is damaged in a way that was not expected ({type(error).__name__}). Please report this."
        sender.send(("error", BadInput(message)))


def _throttled(progress: Progress) -> Progress:
    """Each message wakes the server, which then samples the worker's memory."""
    due = 0.0

    def report(fraction: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + POLL_SECONDS
            progress(fraction)

    return report


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGKILL)


def _cause_of_death(exit_code: int | None) -> str:
    if exit_code == -signal.SIGKILL:
        return "it was killed, which usually means that the machine ran out of memory"
    return f"signal {-exit_code}" if exit_code and exit_code < 0 else f"exit code {exit_code}"
