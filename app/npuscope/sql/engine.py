"""Runs queries on DuckDB. Only the sandbox's process imports this module."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import duckdb
import pyarrow as pa
from duckdb.func import ARROW, SPECIAL

from npuscope.errors import BadRequest, LimitExceeded
from npuscope.sql.functions import Ancestry, ArgsColumn
from npuscope.sql.messages import OUT_OF_MEMORY
from npuscope.sql.stored import ARGS, stored_table

_SETTINGS: dict[str, bool | str] = {
    "allow_community_extensions": False,
    "allow_persistent_secrets": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,  # or a query could name this module's variables
    "temp_directory": "",
}
_LOCKING = """
    SET enable_progress_bar = false;
    SET enable_external_access = false;
    SET disabled_filesystems = 'LocalFileSystem';
    SET lock_configuration = true;
"""
_UNLOADED = "unloaded_table_"
_BATCH_ROWS = 122_880  # DuckDB gives each batch of a table to one thread
_LONGEST_MESSAGE = 4000


class Engine:
    def __init__(
        self,
        tables: Mapping[str, pa.Table],
        stored: Sequence[str],
        lists: Sequence[str],
        fetch_list: Callable[[str], pa.Table],
        *,
        threads: int,
        memory_bytes: int,
    ) -> None:
        """Each table starts as a view of something missing. DuckDB's error then says which ones a query needs."""
        self._unloaded = {name: partial(self._load_stored, name) for name in stored}
        self._unloaded |= {name: partial(self._load_list, name) for name in lists}
        self._tables, self._fetch_list = tables, fetch_list
        self._db = db = duckdb.connect(config={**_SETTINGS, "threads": threads, "memory_limit": f"{memory_bytes}B"})
        placeholder = pa.table({"DESCRIBE lists the columns": [0]})
        for name in self._unloaded:
            db.register(_UNLOADED + name, placeholder)
            db.execute(f'CREATE VIEW "{name}" AS FROM "{_UNLOADED}{name}"').unregister(_UNLOADED + name)
        self._define("unpack_args", ArgsColumn(tables[ARGS]).take, "INTEGER", "JSON")
        self._define("ancestors", Ancestry(tables["slices"]["parent"]).of, "BIGINT", "INTEGER[]")
        db.execute(_LOCKING)

    def run(self, query: str, most_rows: int, most_bytes: int) -> tuple[pa.Table, bool]:
        """The first rows of the result, and whether there are more."""
        try:
            with self._bound(query).to_arrow_reader(min(most_rows + 1, _BATCH_ROWS)) as reader:
                return _first_rows(reader, most_rows, most_bytes)
        except (duckdb.Error, pa.ArrowException, OSError) as error:  # Arrow wraps an error that comes mid-stream
            if isinstance(error, duckdb.OutOfMemoryException) or str(error).startswith("Out of Memory Error"):
                raise LimitExceeded(OUT_OF_MEMORY) from None
            if str(error).startswith("Permission Error"):
                raise BadRequest("A query can read only this profile's tables: no file and no network.") from None
            raise BadRequest(str(error)[:_LONGEST_MESSAGE]) from None

    def _bound(self, query: str) -> duckdb.DuckDBPyRelation:
        if "\0" in query:  # DuckDB would ignore the rest
            raise BadRequest("The query holds a null character. Remove it.")
        statements = self._db.extract_statements(query)
        if len(statements) != 1:
            raise BadRequest(f"Send one statement. This query has {len(statements)}.")
        if statements[0].type != duckdb.StatementType.SELECT:
            hint = " A PIVOT must list its values with IN." if "pivot" in query.lower() else ""
            raise BadRequest(f"A query must only read: use SELECT, WITH, DESCRIBE, SUMMARIZE or SHOW.{hint}")
        while True:
            try:
                return self._db.sql(query)
            except (duckdb.CatalogException, duckdb.BinderException) as error:
                missing = re.search(rf"{_UNLOADED}(\w+)", str(error))
                if not missing or missing[1] not in self._unloaded:
                    self._db.execute(query)  # This fails in the same way, but its message shows the place.
                    raise
            self._unloaded[missing[1]]().create_view(missing[1])
            del self._unloaded[missing[1]]

    def _load_stored(self, name: str) -> duckdb.DuckDBPyRelation:
        table = stored_table(self._tables, name)
        relation = self._db.from_arrow(pa.Table.from_batches(table.to_batches(_BATCH_ROWS), table.schema))
        unpacked = f"* REPLACE (unpack_args(coalesce({ARGS} + 1, 0)) AS {ARGS})"
        return relation.project(unpacked) if ARGS in relation.columns else relation

    def _load_list(self, name: str) -> duckdb.DuckDBPyRelation:
        return self._db.from_arrow(self._fetch_list(name))

    def _define(self, name: str, function: Callable[[pa.ChunkedArray], pa.Array], takes: str, gives: str) -> None:
        self._db.create_function(name, function, [takes], gives, type=ARROW, null_handling=SPECIAL)


def _first_rows(reader: pa.RecordBatchReader, most_rows: int, most_bytes: int) -> tuple[pa.Table, bool]:
    batches = []
    for batch in reader:
        kept = batch.slice(0, most_rows)
        while len(kept) and kept.nbytes > most_bytes:
            kept = kept.slice(0, len(kept) // 2)
        batches.append(kept)
        if len(kept) < len(batch):
            return pa.Table.from_batches(batches, reader.schema), True
        most_rows, most_bytes = most_rows - len(kept), most_bytes - kept.nbytes
    return pa.Table.from_batches(batches, reader.schema), False
