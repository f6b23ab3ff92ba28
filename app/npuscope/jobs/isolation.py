"""Runs one job in a process of its own, under limits on time and memory."""

import errno
import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import psutil

from npuscope.errors import BadInput, LimitExceeded, NpuscopeError, WorkerCrashed
from npuscope.limits import Limits
from npuscope.runtime.processes import exit_with_parent
from npuscope.storage.data_folder import naming_a_full_disk

log = logging.getLogger(__name__)
Result = TypeVar("Result")
Progress = Callable[[float], None]

OUT_OF_MEMORY = "Decoding ran out of memory. Send fewer ranks, or raise NPUSCOPE_MAX_DECODE_BYTES if it is set."
POLL_SECONDS = 0.1
NICENESS = 10  # reads come first
_CONTEXT = multiprocessing.get_context("forkserver")
# What a worker would otherwise import anew for each job: the decoders, its job and the main module.
_CONTEXT.set_forkserver_preload(["npuscope.importer.pipeline", "npuscope.jobs.job", "npuscope.cli.main"])


class Cancelled(Exception):
    """The job was stopped from outside."""


def warm_up() -> None:
    """Starts the process that workers are forked from, which imports the decoders once for all of them."""
    os.environ["PYTHONSAFEPATH"] = "1"  # or it would import any `npuscope` that lies in the working directory
    forkserver.ensure_running()


def run_isolated(
    job: Callable[[Progress], Result], limits: Limits, progress: Progress, cancelled: threading.Event
) -> Result:
    """What the picklable `job` returns. Its NpuscopeError is raised here, and its death is WorkerCrashed."""
    messages, sender = _CONTEXT.Pipe(duplex=False)
    worker = _CONTEXT.Process(target=_work, args=(job, sender), name="npuscope-worker")
    deadline = time.monotonic() + limits.decode_seconds
    with messages:
        try:
            with sender:
                worker.start()
        except (OSError, EOFError) as error:
            raise WorkerCrashed("it could not be started") from error
        try:
            while not cancelled.is_set():
                if time.monotonic() > deadline:
                    raise LimitExceeded(
                        f"Decoding took more than {limits.decode_seconds:,} seconds. "
                        "Send fewer ranks, or raise NPUSCOPE_MAX_DECODE_SECONDS."
                    )
                if limits.decode_bytes and _memory_of(worker.pid) > limits.decode_bytes:
                    raise LimitExceeded(OUT_OF_MEMORY)
                was_alive = worker.is_alive()
                if not messages.poll(POLL_SECONDS):
                    if was_alive:
                        continue
                    raise EOFError  # its children hold the pipe open
                kind, value = messages.recv()
                if kind == "error":
                    raise value
                if kind == "result":
                    return value  # type: ignore[no-any-return]
                progress(value)
            raise Cancelled
        except EOFError:
            worker.join(1)
            raise WorkerCrashed(_cause_of_death(worker.exitcode)) from None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(worker.pid or 0, signal.SIGKILL)
            worker.kill()
            worker.join()
            worker.close()


def _work(job: Callable[[Progress], Any], sender: Connection) -> None:
    os.setpgid(0, 0)  # out of reach of Ctrl-C, and one signal ends its children too
    exit_with_parent()
    os.nice(NICENESS)
    try:
        with naming_a_full_disk():
            sender.send(("result", job(lambda fraction: sender.send(("progress", fraction)))))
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
    """Watched from outside, because under a kernel limit a thread can fail to start and leave the job hanging."""
    with suppress(psutil.NoSuchProcess):
        worker = psutil.Process(pid)
        usage = [process.memory_info() for process in (worker, *worker.children(recursive=True))]
        return sum(info.rss - getattr(info, "shared", 0) for info in usage)
    return 0


def _cause_of_death(exit_code: int | None) -> str:
    if exit_code == -signal.SIGKILL:
        return "it was killed, which usually means that the machine ran out of memory"
    return f"signal {-exit_code}" if exit_code and exit_code < 0 else f"exit code {exit_code}"
