"""Operations on Arrow and numpy columns."""

import mmap
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import filterfalse
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from npuscope.runtime.resources import usable_cores

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

TEXT = pa.dictionary(pa.int32(), pa.string())
_FEW_LABELS = 6
"""Comparing a column with this many codes is quicker than looking each row up."""


def release_memory() -> None:
    """Gives the heap's holes back to the system. Those that one kind of work leaves seldom fit the next."""
    pa.default_memory_pool().release_unused()


def as_column(values: Any, kind: pa.DataType) -> pa.Array:
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        values = pa.array(values, pa.string() if kind == TEXT else None if isinstance(values, np.ndarray) else kind)
    if kind == TEXT and not pa.types.is_dictionary(values.type):
        values = values.cast(pa.string()).dictionary_encode()
    return values.cast(kind)


def contiguous(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The column in one piece, copied only if it has several."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def numbers(column: pa.Array | pa.ChunkedArray, null: float = -1) -> NDArray[Any]:
    """A numeric column as a read-only numpy array with `null` in the holes. A text column gives its codes."""
    array = contiguous(column)
    if pa.types.is_dictionary(array.type):
        array = array.indices
    result: NDArray[Any] = (array.fill_null(null) if array.null_count else array).to_numpy(zero_copy_only=False)
    return result


def is_empty(column: pa.Array | pa.ChunkedArray) -> bool:
    """A format leaves many columns of numbers and text without a value, and those need no memory."""
    return column.null_count == len(column) > 0 and (column.type == TEXT or pa.types.is_primitive(column.type))


def nulls(length: int, kind: pa.DataType) -> pa.Array:
    """An empty column, on pages that are never written."""
    zeros = [pa.py_buffer(mmap.mmap(-1, 8 * (length + 1), mmap.MAP_PRIVATE, mmap.PROT_READ))] * 2
    if kind == TEXT:
        return pa.DictionaryArray.from_buffers(kind, length, zeros, pa.array([], pa.string()), length)
    return pa.Array.from_buffers(kind, length, zeros, length)


def null_where(values: NDArray[Any], missing: Mask) -> pa.Array:
    array = pa.array(values)
    if not missing.any():
        return array
    is_known = pa.py_buffer(np.packbits(~missing, bitorder="little"))  # `mask=` takes ten times as long
    return pa.Array.from_buffers(array.type, len(array), [is_known, *array.buffers()[1:]])


def within(column: pa.Array | pa.ChunkedArray | NDArray[Any], low: int = 0, stop: int = 1 << 53) -> pa.Array:
    """The integers from `low` up to `stop`, and null for the others. The default suits counts and ids."""
    values = np.ascontiguousarray(column) if isinstance(column, np.ndarray) else numbers(column, low - 1)
    return null_where(values, (values < low) | (values >= stop))


def text(codes: NDArray[Any], labels: Sequence[str | None] | pa.Array) -> pa.Array:
    """The text column `labels[codes]`. A negative code or a label of None gives null; labels may repeat."""
    distinct = (labels if isinstance(labels, pa.Array) else pa.array(labels, pa.string())).dictionary_encode()
    return distinct.take(null_where(codes, codes < 0)).cast(TEXT)


def used_text(codes: Ints, labels: pa.Array) -> pa.Array:
    """A text column whose dictionary holds only the labels that it uses. A negative code gives null."""
    codes = np.maximum(codes, -1)
    is_used = np.zeros(len(labels) + 1, np.bool_)
    is_used[codes] = True
    places = np.append(np.cumsum(is_used[:-1], dtype=np.int32) - 1, np.int32(-1))
    return text(places.take(codes), labels.filter(is_used[:-1]))


def repeated_text(label: str | None, length: int) -> pa.Array:
    return text(np.zeros(length, np.int32), [label])


def matching(column: pa.Array | pa.ChunkedArray, test: Callable[[pa.Array], pa.Array]) -> Mask:
    """The rows of a text column that pass `test`, which sees each distinct label once. Nulls never pass."""
    array = as_column(contiguous(column), TEXT)
    passes = np.append(numbers(test(array.dictionary), False), False)
    if len(codes := np.flatnonzero(passes)) <= _FEW_LABELS:
        found, own = np.zeros(len(array), np.bool_), numbers(array) if len(codes) else codes
        for code in codes.tolist():
            found |= own == code
        return found
    result: Mask = passes.take(numbers(array))
    return result


def equals(column: pa.Array | pa.ChunkedArray, *wanted: str) -> Mask:
    """The rows of a text column that hold one of the wanted texts."""
    return matching(column, lambda labels: pc.is_in(labels, pa.array(wanted, pa.string())))


def json_objects(columns: Mapping[str, pa.Array | pa.ChunkedArray]) -> pa.Array:
    return joined_text("{", json_members(columns), "}")


def json_members(columns: Mapping[str, pa.Array | pa.ChunkedArray]) -> pa.Array:
    """For each row, what stands between the braces of its JSON object. From text and integers; nulls are left out."""
    members = []
    for key, column in columns.items():
        values = contiguous(column)
        if pa.types.is_integer(values.type):
            encoded = values.cast(pa.large_string())
        else:
            coded = as_column(values, TEXT)
            used = coded.indices.dictionary_encode()
            # orjson reserves kilobytes for each result, so each is copied to a string at once.
            quoted = [orjson.dumps(label).decode() for label in coded.dictionary.take(used.dictionary).to_pylist()]
            encoded = pa.array(quoted, pa.large_string()).take(used.indices)
        members.append(joined_text(f",{orjson.dumps(key).decode()}:", encoded).fill_null(""))
    return pc.ascii_ltrim(joined_text(*members), ",")


def joined_text(*pieces: pa.Array | str) -> pa.Array:
    """Row by row, the pieces one after another. Null where any is null."""
    typed = (pa.scalar(piece) if isinstance(piece, str) else piece for piece in (*pieces, ""))
    return pc.binary_join_element_wise(*(piece.cast(pa.large_string()) for piece in typed))


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    """Replaces the columns that exist and appends the others."""
    return pa.table({name: table[name] for name in table.column_names} | columns)


def reordered(table: pa.Table, order: Ints) -> pa.Table:
    if not len(table):
        return table
    rows, empty = pa.array(order), cache(partial(nulls, len(order)))
    with ThreadPoolExecutor(usable_cores()) as threads:
        taken = threads.map(lambda column: contiguous(column).take(rows), filterfalse(is_empty, table.columns))
        return pa.table(
            [empty(one.type) if is_empty(one) else next(taken) for one in table.columns], table.column_names
        )


def stacked(pieces: Sequence[pa.Table]) -> pa.Table:
    """Tables one under another. A column that some lack, such as a PMU metric, is null there."""
    return pa.concat_tables([piece for piece in pieces if len(piece)] or pieces[:1], promote_options="default")


def shifted(table: pa.Table, offsets: dict[str, int]) -> pa.Table:
    for index, column in enumerate(table.schema):
        if offset := offsets.get(column.name):
            table = table.set_column(index, column, pc.add(table.column(index), pa.scalar(offset, column.type)))
    return table


def relabel(column: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Applies a change to each distinct text, not to each row."""
    coded = contiguous(as_column(column, TEXT))
    if len(coded) < len(coded.dictionary):
        coded = used_text(numbers(coded), coded.dictionary)
    return text(numbers(coded), change(coded.dictionary))


def matches(column: pa.Array | pa.ChunkedArray, pattern: str) -> Mask:
    return matching(column, lambda labels: pc.match_substring_regex(labels, pattern))


def first_known(*columns: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Row by row, the first text that is not null."""
    coded = [contiguous(as_column(column, TEXT)) for column in columns]
    codes, offset = np.full(len(coded[0]), -1, np.int64), 0
    for column in coded:
        own = numbers(column)
        codes = np.where((codes < 0) & (own >= 0), own + offset, codes)
        offset += len(column.dictionary)
    return text(codes, pa.concat_arrays([column.dictionary for column in coded]))


def take(column: pa.Array, rows: NDArray[Any]) -> pa.Array:
    """`column[rows]`, with null for row -1."""
    return column.take(null_where(rows, rows < 0))
