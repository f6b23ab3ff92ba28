"""Filters, sorts and pages any table. The time for any page is linear in the table's length."""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict, Field

from npuscope.columns.arrays import TEXT, Ints, Mask, as_column, contiguous, equals, matching, numbers
from npuscope.columns.sorting import ranked
from npuscope.errors import BadRequest
from npuscope.schema.json_values import LARGEST_JSON_INTEGER, Row, exact
from npuscope.storage.profile import require_row

Integer = Annotated[int, Field(ge=-LARGEST_JSON_INTEGER, le=LARGEST_JSON_INTEGER)]
Text = Annotated[str, Field(max_length=4096)]
NameFragment = Annotated[Text | None, Field(description="Part of the name, in any letter case.")]
Sort = Annotated[Text | None, Field(description="A field's name, after a `-` for descending order. Nulls come last.")]
Item = TypeVar("Item")

LARGEST_PAGE = 10_000


class Query(BaseModel):
    """The parameters of a question. Unknown ones are refused: ignoring a misspelt filter gives a wrong answer."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class PageQuery(Query):
    limit: int = Field(100, ge=1, le=LARGEST_PAGE)
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,15}$", description="The `next` of the previous page.")
    sort: Sort = None

    @property
    def first(self) -> int:
        return int(self.cursor or 0)

    def sort_field(self, sortable: Collection[str]) -> str | None:
        name = self.sort.removeprefix("-") if self.sort else None
        if name is not None and name not in sortable:
            raise BadRequest(f"Cannot sort by {name!r}. Use one of: {', '.join(sortable)}.")
        return name

    def reply(self, items: list[Row], total: int) -> Row:
        stop = self.first + self.limit
        return {"items": items, "total": total, "next": str(stop) if stop < total else None}


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    total: int = Field(description="How many items match, on all pages together.")
    next: str | None = Field(description="The `cursor` of the next page; null on the last.")


class Filter(Query):
    """The parameters that choose the rows of a list."""

    def conditions(self, table: pa.Table, *, skip: Collection[str] = ()) -> list[Mask]:
        """A condition for each parameter that was given, except those in `skip`. `condition` has the rules."""
        given = self.model_dump(exclude={*PageQuery.model_fields, *skip}, exclude_none=True)
        return [condition(table, name, value) for name, value in given.items()]


@dataclass(frozen=True)
class Selection:
    """The rows of a table that meet every condition. A row's `id` is its position in the table."""

    table: pa.Table
    conditions: Sequence[Mask] = ()
    default_sort: str | None = None
    expand: Callable[[Row], Row] = lambda row: row
    """Turns a row into its JSON item. It runs only for the rows of one page, so it may look things up."""
    page_fields: Row = field(default_factory=dict)
    """What a page holds besides `items`, `total` and `next`."""
    download_only: Sequence[str] = ()
    """Columns that pages leave out."""
    download_expanded: bool = False
    """Downloads hold the expanded items, with nested values as JSON text. This suits short lists only."""
    row_schema: pa.Schema = field(default_factory=lambda: pa.schema([]))
    """The declared fields of an item. `Listing.download` fills it in."""

    def page(self, query: PageQuery) -> Row:
        rows, total = self._sorted_rows(self.table.drop_columns(self.download_only), query)
        return query.reply(self.items(rows), total) | self.page_fields

    def items(self, rows: Ints | Sequence[int]) -> list[Row]:
        return [self.expand(row) for row in records(self.table.drop_columns(self.download_only), rows)]

    def item(self, row: int, what: str) -> Row:
        require_row(self.table, row, what)
        return self.items([row])[0]

    def rows(self, sort: str | None) -> Ints:
        return self._sorted_rows(self.table, PageQuery.model_construct(limit=len(self.table), sort=sort))[0]

    def _sorted_rows(self, table: pa.Table, query: PageQuery) -> tuple[Ints, int]:
        """The rows of one page, and the number of rows on all pages."""
        query = query if query.sort else query.model_copy(update={"sort": self.default_sort})
        name = query.sort_field(dict.fromkeys(["id", *table.column_names]))
        descending, stop = (query.sort or "").startswith("-"), query.first + query.limit
        rows = rows_where(len(table), *self.conditions)
        if name in (None, "id"):
            return (rows[::-1] if descending else rows)[query.first : stop], len(rows)
        keys = _sort_keys(table[name], descending)
        return rows[ranked(keys[rows] if self.conditions else keys, query.first, stop)], len(rows)


def condition(table: pa.Table, name: str, value: Any) -> Mask:
    """The rows that pass one parameter of a filter. Unless a rule below applies, the column must equal the value."""
    if name == "name":
        return containing(table[name], value)
    if name == "start_ns":  # The row overlaps the window. An instant counts as one nanosecond long.
        passes: Mask = numbers(table[name]) + np.maximum(numbers(table["duration_ns"]), 1) > value
        return passes
    if name == "end_ns":
        return numbers(pc.less(table["start_ns"], value), False)
    if name.startswith(("min_", "max_")):
        compare = pc.greater_equal if name.startswith("min_") else pc.less_equal
        return numbers(compare(table[name[4:]], value), False)
    return equal_to(table[name], value)


def containing(column: pa.ChunkedArray, fragment: str) -> Mask:
    """The rows whose text contains `fragment`, in any letter case. An empty fragment keeps every row."""
    if not fragment:
        return np.ones(len(column), np.bool_)
    return matching(column, lambda labels: pc.match_substring(labels, fragment, ignore_case=True))


def rows_where(length: int, *conditions: Mask) -> Ints:
    return np.flatnonzero(functools.reduce(np.logical_and, conditions)) if conditions else np.arange(length)


def records(table: pa.Table, rows: Ints | Sequence[int]) -> list[Row]:
    """The rows as dicts. An integer too large for JSON becomes null; only damaged input has one."""
    indices = pa.array(rows, pa.int64())
    columns, taken = {"id": indices.to_pylist()}, table.take(indices)
    for name, column in zip(taken.column_names, taken.columns, strict=True):
        kind = column.type
        values = (contiguous(column).dictionary_decode() if pa.types.is_dictionary(kind) else column).to_pylist()
        too_large = pa.types.is_int64(kind) and max(map(abs, filter(None, values)), default=0) > LARGEST_JSON_INTEGER
        columns[name] = exact(values) if too_large else values
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def equal_to(column: pa.ChunkedArray, value: Any) -> Mask:
    return equals(column, value) if isinstance(value, str) else numbers(pc.equal(column, value), False)


def _sort_keys(column: pa.ChunkedArray, descending: bool) -> Ints:
    values = contiguous(column)
    if pa.types.is_floating(values.type) or values.type == pa.uint64():
        keys = numbers(pc.rank(values, tiebreaker="dense")).astype(np.int64)
    elif pa.types.is_integer(values.type) or pa.types.is_boolean(values.type):
        keys = numbers(values.cast(pa.int64()))
    else:
        values = as_column(values, TEXT)
        ranks = np.append(numbers(pc.rank(values.dictionary, tiebreaker="dense")).astype(np.int64), 0)
        keys = ranks.take(numbers(values))
    keys = ~keys if descending else keys
    return np.where(numbers(values.is_null()), np.iinfo(np.int64).max, keys) if values.null_count else keys
