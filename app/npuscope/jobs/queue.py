"""The queue of uploads that wait to be decoded."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

from npuscope.errors import NpuscopeError
from npuscope.importer.pipeline import TABLES, ingest
from npuscope.jobs.isolation import Cancelled, Isolation, prepare_to_serve
from npuscope.jobs.outcomes import Outcomes
from npuscope.limits import Limits
from npuscope.storage.data_folder import DataFolder, naming_a_full_disk
from npuscope.storage.store import Store
from npuscope.storage.upload_files import list_files

log = logging.getLogger(__name__)

RETRY_SECONDS = 2


class LocalQueue:
    """Decodes on this machine. Profiles that are pending in the catalogue are submitted again at start-up."""

    def __init__(self, outcomes: Outcomes, store: Store, folder: DataFolder, limits: Limits, workers: int) -> None:
        self._outcomes, self._store, self._folder, self._limits = outcomes, store, folder, limits
        self._threads = ThreadPoolExecutor(workers, thread_name_prefix="queue")
        self._cancellations: dict[str, threading.Event] = {}
        prepare_to_serve()

    def submit(self, profile_id: str) -> None:
        cancelled = self._cancellations[profile_id] = threading.Event()
        self._threads.submit(self._run, profile_id, cancelled)

    def cancel(self, profile_id: str) -> None:
        if cancelled := self._cancellations.get(profile_id):
            cancelled.set()

    def close(self) -> None:
        for profile_id in list(self._cancellations):
            self.cancel(profile_id)
        self._threads.shutdown(cancel_futures=True)

    def _run(self, profile_id: str, cancelled: threading.Event) -> None:
        again = True
        while again and not cancelled.is_set():
            try:
                again = self._outcomes.start(profile_id) and self._attempt(profile_id, cancelled)
            except Cancelled:
                break
            except Exception:
                log.exception("the outcome of a job could not be recorded", extra={"profile": profile_id})
                cancelled.wait(RETRY_SECONDS)
        if self._cancellations.get(profile_id) is cancelled:
            del self._cancellations[profile_id]

    def _attempt(self, profile_id: str, cancelled: threading.Event) -> bool:
        """True if the job should be tried again."""
        run, progress = Isolation(self._limits, cancelled.is_set).run, self._outcomes.progress_recorder(profile_id)
        try:
            with naming_a_full_disk(), self._folder.scratch() as scratch:
                summary = ingest(list_files(self._store.upload(profile_id)), scratch, self._limits, run, progress)
                self._outcomes.succeed(profile_id, scratch / TABLES, summary)
        except NpuscopeError as error:
            return self._outcomes.fail(profile_id, error)
        return False
