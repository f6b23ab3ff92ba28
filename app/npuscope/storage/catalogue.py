"""The list of profiles and their states. Events are stored in tables, never here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, get_args

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from npuscope.errors import CannotStart, DiskFull
from npuscope.storage.data_folder import PRIVATE_FILE

Status = Literal["queued", "running", "ready", "failed"]
PENDING: tuple[Status, ...] = ("queued", "running")
HIDDEN = "hidden"
"""The status while files are being stored or deleted. If that is interrupted, they are swept."""
ALL_STATUSES = (*get_args(Status), HIDDEN)

_LARGEST_OFFSET = 2**31 - 1  # PostgreSQL is given it as an integer
_NO_ROOM = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")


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
    """In a cluster, the latest attempt at decoding. It names the tables, and no other attempt may change the entry."""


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
        catalogue = cls(sa.create_engine(sa.URL.create("sqlite", database=str(path)), connect_args={"timeout": 60}))
        try:
            with catalogue.connection() as connection:
                upgrade(connection)
            with catalogue.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        except sa.exc.DatabaseError as error:
            remedy = "Move that file away, and the profiles are listed again from their uploads."
            raise CannotStart(f"The catalogue {path} cannot be read: {error.orig}. {remedy}") from error
        finally:
            catalogue.close()  # an open connection would leave SQLite's side files in a refused folder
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
        return Entry(*row) if row else None

    def update(self, profile_id: str, *, when: Sequence[str] = (), of_build: str | None = None, **changes: Any) -> bool:
        """Changes a visible profile, or one whose status is in `when`. False if there is none."""
        condition = PROFILES.c.status.in_(when) if when else _VISIBLE
        if of_build:
            condition &= PROFILES.c.build == of_build
        with self.connection() as connection:
            statement = sa.update(PROFILES).where(PROFILES.c.id == profile_id, condition).values(changes)
            return connection.execute(statement).rowcount > 0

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
            return [Entry(*row) for row in rows]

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


def _filters(statuses: Sequence[str], name: str) -> list[sa.ColumnElement[bool]]:
    return [PROFILES.c.status.in_(statuses) if statuses else _VISIBLE, PROFILES.c.name.icontains(name, autoescape=True)]
