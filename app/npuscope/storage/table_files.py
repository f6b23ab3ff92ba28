"""A folder of immutable Arrow files, with a header that lets damage be noticed."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import cache, partial
from pathlib import Path

import msgspec
import pyarrow as pa
from isal import isal_zlib

from npuscope.columns.arrays import is_empty, nulls
from npuscope.errors import Unavailable
from npuscope.schema.manifest import FORMAT_VERSION
from npuscope.schema.tables import EMPTY

HEADER, MANIFEST = "header.json", "manifest.json"
READ_BYTES = 1 << 20
_SCHEMA = b"schema"


class StaleTables(Exception):
    """The tables are old, missing or damaged, and must be rebuilt from the upload."""


class Header(msgspec.Struct):
    version: int
    checksums: dict[str, int] = {}
    empty: list[str] = []
    """A profile's tables that have no rows, as most do. They have no files."""


class TableWriter:
    """Writes tables in the background. The folder can be read only after `finish`.

    Nothing is flushed to the disk: what a power cut damages fails its checksum and is rebuilt.
    """

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        self._folder, self._threads = folder, ThreadPoolExecutor(4)
        self._checksums: dict[str, Future[int]] = {}
        self._empty: list[str] = []

    def add(self, tables: Mapping[str, pa.Table]) -> None:
        for name in sorted(tables, key=lambda name: (-tables[name].get_total_buffer_size(), name)):
            if name in EMPTY and not len(tables[name]):
                self._empty.append(name)
            else:
                path = self._folder / f"{name}.arrow"
                self._checksums[path.name] = self._threads.submit(_write_table, path, tables[name])

    def finish(self, manifest: object) -> None:
        (self._folder / MANIFEST).write_bytes(msgspec.json.encode(manifest))
        checksums = {name: written.result() for name, written in self._checksums.items()}
        checksums[MANIFEST] = _checksum(self._folder / MANIFEST)
        (self._folder / HEADER).write_bytes(msgspec.json.encode(Header(FORMAT_VERSION, checksums, self._empty)))

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)


def write_tables(folder: Path, manifest: object, tables: Mapping[str, pa.Table]) -> None:
    with closing(TableWriter(folder)) as writer:
        writer.add(tables)
        writer.finish(manifest)


def read_tables(folder: Path, *, verify: bool) -> tuple[bytes, dict[str, pa.Table]]:
    """The manifest's JSON and the memory-mapped tables, which stay readable if the folder is deleted."""
    try:
        header = msgspec.json.decode((folder / HEADER).read_bytes(), type=Header)
        if header.version > FORMAT_VERSION:
            raise Unavailable("This profile was stored by a newer npuscope. Upgrade this server to read it.")
        if header.version < FORMAT_VERSION or MANIFEST not in header.checksums:
            raise StaleTables
        if verify and any(_checksum(folder / name) != checksum for name, checksum in header.checksums.items()):
            raise StaleTables
        tables = {Path(name).stem: _mapped(folder / name) for name in header.checksums.keys() - {MANIFEST}}
        return (folder / MANIFEST).read_bytes(), tables | {name: EMPTY[name] for name in header.empty}
    except (FileNotFoundError, KeyError, msgspec.DecodeError, pa.ArrowInvalid) as error:
        raise StaleTables from error


def files_stamp(folder: Path) -> int:
    """Changes when any of the files is written to, replaced or removed."""
    try:
        states = {path: path.stat() for path in folder.iterdir()}
    except FileNotFoundError as error:
        raise StaleTables from error
    return hash(frozenset((path, state.st_ino, state.st_size, state.st_ctime_ns) for path, state in states.items()))


def _write_table(path: Path, table: pa.Table) -> int:
    """Returns the file's checksum."""
    table = _without_empty_columns(table).unify_dictionaries().combine_chunks()
    with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)
    return _checksum(path)


def _without_empty_columns(table: pa.Table) -> pa.Table:
    """They get Arrow's null type, which takes no room. The file's metadata holds the true schema."""
    if not any(map(is_empty, table.columns)):
        return table
    columns = [pa.nulls(len(table)) if is_empty(column) else column for column in table.columns]
    return pa.table(columns, table.column_names, metadata={_SCHEMA: table.schema.serialize().to_pybytes()})


def _mapped(path: Path) -> pa.Table:
    with pa.memory_map(str(path)) as file:
        table = pa.ipc.open_file(file).read_all()
    if _SCHEMA not in (table.schema.metadata or {}):
        return table
    schema = pa.ipc.read_schema(pa.py_buffer(table.schema.metadata[_SCHEMA]))
    empty = cache(partial(nulls, len(table)))
    columns = [one if one.type == kind else empty(kind) for one, kind in zip(table.columns, schema.types, strict=True)]
    return pa.table(columns, schema=schema)


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(READ_BYTES):
            checksum = isal_zlib.crc32(block, checksum)
    return checksum
