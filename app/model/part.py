"""What one source decodes to. A profile is assembled from any number of parts."""

from typing import Literal

import pyarrow as pa
from msgspec import Struct, field

from app.model import tables

WHOLE_DEVICE, WHOLE_PROCESS, MODULE = "device_memory", "process_memory", "module_memory"
"""Roles of the counters that the account of a memory peak draws on."""


class Device(Struct, frozen=True):
    id: int
    chip: str | None = None


class Track(Struct, frozen=True):
    """A host lane or a counter. Device lanes are made from the tasks."""

    process: str
    """The heading it sits under: "Python", "CANN", "Module memory"."""
    name: str
    kind: Literal["slices", "counter"] = "slices"
    device_id: int | None = None
    unit: str | None = None
    """Memory counters are converted to "bytes"."""
    role: str | None = None


class PoolInfo(Struct, frozen=True):
    name: str
    kind: Literal["static_plan", "arena", "allocator"]
    device_id: int | None = None
    graph: int | None = None
    """An arena's row in the part's `graphs`."""
    graph_id: int | None = None
    """The compiler's id of a static plan's graph."""
    parent_operator: str | None = None
    """The dynamic operator that a static subgraph belongs to."""
    total_bytes: int | None = None
    """A static plan's TOTAL rows, added up: what was asked for, with no reuse subtracted."""
    declared_bytes: int | None = None
    possible_headroom_bytes: int | None = None
    last_node: int | None = None
    """Where the node axis ends, if that is known."""

    @property
    def axis(self) -> Literal["node", "time"]:
        return "time" if self.kind == "allocator" else "node"


class Pool(Struct):
    info: PoolInfo
    lifetimes: pa.Table = field(default_factory=tables.LIFETIMES.empty_table)
    totals: pa.Table = field(default_factory=tables.TOTALS.empty_table)
    """Recorded totals. Left empty, the curve is swept from the lifetimes."""


class Part(Struct):
    name: str
    rank: int | None = None
    level: int | None = None
    """The profiler's level, where the source states it. Level 0 records no types, shapes or PMU data."""
    devices: list[Device] = []
    tracks: list[Track] = []
    pools: list[Pool] = []
    files: list[str] = []
    """The paths of a run's files, for the report."""
    tasks: pa.Table = field(default_factory=tables.TASKS.empty_table)
    slices: pa.Table = field(default_factory=tables.SLICES.empty_table)
    args: pa.Table = field(default_factory=tables.ARGS.empty_table)
    flows: pa.Table = field(default_factory=tables.FLOWS.empty_table)
    counters: pa.Table = field(default_factory=tables.COUNTERS.empty_table)
    steps: pa.Table = field(default_factory=tables.STEPS.empty_table)
    graph_tables: dict[str, pa.Table] = {}
    """`graphs`, `nodes`, `checks` and `findings`. Integer columns named `graph` or `*_graph` hold rows of `graphs`."""

    @property
    def is_empty(self) -> bool:
        return not (len(self.tasks) or len(self.slices) or len(self.counters) or self.pools or self.graph_tables)
