"""Allocator pools and memory counters, from rows that databases and CSV files both hold."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from npuscope.columns.arrays import TEXT, Ints, as_column, contiguous, matches, numbers, stacked, text
from npuscope.columns.sorting import rows_by_key
from npuscope.schema import tables
from npuscope.schema.part import Part, Pool, merge_parts
from npuscope.schema.rows import PoolInfo, Track, track_with_role
from npuscope.schema.vocabulary import GRAPH_ENGINE, PYTORCH, WORKSPACE, Role

EVENTS = ("allocation", "release")
TOTAL_KINDS = ("allocated", "reserved", "active")

_OWNER = [pa.field("component", TEXT), pa.field("device_id", pa.int32())]
RECORDS = pa.schema([*tables.TOTALS, *_OWNER])
BLOCKS = pa.schema([*tables.LIFETIMES, *_OWNER])
"""A null component is the framework's own allocator."""


def rows(schema: pa.Schema, columns: Mapping[str, Any]) -> pa.Table:
    """The rows that have all of the schema's required columns."""
    loose = tables.build(pa.schema(field.with_nullable(True) for field in schema), columns)
    for field in schema:
        if not field.nullable and loose[field.name].null_count:
            loose = loose.filter(loose[field.name].is_valid())
    return loose.cast(schema)


def blocks_and_records(columns: pa.Table) -> tuple[pa.Table, pa.Table]:
    """BLOCKS from an operator memory table, and the RECORDS that it states at each allocation and release.

    `columns` has name, size_bytes, start, end, active_end, device_id, from_ge, and `allocation_reserved` and the like.
    """
    from_ge = numbers(columns["from_ge"])
    # GE's exporter gives a block that was never freed a duration of 0, and totals of 0 at its release.
    never_freed = pa.array(from_ge & (numbers(columns["release_reserved"]) == 0))
    ends = pc.if_else(never_freed, None, columns["end"])
    owner = {"component": text(np.where(from_ge, 0, -1), [GRAPH_ENGINE]), "device_id": columns["device_id"]}
    blocks = {name: columns[name] for name in ("name", "start", "active_end")}
    records = [
        rows(RECORDS, {"at": at, **owner} | {f"{kind}_bytes": columns[f"{event}_{kind}"] for kind in TOTAL_KINDS})
        for event, at in zip(EVENTS, (columns["start"], ends), strict=True)
    ]
    stated = stacked(records)
    return (
        rows(BLOCKS, {**blocks, **owner, "size_bytes": pc.abs(columns["size_bytes"]), "end": ends}),
        stated.filter(stated["allocated_bytes"].is_valid()),
    )


def allocator_pools(blocks: pa.Table, records: pa.Table, records_of_blocks: pa.Table) -> list[Pool]:
    """One pool per component and device. The totals stated with the blocks serve where no others were recorded."""
    # "PTA+GE" is the sum of two pools, and "APP" is the whole process.
    totals = _by_owner(records.filter(pa.array(~matches(records["component"], r"(?i)\+|^APP$"))), PYTORCH)
    framework = next((name for name, _ in totals if name not in (GRAPH_ENGINE, WORKSPACE)), PYTORCH)
    lifetimes, fallback = _by_owner(blocks, framework), _by_owner(records_of_blocks, framework)
    for component in {name for name, _ in lifetimes}:
        ours, theirs = ([key for key in found if key[0] == component] for found in (lifetimes, totals))
        # Older torch_npu numbers a block's device among the visible devices, and its totals by the real id.
        if len(ours) == len(theirs) == 1:
            lifetimes[theirs[0]] = lifetimes.pop(ours[0])
    pools = []
    for owner in {**totals, **lifetimes}:
        component, device = owner
        recorded = totals.get(owner, fallback.get(owner, RECORDS.empty_table()))
        pools.append(
            Pool(
                PoolInfo(component, "allocator", device, allocator=component),
                lifetimes.get(owner, BLOCKS.empty_table()).select(tables.LIFETIMES.names),
                recorded.select(tables.TOTALS.names).sort_by("at"),
            )
        )
    return sorted(pools, key=lambda pool: (pool.info.device_id or 0, pool.info.allocator != PYTORCH))


def _by_owner(table: pa.Table, default: str) -> dict[tuple[str, int | None], pa.Table]:
    return {
        (label or default, device): table.take(members)
        for label, device, members in series(table["component"], table["device_id"])
    }


def series(labels: pa.Array, devices: pa.Array) -> Iterator[tuple[str | None, int | None, Ints]]:
    """Each distinct label and device, with its rows in their given order."""
    coded = contiguous(as_column(labels, TEXT))
    keys = (numbers(devices).astype(np.int64) << 32) + numbers(coded) + 1
    for members in rows_by_key(keys).values():
        yield coded[int(members[0])].as_py(), devices[int(members[0])].as_py(), members


def counters(like: Track, names: pa.Array, devices: pa.Array, times: pa.Array, values: pa.Array) -> Part:
    """One track like the given one for each name and device, from samples in any order."""
    sampled = numbers(times.is_valid()) & numbers(values.is_valid()) & numbers(names.is_valid())
    at, readings = numbers(times), numbers(values, 0).astype(np.float64)
    tracks: list[Track] = []
    track_of_row = np.full(len(at), -1, np.int32)
    for name, device, members in series(names, devices):
        members = members[sampled[members]]
        if name is not None and len(members) and (like.role != Role.MODULE_MEMORY or readings[members].any()):
            track_of_row[members] = len(tracks)
            tracks.append(replace(like, name=name, kind="counter", device_id=device))
    kept = track_of_row >= 0
    columns = {"track": track_of_row[kept], "at_ns": at[kept], "value": readings[kept]}
    return Part("", tracks=tracks, counters=tables.build(tables.COUNTERS, columns))


def module_counters(modules: pa.Array, devices: pa.Array, times: pa.Array, sizes: pa.Array) -> Part:
    """Modules that never reserve anything get no track. A size of -1 is a failed reading."""
    sizes = pc.if_else(pc.less(sizes, 0), None, sizes)
    return counters(track_with_role(Role.MODULE_MEMORY, ""), modules, devices, times, sizes)


def usage_counters(scopes: pa.Array, devices: pa.Array, times: pa.Array, **sizes: pa.Array) -> Part:
    """Samples whose scope is `app` or `device`, named as in the vendor's traces. `sizes` are DDR, HBM and Memory."""
    codes = np.where(matches(scopes, "(?i)^app$"), 0, np.where(matches(scopes, "(?i)^device$"), 1, -1))
    if "Memory" not in sizes:
        sizes["Memory"] = pc.add(sizes["DDR"].fill_null(0), sizes["HBM"])
    like = Track("NPU MEM", "", unit="bytes")
    names = {kind: text(codes, [f"APP/{kind}", f"Device/{kind}"]) for kind in sizes}
    return merge_parts([counters(like, names[kind], devices, times, sizes[kind]) for kind in sizes])
