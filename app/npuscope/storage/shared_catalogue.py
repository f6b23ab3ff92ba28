"""The catalogue of a cluster, in PostgreSQL."""

import logging
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import sqlalchemy as sa
from procrastinate.schema import SchemaManager
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy.dialects.postgresql import insert

from npuscope.errors import CannotStart, Unavailable
from npuscope.storage.catalogue import PROFILES, Catalogue, upgrade

log = logging.getLogger(__name__)

DATABASE_DOWN = "The database cannot be reached. Try again shortly."
# A primary that has become a read-only standby answers a write with an InternalError.
OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError, sa.exc.TimeoutError)
MIGRATION_LOCK = int.from_bytes(b"npuscope")
# A host that vanishes closes no connections, and without these a request would wait for it for many minutes.
TIMEOUTS = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 20_000}

UNDECODED = sa.table("undecoded_sources", sa.column("profile_id"), sa.column("build"), sa.column("number"))
SECRETS = sa.table("secrets", sa.column("name"), sa.column("value"))
QUEUE_MIGRATIONS = sa.table("queue_migrations", sa.column("name"))


class SharedCatalogue(Catalogue):
    def __init__(self, url: str) -> None:
        self.conninfo = _conninfo(url)
        engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=lambda: psycopg.connect(self.conninfo),
            isolation_level="AUTOCOMMIT",  # each change is one statement, and a read saves two round trips
            pool_pre_ping=True,
            pool_timeout=10,
            hide_parameters=True,
        )
        super().__init__(engine)

    def migrate(self) -> None:
        """Runs in one transaction under a lock, so several processes can start at once."""
        try:
            with self.engine.execution_options(isolation_level="READ COMMITTED").begin() as connection:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(MIGRATION_LOCK)))
                upgrade(connection)
                _upgrade_queue(connection)
        except (sa.exc.DBAPIError, psycopg.Error) as error:
            raise CannotStart(f"The database cannot be used: {_cause(error)}. Check NPUSCOPE_DATABASE_URL.") from None

    @contextmanager
    def connection(self) -> Iterator[sa.Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except OUTAGES as error:
            log.warning("the database is away", extra={"cause": _cause(error)})
            raise Unavailable(DATABASE_DOWN) from None

    def token(self) -> str:
        """The access token of every server that is not given one, made on first use."""
        with self.connection() as connection:
            fresh = insert(SECRETS).values(name="token", value=secrets.token_urlsafe(24))
            connection.execute(fresh.on_conflict_do_nothing())
            return str(connection.scalar(sa.select(SECRETS.c.value).where(SECRETS.c.name == "token")))

    def expect_sources(self, profile_id: str, build: str, count: int) -> None:
        """Nothing happens if the profile was deleted, or a later build has started."""
        numbers = sa.func.generate_series(0, count - 1)
        rows = sa.select(PROFILES.c.id, PROFILES.c.build, numbers).filter_by(id=profile_id, build=build)
        with suppress(sa.exc.IntegrityError), self.connection() as connection:
            connection.execute(sa.insert(UNDECODED).from_select(UNDECODED.c.keys(), rows))

    def mark_decoded(self, profile_id: str, build: str, number: int) -> int:
        """Returns how many sources of this build remain. Marking a source twice does no harm."""
        key = {"profile_id": profile_id, "build": build}
        with self.connection() as connection:
            connection.execute(sa.delete(UNDECODED).filter_by(**key, number=number))
            return connection.scalar(sa.select(sa.func.count()).select_from(UNDECODED).filter_by(**key)) or 0

    def drop_ended_sources(self) -> None:
        running = sa.exists().where(PROFILES.c.build == UNDECODED.c.build, PROFILES.c.status == "running")
        with self.connection() as connection:
            connection.execute(sa.delete(UNDECODED).where(~running))


def driver_connection(connection: sa.Connection) -> psycopg.Connection:
    driver = connection.connection.driver_connection
    assert isinstance(driver, psycopg.Connection)
    return driver


def _conninfo(url: str) -> str:
    """Checks the URL here, because libpq's error messages would quote the password."""
    malformed = CannotStart(
        "NPUSCOPE_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST:PORT/NAME. "
        "In the password, write @ as %40, / as %2F and % as %25."
    )
    url, is_postgres = re.subn(r"^postgres(ql)?(\+\w+)?://", "postgresql://", url.strip(), flags=re.IGNORECASE)
    try:
        fields = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        raise malformed from None
    password_misread = "@" in f"{fields.get('host')}{fields.get('dbname')}" or re.search(
        r"[^\d,]", str(fields.get("port", ""))
    )
    if password_misread or not is_postgres:
        raise malformed
    return make_conninfo("", **({"application_name": "npuscope"} | TIMEOUTS | fields))


def _upgrade_queue(connection: sa.Connection) -> None:
    """Procrastinate ships its schema and its migrations as SQL files, and leaves it to us to note which have run."""
    applied = set(connection.scalars(sa.select(QUEUE_MIGRATIONS.c.name)))
    new = sorted(path for path in Path(SchemaManager.get_migrations_path()).glob("*.sql") if path.name not in applied)
    for script in [path.read_text() for path in new] if applied else [SchemaManager.get_schema()]:
        driver_connection(connection).execute(script.encode())
    if new:
        connection.execute(sa.insert(QUEUE_MIGRATIONS).values([{"name": path.name} for path in new]))


def _cause(error: Exception) -> str:
    return str(getattr(error, "orig", error)).partition("\n")[0]
