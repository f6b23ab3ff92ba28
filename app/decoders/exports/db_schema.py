"""What an untrusted SQLite file holds. Only stored data is listed, so reading it runs none of the file's own code."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

MAGIC = b"SQLite format 3\0"
_MOST_TABLES = 1000


class StoredTable(NamedTuple):
    columns: dict[str, str]
    """Real names, by `column_key`."""
    has_rowid: bool


def read_only_uri(location: Path) -> str:
    """An immutable database needs no locks or side files, even if it was left in WAL mode."""
    return f"{location.resolve().as_uri()}?mode=ro&immutable=1"


def column_key(name: str) -> str:
    """Early releases wrote `allocation_time` for `allocationTime`."""
    return name.replace("_", "").lower()


def stored_tables(location: Path) -> dict[str, StoredTable]:
    """Tables by upper-case name, without views, virtual tables or generated columns. Raises sqlite3.Error."""
    with closing(sqlite3.connect(read_only_uri(location), uri=True)) as connection:
        connection.text_factory = lambda raw: raw.decode(errors="replace")
        try:
            found = connection.execute(
                "SELECT CAST(name AS TEXT), sql LIKE '%WITHOUT%ROWID%' FROM sqlite_master"
                " WHERE type = 'table' AND sql LIKE 'CREATE TABLE %' AND name NOT GLOB '*[^A-Za-z0-9_]*' LIMIT ?",
                (_MOST_TABLES,),
            ).fetchall()
        except UnicodeDecodeError as error:  # SQLite quotes the damaged schema in its message
            raise sqlite3.DatabaseError("malformed database schema") from error
        tables = {}
        for name, without_rowid in found:
            described = connection.execute(f'PRAGMA table_xinfo("{name}")').fetchall()
            every = {column_key(column) for _, column, *_ in described}
            stored = {column_key(column): column for _, column, *_, hidden in described if not hidden}
            tables[name.upper()] = StoredTable(stored, has_rowid=not without_rowid and "rowid" not in every)
        return tables
