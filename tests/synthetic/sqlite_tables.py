"""Writes columns into SQLite in bulk."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from adbc_driver_sqlite import dbapi

from npuscope.columns.arrays import null_where

Table = Mapping[str, Any]


def write_tables(path: Path, tables: Mapping[str, Table], keys: Mapping[str, str]) -> None:
    """Tables from columns, with the primary keys in `keys`. A single number stands for a column of it."""
    with dbapi.connect(str(path)) as connection, connection.cursor() as cursor:
        for name, columns in tables.items():
            length = max(1 if isinstance(values, int) else len(values) for values in columns.values())
            table = pa.table(
                {key: np.full(length, one) if isinstance(one, int) else one for key, one in columns.items()}
            )
            declared = (
                f"{field.name} {_sql_type(field.type)}{' PRIMARY KEY' * (keys.get(name) == field.name)}"
                for field in table.schema
            )
            cursor.execute(f"CREATE TABLE {name} ({', '.join(declared)})")
            cursor.adbc_ingest(name, table, mode="append")
        connection.commit()


def _sql_type(kind: pa.DataType) -> str:
    return "TEXT" if pa.types.is_string(kind) else "NUMERIC" if pa.types.is_floating(kind) else "INTEGER"


def stacked_rows(*pieces: Table) -> dict[str, pa.Array]:
    """Rows of several kinds in one table. A column that a kind lacks is null there."""
    shapes = [np.shape(next(iter(piece.values()))) for piece in pieces]
    columns = {}
    for name in dict.fromkeys(name for piece in pieces for name in piece):
        parts = (
            np.broadcast_to(piece.get(name, -1), shape).ravel() for piece, shape in zip(pieces, shapes, strict=True)
        )
        values = np.concatenate(list(parts))
        columns[name] = null_where(values, values == -1)
    return columns
