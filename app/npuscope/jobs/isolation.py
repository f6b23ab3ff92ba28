"""Runs each stage of a job in a process of its own, under limits on time and memory.

This module loads neither Arrow nor the decoders, so the workers' process can be started before they are loaded.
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
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, TypeVar, cast

from npuscope.errors import BadInput, LimitExceeded, NpuscopeError, WorkerCrashed
from npuscope.importer.pipeline import Progress
from npuscope.jobs.memory_budget import OUT_OF_MEMORY, Crowded, MemoryBudget
from npuscope.limits import MIB, Limits
from npuscope.runtime.resources import usable_cores
from npuscope.storage.data_folder import naming_a_full_disk

log = logging.getLogger(__name__)
Result = TypeVar("Result")

POLL_SECONDS = 0.1
_BUDGET = MemoryBudget()
_ALLOCATOR = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(16 * MIB),
    "MALLOC_TRIM_THRESHOLD_": str(64 * MIB),
}
"""For glibc. A worker's threads share one heap, and large arrays go back to the system when they are freed."""
_CONTEXT = multiprocessing.get_context("forkserver")
# Without this, every worker would import the decoders, the main module and what libraries load on first use.
_PRELOADED = [__name__, "npuscope.importer.stages", "npuscope.cli.main", "numpy.ma"]
_CONTEXT.set_forkserver_preload(_PRELOADED)
ALL_LOOPS, CACHED_LOOPS = "npuscope.jobs.compiled_loops", "npuscope.jobs.cached_loops"


class Cancelled(Exception):
    """The job was stopped from outside."""


def warm_up(loops: str) -> None:
    """Starts the process that workers are forked from, which loads the decoders and these loops once for them all."""
    _CONTEXT.set_forkserver_preload([*_PRELOADED, loops])
    os.environ["PYTHONSAFEPATH"] = "1"  # or it would import any `npuscope` that lies in the working directory
    os.environ.update(_ALLOCATOR | dict(os.environ))
    with suppress(OSError):  # on a full disk. The first job tries again
        forkserver.ensure_running()


def compile_loops() -> None:
    """Fills the cache, so that no request waits for the compiler. Its memory goes with the process that runs it."""
    subprocess.run([sys.executable, "-P", "-c", f"import {ALL_LOOPS}"], check=False)


@cache
def prepare_to_serve() -> None:
    """Like `warm_up`, but waits until a worker can start with all its loops, even if no cache can hold them."""
    compile_loops()
    warm_up(ALL_LOOPS)
    with suppress(WorkerCrashed), _worker(id) as (worker, _):
        worker.join()


class Isolation:
    """One attempt at a job. Its stages share one time limit, and the first that fails stops the others."""

    def __init__(self, limits: Limits, cancelled: Callable[[], bool] = lambda: False) -> None:
        self._limits, self._cancelled = limits, cancelled
        self._deadline = time.monotonic() + limits.decode_seconds
        self._waited = 0.0  # the longest wait for memory, which does not count as decoding
        self._failure: Exception | None = None

    def run(self, stage: Callable[[Progress], Result], progress: Progress) -> Result:
        """Returns the picklable stage's result, or raises its NpuscopeError. If it dies, raises WorkerCrashed."""
        try:
            with suppress(Crowded):
                return self._run_once(stage, progress, alone=False)
            log.info("a stage will run again alone, because the workers together used too much memory")
            return self._run_once(stage, progress, alone=True)
        except Exception as error:
            self._failure = error
            raise

    def _run_once(self, stage: Callable[[Progress], Result], progress: Progress, *, alone: bool) -> Result:
        asked_at = time.monotonic()
        with _BUDGET.admitted(self._stop_if_unwanted, alone=alone), _worker(stage) as (worker, messages):
            self._waited = max(self._waited, time.monotonic() - asked_at)
            while True:
                self._stop_if_unwanted()
                if time.monotonic() > self._deadline + self._waited:
                    raise LimitExceeded(
                        f"Decoding took more than {self._limits.decode_seconds:,} seconds. "
                        "Send fewer ranks, or raise NPUSCOPE_MAX_DECODE_SECONDS."
                    )
                _BUDGET.check(worker.pid or 0, self._limits.decode_bytes)
                kind, value = _receive(worker, messages)
                if kind == "result":
                    return cast(Result, value)
                if kind == "error":
                    raise value
                if kind == "progress":
                    progress(value)

    def _stop_if_unwanted(self) -> None:
        if self._cancelled():
            raise Cancelled
        if self._failure:
            raise self._failure


@contextmanager
def _worker(stage: Callable[[Progress], Any]) -> Iterator[tuple[BaseProcess, Connection]]:
    messages, sender = _CONTEXT.Pipe(duplex=False)
    worker = _CONTEXT.Process(target=_work, args=(stage, sender), name="npuscope-worker")
    with messages:
        try:
            with sender:
                worker.start()
        except (OSError, EOFError) as error:
            raise WorkerCrashed("it could not be started") from error
        try:
            yield worker, messages
        except BaseException:
            worker.kill()
            worker.join()  # or it could still write to a folder that is about to be removed
            worker.close()
            raise
        worker.kill()  # Its work is done, so nothing waits while its memory is freed.


def _receive(worker: BaseProcess, messages: Connection) -> tuple[str, Any]:
    try:
        return cast(tuple[str, Any], messages.recv()) if messages.poll(POLL_SECONDS) else ("waiting", None)
    except (EOFError, OSError):
        worker.join(1)
        raise WorkerCrashed(_cause_of_death(worker.exitcode)) from None


def _work(stage: Callable[[Progress], Any], sender: Connection) -> None:
    import pyarrow as pa

    os.setpgid(0, 0)  # Ctrl-C must reach only the server, which then stops its workers
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    gc.freeze()  # a collection would copy every page of the objects that it shares with its parent
    pa.set_cpu_count(usable_cores())
    with suppress(OSError):  # if the kernel must kill a process for memory, it takes a worker and not the server
        Path("/proc/self/oom_score_adj").write_text("1000")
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
