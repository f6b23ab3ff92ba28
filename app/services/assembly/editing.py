"""Small edits to Arrow tables."""

from typing import Any

import pyarrow as pa

from app.model.columns import Ints, whole


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    """Replaces the columns that exist and appends the others."""
    return pa.table({name: table[name] for name in table.column_names} | columns)


def reordered(table: pa.Table, order: Ints) -> pa.Table:
    rows = pa.array(order)
    return pa.table({name: whole(table[name]).take(rows) for name in table.column_names})
