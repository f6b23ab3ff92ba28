"""Records how the decoding of an upload goes, wherever it runs."""

import logging
import secrets
import time
from pathlib import Path
from typing import Any

from npuscope.errors import LimitExceeded, NpuscopeError, StoreRefused, WorkerCrashed
from npuscope.schema.manifest import FORMAT_VERSION
from npuscope.storage.catalogue import PENDING, PROFILES, Catalogue
from npuscope.storage.store import Store

log = logging.getLogger(__name__)

MOST_CRASHES = 3
PROGRESS_SECONDS = 0.25
BUILD_PREFIX = f"v{FORMAT_VERSION}-"


def new_build() -> str:
    return BUILD_PREFIX + secrets.token_hex(6)


class Outcomes:
    def __init__(self, catalogue: Catalogue, store: Store, profile_id: str, build: str | None) -> None:
        """With a `build`, nothing is recorded once a later build has started."""
        self._catalogue, self._store, self._id, self._build = catalogue, store, profile_id, build
        self._progress_due = time.monotonic() + PROGRESS_SECONDS

    def start(self) -> bool:
        """False if the profile was deleted or finished meanwhile."""
        return self._catalogue.update(self._id, when=PENDING, status="running", progress=0.0, build=self._build)

    def progress(self, fraction: float) -> None:
        if time.monotonic() >= self._progress_due:
            self.record(progress=round(fraction, 3))
            self._progress_due = time.monotonic() + PROGRESS_SECONDS

    def succeed(self, built: Path, summary: dict[str, Any]) -> None:
        """Stores the tables first. One update then makes the profile ready."""
        self._refuse_a_loss(summary)
        size = sum(file.stat().st_size for file in built.iterdir())
        self._store.keep_tables(self._id, built, self._build)
        ready = {"status": "ready", "progress": 1.0, "crashes": 0, "format_version": FORMAT_VERSION}
        if self.record(served_build=self._build, table_bytes=size, summary=summary, **ready):
            log.info("profile ready", extra={"profile": self._id})
        elif self._catalogue.get(self._id) is None:
            self._store.delete(self._id)

    def _refuse_a_loss(self, summary: dict[str, Any]) -> None:
        """A lowered limit can leave out one model or archive. Sound tables are worth more than such new ones."""
        entry = self._catalogue.get(self._id)
        served = entry.summary if entry and entry.has_tables else None
        if (
            served
            and not summary["complete"]
            and any(summary["counts"][name] < n for name, n in served["counts"].items())
        ):
            raise LimitExceeded(
                "The rebuild could read less than before, so the present tables are kept. Check whether a "
                "NPUSCOPE_MAX_* limit was lowered."
            )

    def fail(self, error: NpuscopeError, earlier_crashes: int) -> bool:
        """True if the job should be tried again. A profile whose earlier tables are sound becomes ready again."""
        message = str(error).replace("\0", "\N{REPLACEMENT CHARACTER}")  # PostgreSQL's text cannot hold it
        if isinstance(error, WorkerCrashed):
            log.warning("a worker crashed", extra={"profile": self._id, "cause": message})
            message = f"The worker crashed on this upload {MOST_CRASHES} times: {message}. Try sending fewer files."
        if isinstance(error, WorkerCrashed | StoreRefused) and earlier_crashes + 1 < MOST_CRASHES:
            return self.record(crashes=earlier_crashes + 1)
        entry = self._catalogue.get(self._id)
        failed: dict[str, Any] = {"status": "failed", "summary": {"failure": error.report}}
        state = {"status": "ready", "progress": 1.0} if entry and entry.has_tables else failed
        if self.record(error=message, error_kind=type(error).__name__, **state):
            log.info("decoding failed", extra={"profile": self._id, "cause": message})
        return False

    def record(self, **changes: Any) -> bool:
        is_current = [PROFILES.c.build == self._build] if self._build else []
        return self._catalogue.update(self._id, *is_current, when=PENDING, **changes)
