"""Streams chosen rows as CSV or Parquet, a batch at a time."""

import io
from collections.abc import Callable, Iterator
from pkgutil import resolve_name
from typing import Literal

import numpy as np
import orjson
import pyarrow as pa

from npuscope.columns.arrays import Ints, contiguous
from npuscope.columns.batches import split_by_size, text_sizes
from npuscope.columns.spreadsheets import without_formulas
from npuscope.limits import MIB
from npuscope.schema.json_values import Row
from npuscope.services.paging import Selection

Format = Literal["csv", "parquet"]

BATCH_ROWS, BATCH_BYTES = 1 << 15, 4 * MIB
_WRITERS = {"csv": "pyarrow.csv:CSVWriter", "parquet": "pyarrow.parquet:ParquetWriter"}
"""Loaded on first use, since Parquet's takes 10 MB."""


def stream_table(selection: Selection, sort: str | None, format: Format) -> Iterator[bytes]:
    """This is not a generator, so that a bad `sort` is refused before the reply begins."""
    return _chunks(*_chosen(selection, sort), format)


def whole_table(selection: Selection, sort: str | None) -> pa.Table:
    """What the Parquet file would hold."""
    table, rows = _chosen(selection, sort)
    pieces = list(batches(rows, lambda some: table_text_sizes(table, some))) or [rows]
    return pa.concat_tables(_batch(table, piece, "parquet") for piece in pieces)


def _chosen(selection: Selection, sort: str | None) -> tuple[pa.Table, Ints]:
    """A column that holds no value has the type that the list declares, so that it is the same for every profile."""
    table, rows, declared = selection.table, selection.rows(sort), selection.row_schema
    if selection.download_expanded:
        items = [_flat(item) for item in selection.items(rows)]
        table, rows = pa.Table.from_pylist(items) if items else declared.empty_table(), np.arange(len(rows))
    for place, column in enumerate(table.schema):
        if pa.types.is_null(column.type) and column.name in declared.names:
            table = table.set_column(place, column.name, pa.nulls(len(table), declared.field(column.name).type))
    return table, rows


def batches(rows: Ints, sizes: Callable[[Ints], Ints]) -> Iterator[Ints]:
    """Splits rows so that a batch is bounded both in rows and in the bytes that `sizes` gives for them."""
    for first in range(0, len(rows), BATCH_ROWS):
        some = rows[first : first + BATCH_ROWS]
        yield from (some[batch] for batch in split_by_size(sizes(some), BATCH_BYTES))


def table_text_sizes(table: pa.Table, rows: Ints) -> Ints:
    return sum((text_sizes(column, rows) for column in table.columns), np.zeros(len(rows), np.int64))


def _flat(item: Row) -> Row:
    return {
        key: orjson.dumps(value).decode() if isinstance(value, list | dict) else value for key, value in item.items()
    }


def _chunks(table: pa.Table, rows: Ints, format: Format) -> Iterator[bytes]:
    sink = io.BytesIO()
    with resolve_name(_WRITERS[format])(sink, _batch(table, rows[:0], format).schema) as writer:
        for batch in batches(rows, lambda some: table_text_sizes(table, some)):
            writer.write_table(_batch(table, batch, format))
            yield sink.getvalue()
            sink.seek(0)
            sink.truncate()
    yield sink.getvalue()


def _batch(table: pa.Table, rows: Ints, format: Format) -> pa.Table:
    columns = {"id": pa.array(rows)}
    for name in table.column_names:
        values = contiguous(table[name]).take(rows)
        values = without_formulas(values) if format == "csv" else values
        columns[name] = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    return pa.table(columns)
