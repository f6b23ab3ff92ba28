"""Streams chosen rows as CSV or Parquet, a batch at a time."""

import io
from collections.abc import Iterator
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from npuscope.columns.arrays import Ints, contiguous
from npuscope.services.paging import Selection

Format = Literal["csv", "parquet"]

BATCH_ROWS = 1 << 15

_FORMULA = r"^(\s*[=+\-@]|[\t\r\n])"


def stream_table(selection: Selection, sort: str | None, format: Format) -> Iterator[bytes]:
    """A bad `sort` is refused here, before the reply begins."""
    return _pieces(selection.table, selection.rows(sort if selection.table.num_columns else None), format)


def _pieces(table: pa.Table, rows: Ints, format: Format) -> Iterator[bytes]:
    sink = io.BytesIO()
    open_writer = pyarrow.csv.CSVWriter if format == "csv" else pyarrow.parquet.ParquetWriter
    with open_writer(sink, _batch(table, rows[:0], format).schema) as writer:
        for first in range(0, len(rows), BATCH_ROWS):
            writer.write_table(_batch(table, rows[first : first + BATCH_ROWS], format))
            yield sink.getvalue()
            sink.seek(0)
            sink.truncate()
    yield sink.getvalue()


def _batch(table: pa.Table, rows: Ints, format: Format) -> pa.Table:
    columns = {"id": pa.array(rows)}
    for name in table.column_names:
        values = contiguous(table[name]).take(rows)
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        if format == "csv" and values.type in (pa.string(), pa.large_string()):
            values = pc.replace_substring_regex(values, _FORMULA, r"'\1")  # a spreadsheet would run it
        columns[name] = values
    return pa.table(columns)
