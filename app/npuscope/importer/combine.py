"""Joins decodings of one run, taking each kind of event from one of them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from npuscope.columns.arrays import Ints, Mask, null_where, numbers
from npuscope.schema import tables
from npuscope.schema.part import Device, Part, Track, used_devices

TASKS, STEPS = "device tasks", "steps"
ALLOCATORS, STATIC_PLANS = "allocator", "static_plan"
FRAMEWORK_CALLS, CANN_CALLS = "Python", "CANN"


def _kind_of(track: Track) -> str:
    return track.role or track.process


def kinds_in(part: Part) -> set[str]:
    """The kinds of event in a part: its tasks, its steps, each kind of pool, and each heading or role of track."""
    kinds = {*map(_kind_of, part.tracks), *(pool.info.kind for pool in part.pools)}
    return kinds | {kind for kind, table in ((TASKS, part.tasks), (STEPS, part.steps)) if len(table)}


def has_kernels(part: Part) -> bool:
    return any(kind != tables.OTHER for kind in part.tasks["kind"].unique().to_pylist())


def allot(parts: Sequence[Part]) -> list[set[str]]:
    """The kinds to take from each part. The first part to have a kind gives it.

    The exception is the first part with kernels, which gives the tasks and the CANN calls that they are linked to.
    """
    leader = next((part for part in parts if has_kernels(part)), None)
    reserved = kinds_in(leader) & {TASKS, CANN_CALLS} if leader else set()
    taken: set[str] = set()
    shares = []
    for part in parts:
        shares.append(kinds_in(part) - taken - (set() if part is leader else reserved))
        taken |= shares[-1]
    return shares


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


def only(part: Part, kinds: set[str]) -> Part:
    """The part without its other kinds of event. Links to slices that are dropped become null."""
    if kinds == kinds_in(part):
        return part
    kept_tracks = np.array([_kind_of(track) in kinds for track in part.tracks], bool)
    track_rows = _renumbering(kept_tracks)
    slice_rows = _renumbering(kept_tracks[numbers(part.slices["track"])])
    return replace(
        part,
        tracks=[track for track in part.tracks if _kind_of(track) in kinds],
        pools=[pool for pool in part.pools if pool.info.kind in kinds],
        tasks=_relinked(part.tasks if TASKS in kinds else part.tasks[:0], slice_rows, "launch", "operator"),
        slices=_relinked(part.slices, track_rows, "track"),
        flows=_relinked(part.flows, slice_rows, "source", "target"),
        counters=_relinked(part.counters, track_rows, "track"),
        steps=part.steps if STEPS in kinds else part.steps[:0],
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
