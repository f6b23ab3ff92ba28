"""Every table that a query can name: the stored ones, and each list that the services declare."""

import functools
import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.errors import BadRequest, NotFound
from npuscope.schema.json_values import Row
from npuscope.services.declarations import Listing, declared_lists
from npuscope.services.table_export import whole_table
from npuscope.sql.recipes import RECIPES, Recipe
from npuscope.sql.stored import ARGS, DECLARED, stored_table
from npuscope.storage.profile import Profile

_OWNERS: dict[str, Callable[[Profile], Iterable[int]]] = {
    "pool": lambda profile: [pool.id for pool in profile.pools if not pool.is_sum],  # A sum repeats others' rows.
    "graph": lambda profile: range(len(profile.tables["graphs"])),
}
_LISTED_AS_STORED = ("tasks", "nodes")
"""Their lists only filter the stored rows, which have more columns and need no copy."""
_BEHIND_LISTS = {"communication_calls", "summary_links", "summary_steps"}
"""`collective_calls`, `links` and `steps` give their rows, with ranks and in one form."""
_DESCRIPTIONS = {
    "counters": "The samples of each counter track.",
    "devices": "The devices of each run.",
    "failed_requests": "The requests that ran out of memory, as recorded. `failures` judges them.",
    "flows": "The timeline's arrows. `launch` and `operator` end on a task's slice. Other kinds are the source's own.",
    "frames": "The distinct frames of all call stacks.",
    "memory_segments": "Every extent that a segment of a snapshot's allocator ever had.",
    "nodes": "The operators of each compiled graph. `id` counts within the graph.",
    "periods": "The stretch of each device's time that belongs to each step.",
    "pools": "Static plans, compiled arenas and run-time allocators.",
    "runs": "The profiled processes.",
    "savings": "The changes that would shrink a compiled model, with a row for each tensor that one touches.",
    "slices": "Everything on the timeline that has a start and a duration, on the host and on devices.",
    "stacks": "Call stacks, each a list of ids in `frames`.",
    "step_marks": "The steps as the host or the device marked them.",
    "tasks": 'Kernels, collectives and other device tasks. PMU counters are columns, such as `"pmu:aic_mac_ratio"`.',
    "totals": "The bytes that each memory pool holds, from `at` until its next row.",
    "transfers": "The small tasks that collectives run as.",
}
_TYPES = {
    pa.bool_(): "BOOLEAN",
    pa.int8(): "TINYINT",
    pa.int16(): "SMALLINT",
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.uint8(): "UTINYINT",
    pa.uint64(): "UBIGINT",
    pa.float32(): "FLOAT",
    pa.float64(): "DOUBLE",
}
_STORED_DOCS = {ARGS: "Read one with `args ->> 'key'`.", "address": "The run-time device address. `hex` prints it."}


class SqlColumn(BaseModel):
    name: str
    type: str
    description: str | None


class SqlTable(BaseModel):
    name: str
    description: str | None
    route: str | None = Field(description="The list that it shows, with default parameters. Null for a stored table.")
    columns: list[SqlColumn] | None = Field(description="A list's are given only when `table` names it.")


class SqlSchema(BaseModel):
    tables: list[SqlTable]
    recipes: list[Recipe]


class Names(NamedTuple):
    stored: list[str]
    lists: dict[str, Listing[...]]


@functools.cache
def table_names() -> Names:
    """A paged list that needs no parameter is a table, in place of any stored table of its name."""
    lists = {}
    for name, listing in declared_lists().items():
        needs_parameter = any(field.is_required() for field in listing.filter.model_fields.values())
        has_owner = set(listing.ids) <= _OWNERS.keys()
        if listing.reply and has_owner and not needs_parameter and name not in _LISTED_AS_STORED:
            is_ambiguous = name in DECLARED and not set(listing.ids) <= set(DECLARED[name].names)
            lists[f"{listing.path.split('/')[1]}_{name}" if is_ambiguous else name] = listing
    return Names(sorted(DECLARED.keys() - lists.keys() - _BEHIND_LISTS), lists)


def listed_table(profile: Profile, name: str) -> pa.Table:
    """A list under a pool or a graph is given for all of them, with a column that says which."""
    listing = table_names().lists[name]
    if not listing.ids:
        return whole_table(listing.download(profile, query=listing.filter()), None)
    (owner,), pieces = listing.ids, []
    for number in _OWNERS[owner](profile):
        with suppress(NotFound, BadRequest):  # the list does not apply to this kind of pool
            pieces.append((number, whole_table(listing.download(profile, number, query=listing.filter()), None)))
    owned = [
        piece if owner in piece.column_names else piece.add_column(0, owner, pa.repeat(number, len(piece)))
        for number, piece in pieces or [(0, listing.row_schema.empty_table())]
    ]
    return pa.concat_tables(owned, promote_options="permissive")


def describe(profile: Profile, table: str | None) -> Row:
    """A list must be computed to know its columns, so that is done only for the one that is named."""
    stored, lists = table_names()
    names = sorted([*stored, *lists])
    if table is not None and table not in names:
        raise NotFound(f"There is no table {table[:100]!r}. Use one of: {', '.join(names)}.")
    tables = []
    for name in [table] if table else names:
        if listing := lists.get(name):
            columns = _columns(listed_table(profile, name).schema, listing.row_schema) if table else None
            summary = " ".join((inspect.getdoc(listing.function) or "").partition("\n\n")[0].split())
            tables.append(SqlTable(name=name, description=summary, route=listing.path, columns=columns))
        else:
            schema = stored_table({key: one.slice(0, 0) for key, one in profile.tables.items()}, name).schema
            columns = [_as_stored(column) for column in _columns(schema, DECLARED[name])]
            tables.append(SqlTable(name=name, description=_DESCRIPTIONS.get(name), route=None, columns=columns))
    return SqlSchema(tables=tables, recipes=RECIPES).model_dump()


def _columns(schema: pa.Schema, documented: pa.Schema) -> list[SqlColumn]:
    docs = {column.name: (column.metadata or {}).get(b"doc", b"").decode() or None for column in documented}
    return [SqlColumn(name=one.name, type=_sql_type(one.type), description=docs.get(one.name)) for one in schema]


def _as_stored(column: SqlColumn) -> SqlColumn:
    kind = "JSON" if column.name == ARGS else column.type
    return SqlColumn(name=column.name, type=kind, description=_STORED_DOCS.get(column.name, column.description))


def _sql_type(kind: pa.DataType) -> str:
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return f"{_sql_type(kind.value_type)}[]"
    return "STRUCT" if pa.types.is_struct(kind) else _TYPES.get(kind, "VARCHAR")
