"""Filters, sorts and pages any table, in time linear in its length at any depth."""

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict, Field

from npuscope.columns.arrays import TEXT, Ints, Mask, as_column, contiguous, matching, numbers
from npuscope.columns.sorting import ranked
from npuscope.errors import BadRequest
from npuscope.schema.json_values import LARGEST_JSON_INTEGER, Row

Integer = Annotated[int, Field(ge=-LARGEST_JSON_INTEGER, le=LARGEST_JSON_INTEGER)]
Text = Annotated[str, Field(max_length=4096)]


class Query(BaseModel):
    """A misspelt filter is refused: ignoring it would give a wrong answer."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class PageQuery(Query):
    limit: int = Field(100, ge=1, le=10_000)
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,15}$", description="The `next` of the previous page.")
    sort: Text | None = Field(None, description="A field's name, after a `-` for descending order. Nulls come last.")

    @property
    def first(self) -> int:
        return int(self.cursor or 0)

    def sort_field(self, sortable: Collection[str]) -> str | None:
        field = self.sort.removeprefix("-") if self.sort else None
        if field is not None and field not in sortable:
            raise BadRequest(f"Cannot sort by {field!r}. Use one of: {', '.join(sortable)}.")
        return field

    def reply(self, items: list[Row], total: int) -> Row:
        stop = self.first + self.limit
        return {"items": items, "total": total, "next": str(stop) if stop < total else None}


def page(table: pa.Table, query: PageQuery, *conditions: Mask, columns: Sequence[str] | None = None) -> Row:
    """The rows that meet every condition. Unless it is a column, `id` is the row's number."""
    shown = table.select(columns) if columns else table
    rows, total = page_rows(shown, query, *conditions)
    return query.reply(records(shown, rows), total)


def page_rows(table: pa.Table, query: PageQuery, *conditions: Mask) -> tuple[Ints, int]:
    sortable = [field.name for field in table.schema if not pa.types.is_nested(field.type) and field.type != pa.null()]
    field = query.sort_field(list(dict.fromkeys(["id", *sortable, *_null_columns(table)])))
    descending = (query.sort or "").startswith("-")
    rows = rows_where(len(table), *conditions)
    if field in sortable:
        keys = _sort_keys(table[field], descending)
        return rows[ranked(keys[rows] if conditions else keys, query.first, query.first + query.limit)], len(rows)
    return (rows[::-1] if descending else rows)[query.first : query.first + query.limit], len(rows)


def page_of(items: Sequence[Row], query: PageQuery) -> Row:
    """The same for a short list."""
    if items and (
        field := query.sort_field([key for key, value in items[0].items() if not isinstance(value, list | dict)])
    ):
        known = [item for item in items if item[field] is not None]
        known.sort(key=lambda item: item[field], reverse=(query.sort or "").startswith("-"))
        items = known + [item for item in items if item[field] is None]
    return query.reply(list(items[query.first : query.first + query.limit]), len(items))


def rows_where(length: int, *conditions: Mask) -> Ints:
    if not conditions:
        return np.arange(length)
    met = conditions[0]
    for condition in conditions[1:]:
        met = met & condition
    return np.flatnonzero(met)


def records(table: pa.Table, rows: Ints | Sequence[int]) -> list[Row]:
    """Those rows as dicts. An integer that JSON would round, which only damaged input gives, becomes null."""
    indices = pa.array(rows, pa.int64())
    columns = {"id": indices.to_pylist()}
    for name, column in zip(table.column_names, table.take(indices).columns, strict=True):
        values = contiguous(column)
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        elif values.type == pa.int64():
            exact = numbers(values)
            inexact = (exact > LARGEST_JSON_INTEGER) | (exact < -LARGEST_JSON_INTEGER)
            values = pc.if_else(inexact, None, values) if inexact.any() else values
        columns[name] = values.to_pylist()
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def equal_to(table: pa.Table, wanted: Mapping[str, Any]) -> list[Mask]:
    """A condition for each column whose wanted value is not None."""
    return [_equals(table[name], value) for name, value in wanted.items() if value is not None]


def containing(column: pa.ChunkedArray, fragment: str | None) -> list[Mask]:
    """A condition that the text holds `fragment`, in any letter case; none if there is no fragment."""
    if not fragment:
        return []
    return [matching(column, lambda labels: pc.match_substring(labels, fragment, ignore_case=True))]


def _equals(column: pa.ChunkedArray, value: Any) -> Mask:
    if isinstance(value, str):
        return matching(column, lambda labels: pc.equal(labels, value))
    return numbers(pc.equal(column, value), False)


def _null_columns(table: pa.Table) -> list[str]:
    return [field.name for field in table.schema if field.type == pa.null()]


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


class Selection(NamedTuple):
    table: pa.Table
    conditions: Sequence[Mask] = ()
    default_sort: str | None = None

    def page(self, query: PageQuery) -> Row:
        return page(self.table, query.model_copy(update={"sort": query.sort or self.default_sort}), *self.conditions)

    def rows(self, sort: str | None) -> Ints:
        everything = PageQuery.model_construct(limit=len(self.table), sort=sort or self.default_sort)
        return page_rows(self.table, everything, *self.conditions)[0]
