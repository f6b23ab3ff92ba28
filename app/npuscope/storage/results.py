"""Keeps the results that were computed from one profile, within a limit in bytes."""

import functools
import itertools
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterator
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import is_empty
from npuscope.limits import MIB
from npuscope.runtime.resources import usable_memory

Value = TypeVar("Value")

LEAST_BYTES, ENTRY_BYTES = 16 * MIB, 1024
TIMES_THE_TABLES = 3
"""The dependency graph alone can be as large as the tables."""
SAMPLED_ITEMS, DEEPEST = 32, 6


def results_budget() -> int:
    """For the results of all open profiles together."""
    return usable_memory() // 8


class Results:
    """The least recently used results go first. The latest stays, however large, because its next page needs it."""

    def __init__(self, tables: Collection[pa.Table]) -> None:
        self.size = 0
        self._tables = tables
        self._kept: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def remember(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key][0]  # type: ignore[no-any-return]
        value = compute()
        size = ENTRY_BYTES + self.size_of((key, value))
        with self._lock:
            self.size += size - self._kept.pop(key, (None, 0))[1]
            self._kept[key] = value, size
            while self.size > self._most_bytes and len(self._kept) > 1:
                self.size -= self._kept.popitem(last=False)[1][1]
        return value

    def size_of(self, value: Any, depth: int = 0) -> int:
        """Estimates the memory that a value holds. Views of the mapped tables hold none."""
        if isinstance(value, np.ndarray):
            owner = value.base if isinstance(value.base, np.ndarray) else value
            return 0 if self._is_mapped(owner.ctypes.data) else owner.nbytes
        if isinstance(value, pa.Table | pa.ChunkedArray | pa.Array):
            return sum(buffer.size for buffer in _buffers(value) if not self._is_mapped(buffer.address))
        items = value.items() if isinstance(value, dict) else value
        if not isinstance(value, dict | list | tuple | set | frozenset):
            names = getattr(value, "__dict__", None) or getattr(value, "__slots__", ())
            items = [getattr(value, name, None) for name in names]
        sample = list(itertools.islice(items, SAMPLED_ITEMS if depth < DEEPEST else 0))
        inside = sum(self.size_of(item, depth + 1) for item in sample) * len(items) // max(len(sample), 1)
        return sys.getsizeof(value) + inside

    def _is_mapped(self, address: int) -> bool:
        return any(address in addresses for addresses in self._mappings)

    @functools.cached_property
    def _mappings(self) -> list[range]:
        """A table's file is one mapping. Its empty columns lie in others."""
        mappings = set()
        for table in filter(len, self._tables):
            stored = [one for column in table.columns if not is_empty(column) for one in _buffers(column) if one.size]
            empty = [[column.chunk(0).buffers()[0]] for column in table.columns if is_empty(column)]
            for buffers in filter(None, (stored, *empty)):
                mappings.add(range(min(one.address for one in buffers), max(one.address + one.size for one in buffers)))
        return list(mappings)

    @functools.cached_property
    def _most_bytes(self) -> int:
        return min(LEAST_BYTES + TIMES_THE_TABLES * sum(map(len, self._mappings)), results_budget())


def _buffers(value: pa.Table | pa.ChunkedArray | pa.Array) -> Iterator[pa.Buffer]:
    if isinstance(value, pa.Array):
        yield from (buffer for buffer in value.buffers() if buffer is not None)
        parts = [value.dictionary] if pa.types.is_dictionary(value.type) else []
    else:
        parts = value.columns if isinstance(value, pa.Table) else value.chunks
    for part in parts:
        yield from _buffers(part)
