"""Reads whole columns of an untrusted SQLite file into Arrow, on several threads."""

import sqlite3
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple

import adbc_driver_manager as adbc
import adbc_driver_sqlite
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import within
from npuscope.decoders.fields import LATEST_NS
from npuscope.errors import BadInput
from npuscope.schema.text import to_text
from npuscope.schema.upload import DecodeContext, UploadedFile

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
        connection.text_factory = to_text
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


Kind = Literal["integer", "time", "real", "text"]
Columns = Mapping[str, Kind]
Rows = dict[str, pa.Array]

DAMAGED = "The database is damaged or cut short. Copy or export it again."

# A SQLite column can hold any type in any row, and the driver wants one. A column that begins with nulls is taken for
# integers, so the other types have a stand-in for null. Text sorts after all numbers.
_EXPRESSIONS: dict[Kind, str] = {
    "integer": "CASE WHEN {0} < '' OR {0} GLOB '[0-9]*' OR {0} GLOB '-[0-9]*' THEN CAST({0} AS INTEGER) END",
    "time": "CAST({0} AS INTEGER)",
    "real": "CASE WHEN {0} < '' OR {0} GLOB '[0-9]*' THEN CAST({0} AS REAL) ELSE 9e999 END",
    "text": "ifnull(CAST({0} AS BLOB), x'')",
}
_ARROW_TYPES = {"integer": pa.int64(), "time": pa.int64(), "real": pa.float64(), "text": pa.binary()}
_ROWS_PER_PIECE = 200_000
_ROWS_PER_BATCH = 32_768
_MOST_PIECES = 64
_SMALLEST_ROW_BYTES = 6


class DamagedTable(Exception):
    pass


class Database:
    """A table or column that the file lacks reads as no rows or as nulls."""

    def __init__(self, file: UploadedFile, context: DecodeContext, threads: ThreadPoolExecutor) -> None:
        self._uri, self._threads, self._report = read_only_uri(file.location), threads, context.report
        # Pages that point at one another can make a small file yield rows without end.
        self._most_rows = file.size // _SMALLEST_ROW_BYTES
        self._pending: dict[str, tuple[Columns, list[Future[pa.Table]]]] = {}
        self.damaged: list[str] = []
        try:
            self.tables: dict[str, StoredTable] = stored_tables(file.location)
        except sqlite3.Error as error:
            raise BadInput(DAMAGED) from error

    def has(self, table: str, column: str) -> bool:
        return table in self.tables and column_key(column) in self.tables[table].columns

    def prefetch(self, wanted: Mapping[str, Columns]) -> None:
        """Starts reading, in the given order, so that the caller can work on one table while the next ones load."""
        for table, columns in wanted.items():
            present = {name: kind for name, kind in columns.items() if self.has(table, name)}
            ranges = self._row_ranges(table) if present else []
            limit = min(self._most_rows, 2 * self._most_rows // max(len(ranges), 1))
            pieces = [self._threads.submit(self._fetch, table, present, rows, limit) for rows in ranges]
            self._pending[table] = columns, pieces

    def read(self, table: str) -> Rows:
        """A prefetched table. A damaged one reads as empty, and is listed in `damaged`."""
        columns, pending = self._pending.pop(table)
        try:
            pieces = [piece for future in pending if len(piece := future.result())]
        except DamagedTable:
            self.damaged.append(table)
            pieces = []
        length = sum(map(len, pieces))
        rows = {}
        for name, kind in columns.items():
            chunks = [chunk for piece in pieces if name in piece.column_names for chunk in piece[name].chunks]
            rows[name] = _finished(pa.concat_arrays(chunks) if chunks else pa.nulls(length, _ARROW_TYPES[kind]), kind)
        return rows

    def has_rows(self, table: str) -> bool:
        return self._scalar(f'SELECT 1 FROM "{table}" NOT INDEXED LIMIT 1') is not None

    def _scalar(self, query: str) -> int | None:
        try:
            with closing(sqlite3.connect(self._uri, uri=True)) as connection:
                return next((int(row[0]) for row in connection.execute(query)), None)
        except sqlite3.Error:
            return None

    def _row_ranges(self, table: str) -> list[str]:
        """Conditions that divide a table between threads."""
        if not self.tables[table].has_rowid:
            return ["1"]
        first = self._scalar(f'SELECT rowid FROM "{table}" ORDER BY rowid LIMIT 1') or 0
        last = self._scalar(f'SELECT rowid FROM "{table}" ORDER BY rowid DESC LIMIT 1') or 0
        # Sparse ids, as in STRING_IDS, cannot be divided evenly.
        if not _ROWS_PER_PIECE < last - first < self._most_rows // 2:
            return ["1"]
        count = min((last - first) // _ROWS_PER_PIECE + 1, _MOST_PIECES)
        bounds = [first + (last + 1 - first) * index // count for index in range(count + 1)]
        return [f"rowid BETWEEN {low} AND {high - 1}" for low, high in pairwise(bounds)]

    def _fetch(self, table: str, columns: Columns, rows: str, limit: int) -> pa.Table:
        """Integer columns are taken at their word first, since checking each value takes a third longer."""
        stored = self.tables[table].columns
        expected = [_ARROW_TYPES[kind] for kind in columns.values()]
        for expressions in ({**_EXPRESSIONS, "integer": "{0}"}, _EXPRESSIONS):
            selected = ", ".join(
                expressions[kind].format("t." + _quoted(stored[column_key(name)])) for name, kind in columns.items()
            )
            with suppress(adbc.Error, pa.ArrowException, OSError, UnicodeDecodeError):
                piece = self._query(f'SELECT {selected} FROM "{table}" t NOT INDEXED WHERE {rows} LIMIT {limit}')
                if not len(piece) or (len(piece) < limit and piece.schema.types == expected):
                    return piece.rename_columns(list(columns))
        raise DamagedTable

    def _query(self, query: str) -> pa.Table:
        with (
            adbc_driver_sqlite.connect(self._uri) as database,
            adbc.AdbcConnection(database) as connection,
            adbc.AdbcStatement(connection) as statement,
        ):
            statement.set_options(**{adbc_driver_sqlite.StatementOptions.BATCH_ROWS.value: str(_ROWS_PER_BATCH)})
            statement.set_sql_query(query)
            stream, _ = statement.execute_query()
            with pa.RecordBatchReader.from_stream(stream) as reader:
                return reader.read_all()


@contextmanager
def open_database(file: UploadedFile, context: DecodeContext) -> Iterator[Database]:
    threads = ThreadPoolExecutor(context.cores)
    try:
        yield Database(file, context, threads)
    finally:
        threads.shutdown(cancel_futures=True)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _finished(column: pa.Array, kind: Kind) -> pa.Array:
    if kind == "time":
        return within(column, 1, LATEST_NS)
    if kind == "real":
        return pc.if_else(pc.is_finite(column), column, None)
    if kind == "text":
        return pa.array([(raw and to_text(raw)) or None for raw in column.to_pylist()], pa.string())
    return column
