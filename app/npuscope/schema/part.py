"""What one source decodes to, and how contents are taken from such parts and merged."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import replace

from npuscope.columns.arrays import Ints, Mask, null_where, numbers, shifted, stacked
from npuscope.schema import tables
from npuscope.schema.args import Args
from npuscope.schema.collectives import Job, Summaries
from npuscope.schema.rows import Device, PoolInfo, Track
from npuscope.schema.vocabulary import GRAPH_ENGINE, HOST, WORKSPACE, Content, Role


class Pool(Struct):
    info: PoolInfo
    lifetimes: pa.Table = tables.LIFETIMES.empty_table()
    totals: pa.Table = tables.TOTALS.empty_table()
    """Recorded totals. Left empty, the curve is swept from the lifetimes."""
    segments: pa.Table = tables.SEGMENTS.empty_table()
    failures: pa.Table = tables.FAILURES.empty_table()


class Part(Struct):
    name: str
    rank: int | None = None
    level: int | None = None
    """The profiler's level, where the source states it. Level 0 records no types, shapes or PMU data."""
    environment: dict[str, str] = {}
    job: Job | None = None
    summaries: list[Summaries] = []
    devices: list[Device] = []
    tracks: list[Track] = []
    pools: list[Pool] = []
    models: list[Any] = []
    """Each a `Model`, until the importer turns them into `graph_tables`."""
    records_framework: bool = True
    """False if the profiler's settings say that only the device was profiled."""
    files: list[str] = []
    """The paths of a run's files, for the report."""
    tasks: pa.Table = tables.TASKS.empty_table()
    slices: pa.Table = tables.SLICES.empty_table()
    args: pa.Table = tables.ARGS.empty_table()
    flows: pa.Table = tables.FLOWS.empty_table()
    counters: pa.Table = tables.COUNTERS.empty_table()
    steps: pa.Table = tables.STEPS.empty_table()
    graph_tables: dict[str, pa.Table] = {}
    """`graphs` and the tables about them. Integer columns named `graph` or `*_graph` hold rows of `graphs`."""

    @property
    def has_pieces(self) -> bool:
        """Whether it says what its collectives moved. Level 0 lists their tasks with every field unknown."""
        return (peers := tables.TRANSFER_PREFIX + "peer") in self.tasks.column_names and (
            self.tasks[peers].null_count < len(self.tasks)
        )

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
        environment={name: value for part in reversed(parts) for name, value in part.environment.items()},
        job=next((part.job for part in parts if part.job), None),
        summaries=[one for part in parts for one in part.summaries],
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


_POOLS = {None: Content.STATIC_PLANS, GRAPH_ENGINE: Content.ENGINE_POOL, WORKSPACE: Content.WORKSPACE_POOL}


def _content_of(item: Track | Pool) -> str:
    if isinstance(item, Track):
        return item.role or f"tracks of {item.process}"
    if item.info.axis == "event":
        return Content.SNAPSHOT
    return Content.GRAPHS if item.info.kind == "arena" else _POOLS.get(item.info.allocator, Content.FRAMEWORK_POOL)


def contents_of(part: Part) -> set[str]:
    sizes = {Content.TASKS: len(part.tasks), Content.STEPS: len(part.steps), Content.GRAPHS: len(part.graph_tables)}
    sizes[Content.ENVIRONMENT] = len(part.environment)
    sizes[Content.TRANSFERS] = len(part.summaries) + part.has_pieces
    return {*map(_content_of, part.tracks), *map(_content_of, part.pools), *(name for name in sizes if sizes[name])}


def with_devices(part: Part) -> Part:
    """Lists the devices that have data. Some CSV files name none: their rows go to the run's only device."""
    used = used_devices(part)
    part.devices = sorted(
        {**{id_: Device(id_) for id_ in used}, **{one.id: one for one in part.devices}}.values(), key=lambda one: one.id
    )
    if len(named := part.tasks["device_id"].unique().drop_null().to_pylist() or used) == 1:
        field = tables.TASKS.field("device_id")
        filled = part.tasks[field.name].fill_null(named[0])
        part.tasks = part.tasks.set_column(part.tasks.schema.get_field_index(field.name), field, filled)
        for pool in part.pools:
            if pool.info.kind == "allocator" and pool.info.device_id is None and pool.info.allocator != HOST:
                pool.info = replace(pool.info, device_id=named[0])
        part.tracks = [
            replace(track, device_id=named[0])
            if (track.role, track.device_id) == (Role.PROCESS_MEMORY, None)
            else track
            for track in part.tracks
        ]
    return part


def only(part: Part, contents: set[str]) -> Part:
    """The part without its other contents. Links to slices that are dropped become null."""
    if contents >= contents_of(part):
        return part
    kept_tracks = np.array([_content_of(track) in contents for track in part.tracks], bool)
    track_rows = _renumbering(kept_tracks)
    slice_rows = _renumbering(kept_tracks[numbers(part.slices["track"])])
    return replace(
        part,
        tracks=[track for track in part.tracks if _content_of(track) in contents],
        pools=[pool for pool in part.pools if _content_of(pool) in contents],
        tasks=_relinked(part.tasks if Content.TASKS in contents else part.tasks[:0], slice_rows, "launch", "operator"),
        slices=_relinked(part.slices, track_rows, "track"),
        flows=_relinked(part.flows, slice_rows, "source", "target"),
        counters=_relinked(part.counters, track_rows, "track"),
        steps=part.steps if Content.STEPS in contents else part.steps[:0],
        summaries=part.summaries if Content.TRANSFERS in contents else [],
    )


def _renumbering(kept: Mask) -> Ints:
    """New row numbers, -1 for a dropped row, and one more -1 for null to index."""
    return np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)


def _relinked(table: pa.Table, new_rows: Ints, *names: str) -> pa.Table:
    """Rows that lose a required link are dropped."""
    for name in names:
        field, links = table.field(name), new_rows[numbers(table[name])].astype(np.int32)
        if not field.nullable:
            table, links = table.filter(pa.array(links >= 0)), links[links >= 0]
        table = table.set_column(table.schema.get_field_index(name), field, null_where(links, links < 0))
    return table
