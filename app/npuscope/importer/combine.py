"""Takes chosen contents from a decoded part, so that several decodings of one run can be merged."""

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from npuscope.columns.arrays import Ints, Mask, null_where, numbers
from npuscope.schema import tables
from npuscope.schema.part import Part, Pool, used_devices
from npuscope.schema.rows import Device, Track
from npuscope.schema.vocabulary import GRAPH_ENGINE, WORKSPACE, Content

_POOLS = {None: Content.STATIC_PLANS, GRAPH_ENGINE: Content.ENGINE_POOL, WORKSPACE: Content.WORKSPACE_POOL}


def _content_of(item: Track | Pool) -> str:
    if isinstance(item, Track):
        return item.role or f"tracks of {item.process}"
    return Content.GRAPHS if item.info.kind == "arena" else _POOLS.get(item.info.allocator, Content.FRAMEWORK_POOL)


def contents_of(part: Part) -> set[str]:
    sizes = {Content.TASKS: len(part.tasks), Content.STEPS: len(part.steps), Content.GRAPHS: len(part.graph_tables)}
    return {*map(_content_of, part.tracks), *map(_content_of, part.pools), *(name for name in sizes if sizes[name])}


def with_devices(part: Part) -> Part:
    """Lists the devices that have data. Older CSV files name none: their tasks go to the run's only device."""
    used = used_devices(part)
    part.devices = sorted(
        {**{id_: Device(id_) for id_ in used}, **{one.id: one for one in part.devices}}.values(), key=lambda one: one.id
    )
    if len(named := part.tasks["device_id"].unique().drop_null().to_pylist() or used) == 1:
        field = tables.TASKS.field("device_id")
        filled = part.tasks[field.name].fill_null(named[0])
        part.tasks = part.tasks.set_column(part.tasks.schema.get_field_index(field.name), field, filled)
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
