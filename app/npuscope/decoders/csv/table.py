"""Reads an exported CSV file as exact, typed columns, also after a spreadsheet has saved it."""

import codecs
import re
from collections.abc import Callable
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from npuscope.columns.arrays import TEXT, Mask, as_column, contiguous, null_where, numbers, within
from npuscope.columns.decimals import scaled_integers
from npuscope.decoders.csv.header import Column, find_header
from npuscope.decoders.fields import LATEST_NS, device_ids, known
from npuscope.errors import BadInput
from npuscope.limits import MIB
from npuscope.schema.text import ENCODING, ERRORS
from npuscope.schema.upload import DecodeContext, Files, UploadedFile

_DECIMALS = {"ns": 0, "us": 3, "ms": 6, "s": 9}
_BYTES = {"b": 1, "byte": 1, "bytes": 1, "kb": 1 << 10, "mb": 1 << 20, "gb": 1 << 30}
_BILLION = 10**9
_GROUPED = r"^-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
_POINT_GROUPED = r"^-?[1-9]\d{0,2}(\.\d{3})+$|^[^.]*$"
_DECIMAL_COMMA = re.compile(rb"[;\t|][\d.]+,\d+[;\t|\r\n]")
_SPACES = "[ \u00a0\u202f']"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_ORIGINAL = "Upload the file as the profiler wrote it."

# A spreadsheet keeps 15 digits, which is 10 µs of Unix time. This many such times in a row are no coincidence.
_SPREADSHEET_STEP_NS, _COINCIDENCE = 10_000, 8
_EPOCH_NS = 10**18


def read_tables(files: Files, context: DecodeContext, read: Callable[["CsvTable"], pa.Table]) -> list[pa.Table]:
    """The rows of each file. They are usually slices of one table. An unreadable file costs only itself."""
    found, causes = [], []
    for file in files:
        try:
            found.append(read(CsvTable(file, context)))
        except BadInput as error:
            if len(files) == 1:
                raise
            causes.append(context.report.refuse([file], error))
    if not found:
        raise BadInput(" ".join(causes))
    for cause in causes:
        context.report.note("unreadable-file", cause=cause)
    return found


