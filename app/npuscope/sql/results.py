"""A query's result in each format."""

import base64
import math
from contextlib import suppress
from decimal import Decimal
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from npuscope.columns.spreadsheets import without_formulas
from npuscope.errors import BadRequest
from npuscope.schema.json_values import LARGEST_JSON_INTEGER, Row
from npuscope.sql.messages import FileFormat


def tidied(table: pa.Table) -> pa.Table:
    """Numbers repeated names, which pandas and polars refuse, and makes DuckDB's 128-bit sums plain integers."""
    columns: dict[str, pa.ChunkedArray] = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_decimal(column.type) and not column.type.scale:
            with suppress(pa.ArrowInvalid):
                column = column.cast(pa.int64())
        distinct, number = name, 0
        while distinct in columns or (number and distinct in table.column_names):
            number += 1
            distinct = f"{name}_{number}"
        columns[distinct] = column
    return pa.table(columns)


def as_reply(table: pa.Table, *, truncated: bool) -> Row:
    rows = [list(row) for row in zip(*map(_json_values, table.columns), strict=True)]
    return {"columns": table.column_names, "rows": rows, "truncated": truncated}


def as_file(table: pa.Table, format: FileFormat) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    if format == "arrow":
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
    elif format == "csv":
        names = without_formulas(pa.array(table.column_names)).to_pylist()
        pyarrow.csv.write_csv(pa.table([_cells(column) for column in table.columns], names), sink)
    else:
        try:
            pyarrow.parquet.write_table(table, sink)
        except pa.ArrowNotImplementedError as error:
            raise BadRequest(f"Parquet cannot hold a column's type. Cast it to VARCHAR. {error}") from None
    return sink.getvalue()


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if _is_number(column.type) or column.type in (pa.bool_(), pa.string(), pa.large_string()):
        return without_formulas(column)
    texts = [one if one is None or isinstance(one, str) else orjson.dumps(one).decode() for one in _json_values(column)]
    return without_formulas(pa.array(texts, pa.large_string()))


def _json_values(column: pa.ChunkedArray) -> list[Any]:
    if pa.types.is_timestamp(column.type):  # in UTC. Looking up a time zone would need a file
        column = column.cast(pa.timestamp(column.type.unit)).cast(pa.string())
    try:
        values: list[Any] = column.to_pylist()
    except (ValueError, OverflowError, OSError, pa.ArrowException):
        raise BadRequest(f"A value of the type {column.type} cannot be given as text. Cast it to VARCHAR.") from None
    return values if column.type in (pa.string(), pa.large_string(), pa.int32()) else list(map(_json_value, values))


def _json_value(value: Any) -> Any:
    """A number that JSON clients would round or refuse is given as text."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, int):
        return value if abs(value) <= LARGEST_JSON_INTEGER else str(value)
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) and abs(int(value)) <= LARGEST_JSON_INTEGER else str(value)
    if isinstance(value, list | tuple):
        return list(map(_json_value, value))
    if isinstance(value, dict):
        return {key: _json_value(item) for key, item in value.items()}
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)
