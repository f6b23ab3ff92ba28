"""Allocator pools and memory counters, from rows that databases and CSV files both hold."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from npuscope.columns.arrays import (
    TEXT,
    Ints,
    Mask,
    as_column,
    contiguous,
    equals,
    first_known,
    matches,
    numbers,
    stacked,
    text,
    with_columns,
)
from npuscope.columns.joins import find
from npuscope.columns.sorting import rows_by_key
from npuscope.decoders import workspace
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


def rows(schema: pa.Schema, columns: Mapping[str, Any] | pa.Table) -> pa.Table:
    """The rows that have all of the schema's required columns."""
    loose = tables.build(pa.schema(field.with_nullable(True) for field in schema), columns)
    for field in schema:
        if not field.nullable and loose[field.name].null_count:
            loose = loose.filter(loose[field.name].is_valid())
    return loose.cast(schema)


def blocks_and_records(columns: pa.Table, records: pa.Table) -> tuple[pa.Table, pa.Table]:
    """BLOCKS from an operator memory table, and the RECORDS that it states at each allocation and release.

    `columns` has name, size_bytes, start, end, active_end, device_id, from_ge, and `allocation_reserved` and the like.
    `records` are those of the same export, if it has any.
    """
    from_ge = numbers(columns["from_ge"])
    # GE's exporter gives a block that was never freed a duration of 0, and totals of 0 at its release.
    never_freed = pa.array(from_ge & (numbers(columns["release_reserved"]) == 0))
    ends = pc.if_else(never_freed, None, columns["end"])
    in_workspace = _in_workspace(columns, records) & ~from_ge
    components = text(np.select([from_ge, in_workspace], [0, 1], -1), [GRAPH_ENGINE, WORKSPACE])
    owner = {"component": components, "device_id": columns["device_id"]}
    stated = stacked(
        [
            rows(RECORDS, {"at": at, **owner} | {f"{kind}_bytes": columns[f"{event}_{kind}"] for kind in TOTAL_KINDS})
            for event, at in zip(EVENTS, (columns["start"], ends), strict=True)
        ]
    )
    is_unlabelled = workspace.is_unlabelled(*(numbers(columns[f"allocation_{kind}"]) for kind in TOTAL_KINDS))
    blocks = with_columns(
        columns.select(["name", "start", "active_end", "device_id"]),
        component=_as_workspace(components, is_unlabelled & ~from_ge),
        size_bytes=pc.abs(columns["size_bytes"]),
        end=ends,
    )
    blocks = blocks.filter(~_is_growth(blocks, in_workspace))
    return rows(BLOCKS, blocks), stated.filter(stated["allocated_bytes"].is_valid())


def _in_workspace(columns: pa.Table, records: pa.Table) -> Mask:
    """An export lists the workspace's blocks among PyTorch's, with no component."""
    starts, reserved = numbers(columns["start"]), numbers(columns["allocation_reserved"])
    if len(records):
        # Two threads can allocate at one instant, so the reserved total must agree too.
        own = records.filter(equals(records["component"], WORKSPACE))
        recorded = [numbers(own["at"]), numbers(own["reserved_bytes"])]
        compared = 2 if (reserved >= 0).any() else 1
        return find(recorded[:compared], [starts, reserved][:compared]) >= 0
    # Without the records, the totals tell. PyTorch counts a block as allocated at once, and as active until it has an
    # active release. MindSpore writes no active releases at all.
    allocated, has_active_end = numbers(columns["allocation_allocated"]), numbers(columns["active_end"].is_valid())
    is_uncounted = (allocated >= 0) & (allocated < numbers(columns["size_bytes"]))
    left_active = numbers(columns["release_active"])
    is_freed_at_once = ~has_active_end & (left_active >= 0) & (left_active == numbers(columns["release_allocated"]))
    result: Mask = (is_uncounted | is_freed_at_once) & (reserved > 0) & has_active_end.any()
    return result


def _is_growth(blocks: pa.Table, in_workspace: Mask) -> Mask:
    starts, sizes, is_open = numbers(blocks["start"]), numbers(blocks["size_bytes"]), numbers(blocks["end"].is_null())
    candidates, result = np.flatnonzero(in_workspace), np.zeros(len(blocks), np.bool_)
    for members in rows_by_key(numbers(blocks["device_id"])[candidates]).values():
        own = candidates[members][np.argsort(starts[candidates[members]], kind="stable")]
        result[own] = workspace.is_growth(sizes[own], is_open[own])
    return result


def _as_workspace(components: pa.Array, chosen: Mask) -> pa.Array:
    return first_known(text(np.where(chosen, 0, -1), [WORKSPACE]), components)


def _by_allocator(records: pa.Table) -> pa.Table:
    """Each allocator's own records, with null for the totals that it does not keep and writes as 0."""
    # "PTA+GE" is the sum of two pools, and "APP" is the whole process.
    records = records.filter(pa.array(~matches(records["component"], r"(?i)\+|^APP$")))
    from_ge = equals(records["component"], GRAPH_ENGINE)
    is_unlabelled = workspace.is_unlabelled(*(numbers(records[f"{kind}_bytes"]) for kind in TOTAL_KINDS))
    is_unlabelled &= equals(records["component"], PYTORCH) | numbers(records["component"].is_null())
    return with_columns(
        records,
        component=_as_workspace(records["component"], is_unlabelled),
        reserved_bytes=pc.if_else(is_unlabelled, None, records["reserved_bytes"]),
        active_bytes=pc.if_else(is_unlabelled | from_ge, None, records["active_bytes"]),
    ).cast(RECORDS)


def allocator_pools(
    blocks: pa.Table, records: pa.Table, records_of_blocks: pa.Table, framework: str = PYTORCH
) -> list[Pool]:
    """One pool per component and device. The totals stated with the blocks serve where no others were recorded."""
    totals = _by_owner(_by_allocator(records), framework)
    framework = next((name for name, _ in totals if name not in (GRAPH_ENGINE, WORKSPACE)), framework)
    lifetimes, fallback = _by_owner(blocks, framework), _by_owner(_by_allocator(records_of_blocks), framework)
    for component in {name for name, _ in lifetimes}:
        ours, theirs = ([key for key in found if key[0] == component] for found in (lifetimes, totals))
        # Older torch_npu numbers a block's device among the visible devices, and its totals by the real id.
        if len(ours) == len(theirs) == 1:
            owner = ours[0] if theirs[0][1] is None else theirs[0]
            lifetimes[owner] = lifetimes.pop(ours[0])
            totals = {owner if key == theirs[0] else key: table for key, table in totals.items()}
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