class CsvTable:
    """Columns are asked for by key, with alternative spellings. One that the file lacks is all null."""

    def __init__(self, file: UploadedFile, context: DecodeContext) -> None:
        self.file, self._report = file, context.report
        with file.location.open("rb") as stream:
            head = file.head()
            header = find_header(head)
            if header is None:
                raise BadInput(f"Its header is not that of a profiler's CSV file. {_ORIGINAL}")
            self.columns, self._delimiter = header.columns, header.delimiter
            self._has_decimal_commas = header.delimiter != "," and bool(_DECIMAL_COMMA.search(head))
            self._kept_as_text: list[bool] = []
            stream.seek(header.body_offset)
            cells = self._read_cells(stream, context.cores) if header.body_offset < file.size else []
        filled = np.zeros(len(cells[0]) if cells else 0, bool)
        for column in cells:
            filled |= numbers(pc.binary_length(column)) > 0
        if not filled.any():
            raise BadInput("It has a header but no complete rows. The profiler recorded nothing of this kind.")
        self._cells = cells if filled.all() else [column.filter(pa.array(filled)) for column in cells]
        self.length = int(filled.sum())

    def _read_cells(self, stream: BinaryIO, cores: int) -> list[pa.Array]:
        ragged = []

        def skip(row: csv.InvalidRow) -> str:
            ragged.append(bool(row.text.strip(self._delimiter + " \t\x1a")))
            return "skip"

        names = [str(index) for index in range(len(self.columns))]
        try:
            table = csv.read_csv(
                codecs.EncodedFile(stream, "utf-8", ENCODING, ERRORS),
                csv.ReadOptions(column_names=names, use_threads=cores > 1, block_size=8 * MIB),
                csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True, invalid_row_handler=skip),
                csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid as error:
            raise BadInput(f"It is not well-formed CSV. {_ORIGINAL}") from error
        self._report.note("csv-ragged-row", sum(ragged), file=self.file.path)
        self._kept_as_text = [bool(pc.any(pc.ends_with(column[:100], "\t")).as_py()) for column in table.columns]
        return [pc.ascii_trim_whitespace(column) for column in table.columns]

    def has(self, *keys: str) -> bool:
        return self._find(keys) is not None

    def is_filled_with(self, key: str, value: str) -> bool:
        index = self._find((key,))
        return index is not None and bool(pc.all(pc.equal(self._cells[index], value)).as_py())

    def text(self, *keys: str) -> pa.Array:
        return as_column(self._values(self._find(keys)), TEXT)

    def integers(self, *keys: str) -> pa.Array:
        return self._scaled(self._find(keys), 0)

    def devices(self) -> pa.Array:
        """From `NPU:3`, or else from a bare number."""
        cells = pc.coalesce(self._values(self._find(("devicetype", "device"))), self._values(self._find(("deviceid",))))
        coded = cells.dictionary_encode()
        ids = scaled_integers(pc.replace_substring_regex(coded.dictionary, r"(?i)^(NPU|Ascend):\s*", ""), 0)
        return device_ids(ids.take(coded.indices))

    def durations(self, *keys: str, default_unit: str = "us") -> pa.Array:
        index = self._find(keys)
        return within(self._scaled(index, self._unit(index, _DECIMALS, default_unit)), stop=LATEST_NS)

    def times(self, *keys: str) -> pa.Array:
        """Unix nanoseconds. Early releases wrote them as such, with no unit in the header."""
        index = self._find(keys)
        times = self.durations(*keys, default_unit="ns")
        if index is not None:
            self._refuse_rounded_times(self.columns[index], self._values(index), times)
        return times

    def sizes(self, *keys: str, megabyte: int = _BYTES["mb"]) -> pa.Array:
        index = self._find(keys)
        unit = self._unit(index, _BYTES | {"mb": megabyte}, "kb")
        billionths = self._scaled(index, 9)
        units, fraction = np.divmod(numbers(billionths, 0), _BILLION)
        sizes = units * unit + (fraction * unit + _BILLION // 2) // _BILLION
        return null_where(sizes, numbers(billionths.is_null()))

    def measurements(self, index: int) -> pa.Array:
        numerals = self._numerals(index)
        try:
            values = numerals.cast(pa.float64())
        except pa.ArrowInvalid:
            values = pc.if_else(pc.match_substring_regex(numerals, _NUMBER), numerals, None).cast(pa.float64())
            self._warn_of_lost_numbers(index, values.null_count - numerals.null_count)
        return pc.if_else(pc.is_finite(values), values, None)

    def complete_rows(self, what: str, *required: pa.Array) -> Mask:
        complete: Mask = np.logical_and.reduce([numbers(column.is_valid()) for column in required])
        if not complete.any():
            raise BadInput(f"None of its rows has a readable {what}. {_ORIGINAL}")
        self._report.note("csv-incomplete-row", (~complete).sum(), file=self.file.path, what=what)
        return complete

    def _find(self, keys: tuple[str, ...]) -> int | None:
        return next((index for key in keys for index, column in enumerate(self.columns) if column.key == key), None)

    def _values(self, index: int | None) -> pa.Array:
        return pa.nulls(self.length, pa.string()) if index is None else contiguous(known(self._cells[index]))

    def _unit(self, index: int | None, units: dict[str, int], default: str) -> int:
        unit = default if index is None else self.columns[index].unit or default
        if index is not None and unit not in units:
            raise BadInput(f"The unit of its column {self.columns[index].title[:80]!r} is unknown. {_ORIGINAL}")
        return units[unit]

    def _scaled(self, index: int | None, decimals: int) -> pa.Array:
        if index is None:
            return pa.nulls(self.length, pa.int64())
        numerals = self._numerals(index)
        values = scaled_integers(numerals, decimals)
        self._warn_of_lost_numbers(index, values.null_count - numerals.null_count)
        return values

    def _warn_of_lost_numbers(self, index: int, count: int) -> None:
        self._report.note("csv-unreadable-number", count, file=self.file.path, column=self.columns[index].title[:80])

    def _numerals(self, index: int) -> pa.Array:
        """Numbers with a decimal point. Each column is judged alone: a spreadsheet leaves tab-ended times as text."""
        values = self._values(index)
        if self._has_decimal_commas and not self._kept_as_text[index]:
            values = pc.replace_substring_regex(values, _SPACES, "")
            if pc.all(pc.match_substring_regex(values, _POINT_GROUPED)).as_py():
                values = pc.replace_substring(values, ".", "")
        with_comma = values.filter(pc.match_substring(values, ","))
        if not len(with_comma):
            return values
        if pc.all(pc.match_substring_regex(with_comma, _GROUPED)).as_py():
            if pc.any(pc.match_substring_regex(values, r"\.|,.*,")).as_py():
                return pc.replace_substring(values, ",", "")
            if self._delimiter == ",":
                raise BadInput(
                    f"{with_comma[0].as_py()!r} under {self.columns[index].title[:80]!r} could have a decimal comma or"
                    f" a thousands separator. {_ORIGINAL}"
                )
        ungrouped = pc.if_else(pc.match_substring(values, ","), pc.replace_substring(values, ".", ""), values)
        return pc.replace_substring(ungrouped, ",", ".")

    def _refuse_rounded_times(self, column: Column, written: pa.Array, times: pa.Array) -> None:
        values = numbers(times)
        rounded = (values >= _EPOCH_NS) & (values % _SPREADSHEET_STEP_NS == 0)
        suspects = written.filter(pa.array(rounded))
        scientific = suspects.filter(pc.match_substring(suspects, "e+", ignore_case=True))
        all_rounded = rounded.sum() == (values >= 0).sum() and len(suspects.unique()) >= _COINCIDENCE
        if len(scientific) or (all_rounded and not pc.any(pc.match_substring_regex(suspects, r"\.000")).as_py()):
            example = (scientific if len(scientific) else suspects)[0].as_py()
            raise BadInput(
                f"A spreadsheet has rounded its times, as in {example[:40]} under {column.title[:80]!r}, and they"
                f" cannot be recovered. {_ORIGINAL}"
            )
