"""Runs each stage of a job in a process of its own, under limits on time and memory."""

import errno
import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager, suppress
from functools import cache
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar, cast

import psutil

from npuscope.errors import BadInput, LimitExceeded, NpuscopeError, WorkerCrashed
from npuscope.importer.pipeline import Progress
from npuscope.limits import Limits
from npuscope.runtime.processes import exit_with_parent
from npuscope.storage.data_folder import naming_a_full_disk

log = logging.getLogger(__name__)
Result = TypeVar("Result")

OUT_OF_MEMORY = "Decoding ran out of memory. Send fewer ranks, or raise NPUSCOPE_MAX_DECODE_BYTES if it is set."
POLL_SECONDS = 0.1
NICENESS = 10  # reads come first
_CONTEXT = multiprocessing.get_context("forkserver")
# Without this, every worker would import the decoders and the main module again.
_PRELOADED = [__name__, "npuscope.cli.main"]
_CONTEXT.set_forkserver_preload(_PRELOADED)


class Cancelled(Exception):
    """The job was stopped from outside."""


def warm_up() -> None:
    """Starts the process that workers are forked from, which imports the decoders once for all of them."""
    os.environ["PYTHONSAFEPATH"] = "1"  # or it would import any `npuscope` that lies in the working directory
    forkserver.ensure_running()


@cache
def prepare_to_serve() -> None:
    """Like `warm_up`, but also loads the trace scanner and waits for it, so that no request waits for a compiler."""
    _CONTEXT.set_forkserver_preload([*_PRELOADED, "npuscope.decoders.trace.read"])
    warm_up()
    with suppress(WorkerCrashed), _worker(id) as (worker, _):  # A worker can only start once everything is loaded.
        worker.join()


class Isolation:
    """One attempt at a job. Its stages share one time limit, and the first that fails stops the others."""

    def __init__(self, limits: Limits, cancelled: Callable[[], bool] = lambda: False) -> None:
        self._limits, self._cancelled = limits, cancelled
        self._deadline = time.monotonic() + limits.decode_seconds
        self._failure: Exception | None = None

    def run(self, stage: Callable[[Progress], Result], progress: Progress) -> Result:
        """Returns the picklable stage's result, or raises its NpuscopeError. If it dies, raises WorkerCrashed."""
        try:
            with _worker(stage) as (worker, messages):
                while True:
                    self._check(worker)
                    kind, value = _receive(worker, messages)
                    if kind == "result":
                        return cast(Result, value)
                    if kind == "error":
                        raise value
                    if kind == "progress":
                        progress(value)
        except Exception as error:
            self._failure = error
            raise

    def _check(self, worker: BaseProcess) -> None:
        limits = self._limits
        if self._cancelled():
            raise Cancelled
        if self._failure:
            raise self._failure
        if time.monotonic() > self._deadline:
            raise LimitExceeded(
                f"Decoding took more than {limits.decode_seconds:,} seconds. "
                "Send fewer ranks, or raise NPUSCOPE_MAX_DECODE_SECONDS."
            )
        if limits.decode_bytes and _memory_of(worker.pid) > limits.decode_bytes:
            raise LimitExceeded(OUT_OF_MEMORY)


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
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(worker.pid or 0, signal.SIGKILL)
            worker.kill()
            worker.join()
            worker.close()


def _receive(worker: BaseProcess, messages: Connection) -> tuple[str, Any]:
    was_alive = worker.is_alive()  # the pipe cannot tell, because a dead worker's children may hold it open
    with suppress(EOFError, OSError):
        if messages.poll(POLL_SECONDS):
            return cast(tuple[str, Any], messages.recv())
        if was_alive:
            return "waiting", None
    worker.join(1)
    raise WorkerCrashed(_cause_of_death(worker.exitcode))


def _work(stage: Callable[[Progress], Any], sender: Connection) -> None:
    os.setpgid(0, 0)  # Ctrl-C does not reach the new group, and one signal ends all of it
    exit_with_parent()
    os.nice(NICENESS)
    try:
        with naming_a_full_disk():
            sender.send(("result", stage(lambda fraction: sender.send(("progress", fraction)))))
    except NpuscopeError as error:
        sender.send(("error", error))
    except MemoryError:
        sender.send(("error", LimitExceeded(OUT_OF_MEMORY)))
    except BrokenProcessPool:
        sender.send(("error", WorkerCrashed("one of its processes died")))
    except OSError as error:
        log.exception("a worker could not use its files")
        sender.send(("error", WorkerCrashed(os.strerror(error.errno or errno.EIO))))
    except Exception as error:
        log.exception("a worker failed")
        message = f"The upload is damaged in a way that was not expected ({type(error).__name__}). Please report this."
        sender.send(("error", BadInput(message)))


def _memory_of(pid: int | None) -> int:
    """Memory is watched from outside. Under a kernel limit, a thread can fail to start and leave the job hanging."""
    with suppress(psutil.NoSuchProcess):
        worker = psutil.Process(pid)
        usage = [process.memory_info() for process in (worker, *worker.children(recursive=True))]
        return sum(info.rss - getattr(info, "shared", 0) for info in usage)
    return 0


def _cause_of_death(exit_code: int | None) -> str:
    if exit_code == -signal.SIGKILL:
        return "it was killed, which usually means that the machine ran out of memory"
    return f"signal {-exit_code}" if exit_code and exit_code < 0 else f"exit code {exit_code}"
