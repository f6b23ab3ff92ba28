"""Records how the decoding of an upload goes, wherever it runs."""

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from npuscope.errors import NpuscopeError, WorkerCrashed
from npuscope.schema.manifest import FORMAT_VERSION
from npuscope.storage.catalogue import PENDING, Catalogue
from npuscope.storage.store import Store

log = logging.getLogger(__name__)

MOST_CRASHES = 3
PROGRESS_SECONDS = 0.25


class Outcomes:
    def __init__(self, catalogue: Catalogue, store: Store, build: str | None = None) -> None:
        """With a `build`, nothing is recorded once a later build has started."""
        self._catalogue, self._store, self._build = catalogue, store, build

    def start(self, profile_id: str) -> bool:
        """False if the profile was deleted or finished meanwhile."""
        return self._catalogue.update(profile_id, when=PENDING, status="running", progress=0.0, build=self._build)

    def progress(self, profile_id: str, fraction: float) -> None:
        self._record(profile_id, progress=round(fraction, 3))

    def progress_recorder(self, profile_id: str) -> Callable[[float], None]:
        due = time.monotonic() + PROGRESS_SECONDS

        def record(fraction: float) -> None:
            nonlocal due
            if time.monotonic() >= due:
                self.progress(profile_id, fraction)
                due = time.monotonic() + PROGRESS_SECONDS

        return record

    def succeed(self, profile_id: str, built: Path, summary: dict[str, Any]) -> None:
        """Stores the tables first. One update then makes the profile ready."""
        size = sum(file.stat().st_size for file in built.iterdir())
        self._store.keep_tables(profile_id, built, self._build)
        ready = {"status": "ready", "progress": 1.0, "crashes": 0, "format_version": FORMAT_VERSION}
        if self._record(profile_id, table_bytes=size, summary=summary, **ready):
            log.info("profile ready", extra={"profile": profile_id})
        elif self._catalogue.get(profile_id) is None:
            self._store.delete(profile_id)

    def fail(self, profile_id: str, error: NpuscopeError, earlier_crashes: int | None = None) -> bool:
        """True if the job should be tried again. In a cluster, each job of an upload counts its own crashes."""
        message = str(error).replace("\0", "\N{REPLACEMENT CHARACTER}")  # PostgreSQL's text cannot hold it
        if isinstance(error, WorkerCrashed) and (entry := self._catalogue.get(profile_id)):
            log.warning("a worker crashed", extra={"profile": profile_id, "cause": message})
            crashes = (entry.crashes if earlier_crashes is None else earlier_crashes) + 1
            if crashes < MOST_CRASHES:
                return self._record(profile_id, crashes=crashes)
            message = f"The worker crashed on this upload {MOST_CRASHES} times: {message}. Try sending fewer files."
        if self._record(profile_id, status="failed", error=message, error_kind=type(error).__name__):
            log.info("profile failed", extra={"profile": profile_id, "cause": message})
        return False

    def _record(self, profile_id: str, **changes: Any) -> bool:
        return self._catalogue.update(profile_id, when=PENDING, of_build=self._build, **changes)
