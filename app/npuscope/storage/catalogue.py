"""The list of profiles and their states. Events are stored in tables, never here."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, get_args

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from npuscope.errors import CannotStart, DiskFull, WorkerCrashed
from npuscope.schema.manifest import FORMAT_VERSION
from npuscope.storage.data_folder import PRIVATE_FILE

log = logging.getLogger(__name__)

Status = Literal["queued", "running", "ready", "failed"]
PENDING: tuple[Status, ...] = ("queued", "running")
HIDDEN = "hidden"
"""The status while files are being stored or deleted. If that is interrupted, they are swept."""
ALL_STATUSES = (*get_args(Status), HIDDEN)

BACKGROUND, OPENED, REQUESTED = 0, 1, 2
"""Priorities: a rebuild that nobody waits for, one that a reader waits for, and an upload or `POST /rebuild`."""
QUEUED_AGAIN: dict[str, Any] = {"status": "queued", "progress": 0.0, "crashes": 0, "error": None, "error_kind": None}
_LARGEST_OFFSET = 2**31 - 1  # PostgreSQL is given it as an integer
_NO_ROOM = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "SQLITE_IOERR_SHMOPEN")


@dataclass(frozen=True)
class Entry:
    id: str
    name: str
    status: str
    created_at: float
    upload_bytes: int
    table_bytes: int = 0
    progress: float = 0.0
    crashes: int = 0
    error: str | None = None
    error_kind: str | None = None
    format_version: int | None = None
    summary: dict[str, Any] | None = None
    build: str | None = None
    """The latest attempt at decoding. No other attempt may change the entry."""
    served_build: str | None = None
    """The attempt whose tables are served. It stays the same until a rebuild succeeds or they are found damaged."""
    priority: int = REQUESTED

    @property
    def has_tables(self) -> bool:
        return self.served_build is not None and (self.format_version or 0) >= FORMAT_VERSION

    @property
    def was_ever_ready(self) -> bool:
        return self.format_version is not None


# The migrations declare the columns' types. Queries need to know only which one is JSON.
PROFILES = sa.table(
    "profiles", *(sa.column(field.name, sa.JSON if field.name == "summary" else None) for field in fields(Entry))
)
_VISIBLE = PROFILES.c.status != HIDDEN
_BY_ID = sa.select(PROFILES).where(PROFILES.c.id == sa.bindparam("id"), _VISIBLE)


class Catalogue:
    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine

    @classmethod
    def in_file(cls, path: Path) -> "Catalogue":
        path.touch(PRIVATE_FILE)
        try:
            return cls._open_file(path, exclusive=False)
        except DiskFull:
            log.warning("the disk is full")
        try:
            # Connections share an index file, which needs room. A single exclusive connection keeps it in memory.
            return cls._open_file(path, exclusive=True)
        except DiskFull:
            raise CannotStart(f"The disk has no room to create or upgrade {path}. Free one megabyte on it.") from None

    @classmethod
    def _open_file(cls, path: Path, *, exclusive: bool) -> "Catalogue":
        pool = {"pool_size": 1, "max_overflow": 0} if exclusive else {}
        catalogue = cls(
            sa.create_engine(sa.URL.create("sqlite", database=str(path)), connect_args={"timeout": 60}, **pool)
        )
        if exclusive:
            sa.event.listen(
                catalogue.engine, "connect", lambda driver, _: driver.execute("PRAGMA locking_mode = EXCLUSIVE")
            )
        try:
            with catalogue.connection() as connection:
                upgrade(connection)
            with catalogue.connection() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        except sa.exc.DatabaseError as error:
            catalogue.close()
            remedy = "Move that file away, and the profiles are listed again from their uploads."
            raise CannotStart(f"The catalogue {path} cannot be read: {error.orig}. {remedy}") from error
        except BaseException:
            catalogue.close()  # an open connection would leave SQLite's side files in a refused folder
            raise
        return catalogue

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def connection(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.begin() as connection:
                yield connection
        except sa.exc.OperationalError as error:
            if getattr(error.orig, "sqlite_errorname", "") in _NO_ROOM:
                raise DiskFull from error
            raise

    def add(self, entry: Entry) -> None:
        with self.connection() as connection:
            connection.execute(sa.insert(PROFILES), vars(entry))

    def get(self, profile_id: str) -> Entry | None:
        with self.connection() as connection:
            row = connection.execute(_BY_ID, {"id": profile_id}).first()
        return _entry(row) if row else None

    def update(
        self, profile_id: str, *conditions: sa.ColumnElement[bool], when: Sequence[str] = (), **changes: Any
    ) -> bool:
        """Changes a visible profile, or one whose status is in `when`. False if there is none, or a condition fails."""
        condition = sa.and_(PROFILES.c.status.in_(when) if when else _VISIBLE, *conditions)
        with self.connection() as connection:
            statement = sa.update(PROFILES).where(PROFILES.c.id == profile_id, condition).values(changes)
            return connection.execute(statement).rowcount > 0

    def queue_outdated(self) -> None:
        """Queues background rebuilds for old tables, and for profiles that a failed rebuild left without tables.

        A profile whose rebuild crashed is left alone, because it might take the machine down at every start.
        """
        column = PROFILES.c
        is_old = (column.status == "ready") & (column.format_version < FORMAT_VERSION)
        is_lost = (
            (column.status == "failed")
            & column.format_version.is_not(None)
            & (column.error_kind != WorkerCrashed.__name__)
        )
        with self.connection() as connection:
            changes = QUEUED_AGAIN | {"priority": BACKGROUND, "served_build": None}
            connection.execute(sa.update(PROFILES).where(is_old | is_lost).values(changes))

    def next_pending(self, priorities: Sequence[int], excluding: Collection[str]) -> Entry | None:
        """The most urgent one. Requests are served oldest first, and other rebuilds newest first."""
        column = PROFILES.c
        waiting = column.status.in_(PENDING), column.priority.in_(priorities), column.id.not_in(excluding)
        age = sa.case((column.priority == REQUESTED, column.created_at), else_=-column.created_at)
        with self.connection() as connection:
            row = connection.execute(
                sa.select(PROFILES).where(*waiting).order_by(column.priority.desc(), age).limit(1)
            ).first()
        return _entry(row) if row else None

    def count_requested(self) -> int:
        """The pending profiles that count against the queue's limit."""
        requested = PROFILES.c.status.in_(PENDING), PROFILES.c.priority == REQUESTED
        with self.connection() as connection:
            return connection.scalar(sa.select(sa.func.count(PROFILES.c.id)).where(*requested)) or 0

    def remove(self, profile_id: str) -> None:
        with self.connection() as connection:
            connection.execute(sa.delete(PROFILES).where(PROFILES.c.id == profile_id))

    def entries(
        self, *statuses: str, name: str = "", sort: str = "created_at", first: int = 0, limit: int | None = None
    ) -> list[Entry]:
        """The profiles with one of these statuses, or all visible ones. A `sort` that starts with - descends."""
        column = PROFILES.c[sort.removeprefix("-")]
        statement = (
            sa.select(PROFILES).where(*_filters(statuses, name)).offset(min(first, _LARGEST_OFFSET)).limit(limit)
        )
        with self.connection() as connection:
            rows = connection.execute(statement.order_by(column.desc() if sort[0] == "-" else column, PROFILES.c.id))
            return [_entry(row) for row in rows]

    def count(self, *statuses: str, name: str = "") -> int:
        with self.connection() as connection:
            return connection.scalar(sa.select(sa.func.count(PROFILES.c.id)).where(*_filters(statuses, name))) or 0


def upgrade(connection: sa.Connection) -> None:
    config = Config()
    config.set_main_option("script_location", "npuscope.storage:migrations")
    config.attributes["connection"] = connection
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise CannotStart("The catalogue was written by a newer npuscope. Upgrade to open it.") from error


def _entry(row: Sequence[Any]) -> Entry:
    """A summary in an old format may have other fields, so it is left out."""
    entry = Entry(*row)
    is_old = entry.format_version is not None and entry.format_version < FORMAT_VERSION
    return replace(entry, summary=None) if is_old else entry


def _filters(statuses: Sequence[str], name: str) -> list[sa.ColumnElement[bool]]:
    return [PROFILES.c.status.in_(statuses) if statuses else _VISIBLE, PROFILES.c.name.icontains(name, autoescape=True)]
