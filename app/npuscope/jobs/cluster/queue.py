"""A cluster's jobs, kept by Procrastinate in the catalogue's database."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import Literal

import psycopg
import sqlalchemy as sa
from procrastinate import App, SyncPsycopgConnector
from procrastinate.exceptions import ConnectorException
from sqlalchemy.dialects.postgresql import JSONB

from npuscope.errors import Unavailable
from npuscope.storage.catalogue import PENDING, PROFILES
from npuscope.storage.shared_catalogue import DATABASE_DOWN, SharedCatalogue, driver_connection

Stage = Literal["plan", "decode", "finish"]

TASK = "ingest"
PRIORITIES: dict[Stage, int] = {"decode": 0, "plan": 1, "finish": 2}
"""A small upload is one `plan` job, and does not wait behind the ranks of a large one."""

_JOBS = sa.table("procrastinate_jobs", sa.column("id"), sa.column("status"), sa.column("args", JSONB))
_JOB_PROFILE = _JOBS.c.args["profile_id"].astext
_LIVE = sa.cast(_JOBS.c.status, sa.Text).in_(["todo", "doing"])


@dataclass(frozen=True)
class Job:
    """Running a job twice does no harm."""

    profile_id: str
    stage: Stage = "plan"
    build: str = ""
    """A `plan` job starts a new build each time it runs."""
    sources: int = 0
    number: int = 0
    crashes: int = 0


class SharedQueue:
    """Uses the catalogue's connections."""

    def __init__(self, catalogue: SharedCatalogue) -> None:
        self._catalogue = catalogue
        self._app = App(connector=SyncPsycopgConnector())

    def submit(self, profile_id: str) -> None:
        with suppress(Unavailable):  # it is pending in the catalogue, where `resubmit_forgotten` will find it
            self.defer([Job(profile_id)])

    def defer(self, jobs: Sequence[Job]) -> None:
        """Queues jobs of one stage in one transaction."""
        stage = jobs[0].stage
        lock = jobs[0].build if stage == "finish" else None  # two ranks that end together may both defer it
        with self._connection() as connection:
            task = self._app.configure_task(TASK, priority=PRIORITIES[stage], lock=lock, connection=connection)
            task.batch_defer(*map(asdict, jobs))

    def cancel(self, profile_id: str) -> None:
        with self._catalogue.connection() as connection:
            job_ids = connection.scalars(sa.select(_JOBS.c.id).where(profile_id == _JOB_PROFILE)).all()
        with self._connection() as driver:
            for job_id in job_ids:
                self._app.job_manager.cancel_job_by_id(job_id, abort=True, delete_job=True, connection=driver)

    def resubmit_forgotten(self) -> None:
        """Queues the pending profiles that have no job, because a process died before it could add one."""
        forgotten = PROFILES.c.status.in_(PENDING), ~sa.exists().where(PROFILES.c.id == _JOB_PROFILE, _LIVE)
        with self._catalogue.connection() as connection:
            profile_ids = connection.scalars(sa.select(PROFILES.c.id).where(*forgotten)).all()
        for profile_id in profile_ids:
            self.submit(profile_id)

    @contextmanager
    def _connection(self) -> Iterator[psycopg.Connection]:
        with self._catalogue.connection() as connection:
            try:
                yield driver_connection(connection)
            except ConnectorException as error:
                connection.invalidate()
                raise Unavailable(DATABASE_DOWN) from error
