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
from npuscope.schema.upload import UploadedFile
from npuscope.storage.catalogue import OPENED, PENDING, PROFILES, REQUESTED
from npuscope.storage.shared_catalogue import DATABASE_DOWN, SharedCatalogue, driver_connection

Stage = Literal["plan", "decode", "finish"]

TASK = "ingest"
STAGE_ORDER: dict[Stage, int] = {"decode": 0, "plan": 1, "finish": 2}
"""Orders the jobs of one priority. A small upload is one `plan` job, and does not wait behind a large one's ranks."""
STAGES = len(STAGE_ORDER)
MAINTENANCE_PRIORITY = (REQUESTED + 1) * STAGES

_JOBS = sa.table(
    "procrastinate_jobs", sa.column("id"), sa.column("status"), sa.column("priority"), sa.column("args", JSONB)
)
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

    def end_of_job(self, profile_id: str) -> None:
        """A cluster's servers decode nothing."""

    def start_early(self, file: UploadedFile) -> None:
        return

    def defer(self, jobs: Sequence[Job], wait_seconds: int = 0) -> None:
        """Queues jobs of one stage and one profile in one transaction."""
        if entry := self._catalogue.get(jobs[0].profile_id):
            self._defer(jobs, entry.priority, wait_seconds)

    def _defer(self, jobs: Sequence[Job], priority: int, wait_seconds: int = 0) -> None:
        stage = jobs[0].stage
        with self._connection() as connection:
            self._app.configure_task(
                TASK,
                priority=priority * STAGES + STAGE_ORDER[stage],
                lock=jobs[0].build if stage == "finish" else None,  # two ranks that end together may both defer it
                schedule_in={"seconds": wait_seconds} if wait_seconds else None,
                connection=connection,
            ).batch_defer(*map(asdict, jobs))

    def promote(self, profile_id: str) -> None:
        in_background = profile_id == _JOB_PROFILE, _JOBS.c.priority < OPENED * STAGES
        with self._catalogue.connection() as connection:
            connection.execute(
                sa.update(_JOBS).where(*in_background).values(priority=_JOBS.c.priority + OPENED * STAGES)
            )

    def cancel(self, profile_id: str) -> None:
        with self._catalogue.connection() as connection:
            job_ids = connection.scalars(sa.select(_JOBS.c.id).where(profile_id == _JOB_PROFILE)).all()
        with self._connection() as driver:
            for job_id in job_ids:
                self._app.job_manager.cancel_job_by_id(job_id, abort=True, delete_job=True, connection=driver)

    def resubmit_forgotten(self) -> None:
        """Queues the pending profiles that have no job: after an upgrade, or if a process died before it added one."""
        forgotten = PROFILES.c.status.in_(PENDING), ~sa.exists().where(PROFILES.c.id == _JOB_PROFILE, _LIVE)
        newest_first = sa.select(PROFILES.c.id, PROFILES.c.priority).order_by(PROFILES.c.created_at.desc())
        with self._catalogue.connection() as connection:
            rows = connection.execute(newest_first.where(*forgotten)).all()
        for priority in {row.priority for row in rows}:
            self._defer([Job(row.id) for row in rows if row.priority == priority], priority)

    @contextmanager
    def _connection(self) -> Iterator[psycopg.Connection]:
        with self._catalogue.connection() as connection:
            try:
                yield driver_connection(connection)
            except ConnectorException as error:
                connection.invalidate()
                raise Unavailable(DATABASE_DOWN) from error
