"""The lookup tables of an exported database."""

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import numbers, take, text
from npuscope.columns.joins import row_of
from npuscope.decoders.database.sqlite import Columns, Database
from npuscope.decoders.fields import known

_ENUM: Columns = {"id": "integer", "name": "text"}
TABLES: dict[str, Columns] = {
    "STRING_IDS": {"id": "integer", "value": "text"},
    "ENUM_API_TYPE": _ENUM,
    "ENUM_MODULE": _ENUM,
    "ENUM_MEMORY": _ENUM,
    "ENUM_HCCL_DATA_TYPE": _ENUM,
    "ENUM_HCCL_LINK_TYPE": _ENUM,
    "ENUM_HCCL_RDMA_TYPE": _ENUM,
    "ENUM_HCCL_TRANSPORT_TYPE": _ENUM,
}


class Labels:
    def __init__(self, database: Database) -> None:
        self._tables = {name: tuple(database.read(name).values()) for name in TABLES}

    def has(self, table: str) -> bool:
        return len(self._tables[table][0]) > 0

    def __call__(self, ids: pa.Array, table: str = "STRING_IDS") -> pa.Array:
        """The text for each id, null where there is none or it reads N/A."""
        keys, values = self._tables[table]
        used = pc.dictionary_encode(ids)
        # The ids in use are few, so they are hashed, not the table.
        wanted = pc.is_in(keys, used.dictionary)
        rows = row_of(keys.filter(wanted), used.dictionary)
        return text(numbers(used.indices), known(take(values.filter(wanted), rows)))
