"""Runs the reading of one file in a child process, under hard limits on its memory and processor time."""

import os
import pickle
import resource
import signal
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, TypeVar, cast

import psutil
import pyarrow as pa

from npuscope.errors import BadInput
from npuscope.limits import MIB

Result = TypeVar("Result")

SPARE_BYTES, BYTES_PER_BYTE = 256 * MIB, 20
SPARE_SECONDS, BYTES_PER_SECOND = 5, 10_000_000

_TOO_COSTLY = "Reading it took more {} than a snapshot of its size can need. Dump it again, with fewer max_entries."


def confined(work: Callable[[], Result], file_bytes: int) -> Result:
    """The result of `work`, or its error. If the child passes a limit or dies, only this file is lost."""
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # The child needs no other thread.
        child = os.fork()
    if not child:
        os.close(reading)
        _serve(work, file_bytes, writing)
    os.close(writing)
    outcome: object = None
    try:
        with os.fdopen(reading, "rb") as pipe, suppress(EOFError, pickle.UnpicklingError):
            outcome = pickle.load(pipe)  # Our own child wrote this.
    finally:
        os.kill(child, signal.SIGKILL)
        ending = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if outcome is None:
        raise BadInput(_TOO_COSTLY.format("time" if ending == -signal.SIGXCPU else "memory"))
    if isinstance(outcome, Exception):
        raise outcome
    return cast(Result, outcome)


def _serve(work: Callable[[], object], file_bytes: int, writing: int) -> NoReturn:
    try:
        # Arrow's default pool reserves address space by the gigabyte. A few calls use it whatever is set, so it
        # takes its first before the limit is measured.
        pa.allocate_buffer(1)
        pa.set_memory_pool(pa.system_memory_pool())
        _limit(resource.RLIMIT_CORE, 0)
        _limit(resource.RLIMIT_CPU, SPARE_SECONDS + file_bytes // BYTES_PER_SECOND)
        _limit(resource.RLIMIT_AS, psutil.Process().memory_info().vms + SPARE_BYTES + BYTES_PER_BYTE * file_bytes)
        try:
            outcome = work()
        except MemoryError:
            outcome = BadInput(_TOO_COSTLY.format("memory"))
        except Exception as error:
            error.add_note(traceback.format_exc())
            outcome = error
        with os.fdopen(writing, "wb", closefd=False) as pipe:
            pickle.dump(outcome, pipe, 5)
    finally:
        os._exit(0)


def _limit(which: int, most: int) -> None:
    """A limit that is already lower stays."""
    soft, hard = resource.getrlimit(which)
    resource.setrlimit(which, (most if soft == resource.RLIM_INFINITY else min(most, soft), hard))
