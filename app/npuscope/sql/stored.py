"""The stored tables as SQL shows them. Their columns stay in the mapped files."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import numbers
from npuscope.schema.rows import Device, PoolInfo, Run, schema_of
from npuscope.schema.tables import BYTES, STORED

ARGS = "args"
_RENAMED = {"steps": "step_marks"}  # `steps` is the analysis, as in the API
_OWNERS = {"nodes": "graph"}
"""The API numbers these rows within their owner."""
_STRUCTS = {"runs": schema_of(Run), "devices": schema_of(Device), "pools": schema_of(PoolInfo)}

DECLARED = {_RENAMED.get(name, name): schema for name, schema in (STORED | _STRUCTS).items() if name != ARGS}


def stored_table(tables: Mapping[str, pa.Table], name: str) -> pa.Table:
    """Packed columns are left out. `args` still holds row numbers."""
    table = tables[next((stored for stored, shown in _RENAMED.items() if shown == name), name)]
    table = table.drop_columns([column.name for column in table.schema if column.type == BYTES])
    if "id" in table.column_names:
        return table
    ids = np.arange(len(table), dtype=np.int32)
    if name in _OWNERS:
        owners = numbers(table[_OWNERS[name]])
        ids -= owners.searchsorted(owners).astype(np.int32)
    return table.add_column(0, "id", pa.array(ids))
