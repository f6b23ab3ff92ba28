"""Runs each stage of a job in a worker process, under limits on time and memory."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

from npuscope.errors import LimitExceeded
from npuscope.importer.pipeline import Progress
from npuscope.jobs.memory_budget import Crowded, MemoryBudget
from npuscope.jobs.workers import Spare, working
from npuscope.limits import Limits

log = logging.getLogger(__name__)
Result = TypeVar("Result")

_BUDGET = MemoryBudget()


class Cancelled(Exception):
    """The job was stopped from outside."""


class Isolation:
    """One attempt at a job. Its stages share one time limit, and the first that fails stops the others."""

    def __init__(
        self, limits: Limits, cancelled: Callable[[], bool] = lambda: False, spare: Spare | None = None
    ) -> None:
        self._limits, self._cancelled, self._spare = limits, cancelled, spare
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
        with _BUDGET.admitted(self._stop_if_unwanted, alone=alone), working(stage, self._spare) as worker:
            self._waited = max(self._waited, time.monotonic() - asked_at)
            while True:
                self._stop_if_unwanted()
                if time.monotonic() > self._deadline + self._waited:
                    raise LimitExceeded(
                        f"Decoding took more than {self._limits.decode_seconds:,} seconds. "
                        "Send fewer ranks, or raise NPUSCOPE_MAX_DECODE_SECONDS."
                    )
                _BUDGET.check(worker.process.pid or 0, self._limits.decode_bytes)
                kind, value = worker.receive()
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
