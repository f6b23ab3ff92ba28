"""What one source decodes to, and how such parts are merged."""

from collections.abc import Sequence

import pyarrow as pa
from msgspec import Struct, field
from msgspec.structs import replace

from npuscope.columns.arrays import shifted, stacked
from npuscope.schema import tables
from npuscope.schema.args import Args
from npuscope.schema.graph import Model
from npuscope.schema.rows import Device, PoolInfo, Track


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
    models: list[Model] = []
    """Compiled graphs, until the importer turns them into `graph_tables`."""
    records_framework: bool = True
    """False if the profiler's settings say that only the device was profiled."""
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


EVENT_TABLES = ("tasks", "slices", "args", "flows", "counters", "steps")


def merge_parts(parts: Sequence[Part]) -> Part:
    """Every row of every part, in order. The name, rank and level are the first that any part states."""
    merged = Part(
        name=parts[0].name,
        rank=next((part.rank for part in parts if part.rank is not None), None),
        level=next((part.level for part in parts if part.level is not None), None),
        devices=list({device.id: device for part in reversed(parts) for device in part.devices}.values()),
    )
    events: dict[str, list[pa.Table]] = {name: [] for name in EVENT_TABLES}
    graph_tables: dict[str, list[pa.Table]] = {}
    slices = args = graphs = 0
    for part in parts:
        offsets = dict.fromkeys(("launch", "operator", "source", "target"), slices)
        offsets |= {"track": len(merged.tracks), "args": args}
        for name, pieces in events.items():
            pieces.append(shifted(getattr(part, name), offsets))
        for name, table in part.graph_tables.items():
            links = [column for column in table.column_names if column == "graph" or column.endswith("_graph")]
            graph_tables.setdefault(name, []).append(shifted(table, dict.fromkeys(links, graphs)))
        for pool in part.pools:
            graph = None if pool.info.graph is None else pool.info.graph + graphs
            merged.pools.append(replace(pool, info=replace(pool.info, graph=graph)))
        merged.tracks += part.tracks
        slices += len(part.slices)
        args += len(Args(part.args))
        graphs += len(part.graph_tables.get("graphs", ()))
    for name, pieces in events.items():
        setattr(merged, name, stacked(pieces))
    merged.graph_tables = {name: stacked(pieces) for name, pieces in graph_tables.items()}
    return merged


def used_devices(part: Part) -> list[int]:
    devices = {*part.tasks["device_id"].unique().to_pylist(), *(track.device_id for track in part.tracks)}
    return sorted(device for device in devices | {pool.info.device_id for pool in part.pools} if device is not None)
