"""An open profile: its manifest and its memory-mapped tables."""

from collections.abc import Callable, Hashable, Sequence
from copy import copy
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import pyarrow as pa
from numpy.typing import NDArray

from npuscope.columns.arrays import numbers
from npuscope.errors import NotFound
from npuscope.schema.args import Args
from npuscope.schema.manifest import Manifest
from npuscope.schema.rows import PoolInfo, Run, Track, from_table
from npuscope.storage.results import Results
from npuscope.storage.table_files import read_tables

Value = TypeVar("Value")

TRACK_BYTES = 500


class Profile:
    """Immutable and safe to share between threads. `schema/tables.py` describes the tables."""

    def __init__(self, folder: Path, *, verify: bool = False) -> None:
        self.folder = folder
        manifest, self.tables = read_tables(folder, verify=verify)
        self.manifest = msgspec.json.decode(manifest, type=Manifest)
        self.runs = from_table(self.tables["runs"], Run)
        self.tracks = from_table(self.tables["tracks"], Track)
        self.pools = from_table(self.tables["pools"], PoolInfo)
        self._results = Results(self.tables.values())
        self.args = Args(self.tables["args"], self._results.remember)

    @property
    def held_bytes(self) -> int:
        """The memory that closing this profile would free."""
        return self._results.size + TRACK_BYTES * len(self.tracks)

    def with_tables(self, **tables: pa.Table) -> "Profile":
        """A view of the profile in which these tables are replaced. It shares no results."""
        view = copy(self)
        view.tables, view._results = self.tables | tables, Results(self.tables.values())
        return view

    def numbers(self, table: str, column: str) -> NDArray[Any]:
        """A column as a numpy array, with -1 for null. A text column gives its codes."""
        return self.remember((table, column), lambda: numbers(self.tables[table][column]))

    def remember(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Keeps recently used results, within a limit in bytes."""
        return self._results.remember(key, compute)


def pick(items: Sequence[Value], position: int, what: str) -> Value:
    require_row(len(items), position, what)
    return items[position]


def require_row(count: int | pa.Table, position: int, what: str) -> None:
    count = count if isinstance(count, int) else len(count)
    if not 0 <= position < count:
        known = f"Its ids run from 0 to {count - 1}." if count else "It has none."
        raise NotFound(f"This profile has no {what} {position}. {known}")
