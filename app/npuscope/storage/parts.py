"""Saves a decoded part, so that it can pass from one process or machine to another."""

from pathlib import Path

import msgspec
import pyarrow as pa

from npuscope.schema.part import Part
from npuscope.schema.report import Report
from npuscope.storage.table_files import read_tables, write_tables


def save_part(folder: Path, part: Part, report: Report) -> None:
    """Each table becomes a file, and the JSON of the rest holds its name."""
    tables: dict[str, pa.Table] = {}

    def name_table(table: pa.Table) -> str:
        tables[name := str(len(tables))] = table
        return name

    write_tables(folder, msgspec.to_builtins((part, report), enc_hook=name_table), tables)


def load_part(folder: Path) -> tuple[Part, Report]:
    saved, tables = read_tables(folder, verify=False)
    return msgspec.json.decode(saved, type=tuple[Part, Report], dec_hook=lambda _, name: tables[name])
