"""Decodes the catalogue's pending profiles on this machine, the most urgent first."""

import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from npuscope.errors import DiskFull, NpuscopeError, WorkerCrashed
from npuscope.importer.pipeline import TABLES, ingest
from npuscope.jobs.early_import import LEAST_BYTES, LocalEarlyImport
from npuscope.jobs.isolation import Cancelled, Isolation
from npuscope.jobs.outcomes import MOST_CRASHES, Outcomes, new_build
from npuscope.jobs.workers import prepare_to_serve
from npuscope.limits import Limits
from npuscope.schema.upload import UploadedFile
from npuscope.storage.catalogue import BACKGROUND, OPENED, REQUESTED, Catalogue, Entry
from npuscope.storage.data_folder import DataFolder, naming_a_full_disk
from npuscope.storage.store import Store
from npuscope.storage.upload_files import list_files

log = logging.getLogger(__name__)

RETRY_SECONDS = 2


class _Job(NamedTuple):
    entry: Entry
    cancelled: threading.Event
    ended: threading.Event


class LocalQueue:
    """Background rebuilds run one at a time on a thread of their own, so they never take an upload's worker."""

    def __init__(self, catalogue: Catalogue, store: Store, folder: DataFolder, limits: Limits, workers: int) -> None:
        self._catalogue, self._store, self._folder, self._limits = catalogue, store, folder, limits
        self._running: dict[str, _Job] = {}
        self._early: LocalEarlyImport | None = None
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._threads = [
            threading.Thread(target=self._work, args=[priorities], name="queue", daemon=True)
            for priorities in [(REQUESTED, OPENED)] * workers + [(OPENED, BACKGROUND)]
        ]

    def start(self) -> None:
        """A profile that is still `running` was being decoded when the server died, and may have been the cause."""
        prepare_to_serve()
        for entry in self._catalogue.entries("running"):
            outcomes = Outcomes(self._catalogue, self._store, entry.id, entry.build)
            with suppress(DiskFull):
                outcomes.fail(WorkerCrashed("the server died while it was being decoded"), entry.crashes)
                outcomes.record(status="queued")  # unless that was its last attempt
        for thread in self._threads:
            thread.start()

    def submit(self, profile_id: str) -> None:
        with self._changed:
            self._changed.notify_all()

    promote = submit

    def end_of_job(self, profile_id: str) -> threading.Event | None:
        job = self._running.get(profile_id)
        return job.ended if job else None

    def start_early(self, file: UploadedFile) -> LocalEarlyImport | None:
        with self._changed:
            if file.size < LEAST_BYTES or self._running or (self._early and self._early.thread.is_alive()):
                return None
            self._early = LocalEarlyImport(file, self._folder, self._limits, self._has_other_work)
            return self._early

    def _has_other_work(self, profile_id: str | None) -> bool:
        with self._changed:
            return self._closed.is_set() or bool(self._running.keys() - {profile_id})

    def _early_import_of(self, profile_id: str) -> LocalEarlyImport | None:
        early = self._early
        return early if early and early.profile_id == profile_id else None

    def cancel(self, profile_id: str) -> None:
        with self._changed:
            if job := self._running.get(profile_id):
                job.cancelled.set()
            elif early := self._early_import_of(profile_id):
                early.release()
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            for job in self._running.values():
                job.cancelled.set()
            self._changed.notify_all()
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join()

    def _work(self, priorities: Sequence[int]) -> None:
        while not self._closed.is_set():
            job = None
            try:
                if job := self._take(priorities):
                    self._attempt(job)
            except Exception as error:
                log.warning(
                    "a job could not be recorded", exc_info=not isinstance(error, DiskFull), extra={"cause": str(error)}
                )
                self._closed.wait(RETRY_SECONDS)
            if job:
                with self._changed:
                    if early := self._early_import_of(job.entry.id):
                        early.release()
                    del self._running[job.entry.id]
                    job.ended.set()
                    self._changed.notify_all()

    def _take(self, priorities: Sequence[int]) -> _Job | None:
        """Waits for a job that may start. None means that the queue is closed."""
        with self._changed:
            while not self._closed.is_set():
                entry = self._catalogue.next_pending(priorities, excluding=list(self._running))
                if entry and self._may_start(entry):
                    self._running[entry.id] = job = _Job(entry, threading.Event(), threading.Event())
                    self._changed.notify_all()
                    return job
                self._changed.wait()
        return None

    def _may_start(self, entry: Entry) -> bool:
        """An upload's last attempt runs alone, so that it never fails for crashes that another upload causes."""
        first = self._catalogue.next_pending((REQUESTED, OPENED, BACKGROUND), excluding=list(self._running)) or entry
        involved = [entry, first, *(job.entry for job in self._running.values())]
        if all(one.crashes < MOST_CRASHES - 1 for one in involved):
            return True
        return first.id == entry.id and not self._running

    def _attempt(self, job: _Job) -> None:
        outcomes = Outcomes(self._catalogue, self._store, job.entry.id, new_build())
        if not outcomes.start():
            return
        run = Isolation(self._limits, job.cancelled.is_set).run
        try:
            with naming_a_full_disk():
                early = self._early_import_of(job.entry.id)
                if early and (summary := early.take_over(job.cancelled.is_set, outcomes.progress)):
                    outcomes.succeed(early.scratch / TABLES, summary)
                    return
                with self._folder.scratch() as scratch:
                    files = list_files(self._store.upload(job.entry.id))
                    outcomes.succeed(scratch / TABLES, ingest(files, scratch, self._limits, run, outcomes.progress))
        except Cancelled:
            outcomes.record(status="queued")  # a clean stop is not a crash
        except (NpuscopeError, OSError) as error:
            cause = error if isinstance(error, NpuscopeError) else WorkerCrashed(error.strerror)
            if outcomes.fail(cause, job.entry.crashes):
                outcomes.record(status="queued")
