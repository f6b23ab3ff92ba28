"""Gives each memory pool its curve and its peak."""

from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from npuscope.columns.arrays import numbers, reordered, shifted, stacked, with_columns
from npuscope.columns.intervals import BEFORE, FOREVER, live_ranges, sweep
from npuscope.columns.range_maxima import build_index
from npuscope.columns.sorting import sort_order
from npuscope.importer.clock import Clock
from npuscope.schema import tables
from npuscope.schema.json_values import exact
from npuscope.schema.part import Part, Pool
from npuscope.schema.rows import PoolInfo, track_with_role
from npuscope.schema.vocabulary import Role

LARGEST_BYTES = 1 << 50
SERIES = ("allocated_bytes", "reserved_bytes", "active_bytes")


def totals_as_counters(part: Part) -> Part:
    """Counter lanes that show each allocator's recorded totals on the timeline."""
    lanes = Part(part.name)
    samples = [lanes.counters]
    for pool in part.pools:
        for series in SERIES if pool.info.kind == "allocator" else ():
            known = pool.totals.select(["at", series]).drop_null()
            track = np.full(len(known), len(lanes.tracks))
            values = numbers(known[series]).astype(np.float64)
            samples.append(tables.build(tables.COUNTERS, {"track": track, "at_ns": known["at"], "value": values}))
            name = f"{pool.info.name} {series.removesuffix('_bytes')}"
            lanes.tracks.append(track_with_role(Role.ALLOCATOR_TOTAL, name, pool.info.device_id))
    lanes.counters = stacked(samples)
    return lanes


def store_pools(pools: list[Pool], clock: Clock) -> tuple[list[PoolInfo], dict[str, pa.Table]]:
    stored: list[PoolInfo] = []
    lifetimes, totals = [tables.STORED["lifetimes"].empty_table()], [tables.STORED["totals"].empty_table()]
    first_lifetime = first_total = 0
    for pool in pools:
        is_timed = pool.info.kind == "allocator"
        pool = _plausible(replace(pool, info=replace(pool.info, axis="time" if is_timed else "node")), clock)
        pool = _on_the_clock(pool, clock) if is_timed else pool
        if is_timed and not len(pool.lifetimes) and not len(pool.totals):
            continue
        recorded = pool.totals["allocated_bytes"].null_count < len(pool.totals)
        curve = (
            _stepwise(pool.totals)
            if recorded or not len(pool.lifetimes)
            else swept_totals(pool.lifetimes, pool.info.axis)
        )
        in_use, points = numbers(curve["allocated_bytes"]), numbers(curve["at"])
        has_peak = in_use.max(initial=-1) >= 0
        last_node = pool.info.end if pool.info.kind == "arena" else int(points.max(initial=0))
        info = replace(
            pool.info,
            id=len(stored),
            end=clock.last - clock.first if is_timed else last_node,
            graph_id=exact(pool.info.graph_id),
            total_bytes=exact(pool.info.total_bytes),
            peak_bytes=int(in_use.max()) if has_peak else None,
            peak_at=int(points[in_use.argmax()]) if has_peak else None,
            first_lifetime=first_lifetime,
            lifetime_count=len(pool.lifetimes),
            first_total=first_total,
            total_count=len(curve),
            totals_are_recorded=recorded and is_timed,
        )
        stored.append(info)
        for pieces, table in ((lifetimes, pool.lifetimes), (totals, curve)):
            pieces.append(with_columns(table, pool=np.full(len(table), info.id, np.int32)))
        first_lifetime, first_total = first_lifetime + len(pool.lifetimes), first_total + len(curve)
    curves = stacked(totals)
    indexes = {series: build_index(numbers(curves[series])) for series in SERIES}
    return stored, {"lifetimes": stacked(lifetimes), "totals": curves, "highest_totals": pa.table(indexes)}


def _plausible(pool: Pool, clock: Clock) -> Pool:
    """Damaged records give sizes and node numbers that no machine has, and that would overflow the sums."""
    sizes = numbers(pool.lifetimes["size_bytes"])
    sane = (sizes >= 0) & (sizes < LARGEST_BYTES)
    sane &= np.cumsum(sizes * sane, dtype=np.float64) < 2.0**53 if pool.info.axis == "node" else True
    for column in ("start", "end") if pool.info.axis == "node" else ():
        nodes = numbers(pool.lifetimes[column], 0)
        sane &= (nodes >= 0) & (nodes < LARGEST_BYTES)
    sane_totals = np.ones(len(pool.totals), np.bool_)
    for series in SERIES:
        values = numbers(pool.totals[series], 0)
        sane_totals &= (values >= 0) & (values < LARGEST_BYTES)
    dropped = int(np.count_nonzero(~sane) + np.count_nonzero(~sane_totals))
    clock.report.note("bad-memory-record", dropped)
    return (
        replace(pool, lifetimes=pool.lifetimes.filter(sane), totals=pool.totals.filter(sane_totals))
        if dropped
        else pool
    )


def _on_the_clock(pool: Pool, clock: Clock) -> Pool:
    lifetimes, times = pool.lifetimes, numbers(pool.totals["at"])
    starts = numbers(pc.coalesce(lifetimes["start"], lifetimes["end"]), clock.first)
    ends = numbers(pc.coalesce(lifetimes["end"], lifetimes["start"]), clock.first)
    kept = np.flatnonzero(clock.keeps("memory lifetimes", starts, ends))
    known_starts = np.maximum(numbers(lifetimes["start"], BEFORE)[kept], clock.first - 1)
    lifetimes = reordered(lifetimes, kept[sort_order(known_starts)])
    totals = pool.totals.filter(clock.keeps("memory totals", times, times))
    offsets = dict.fromkeys(("start", "end", "active_end", "at"), -clock.first)
    return replace(pool, lifetimes=shifted(lifetimes, offsets).cast(tables.LIFETIMES), totals=shifted(totals, offsets))


def _stepwise(totals: pa.Table) -> pa.Table:
    """In time order, each total holding until its next record."""
    totals = reordered(totals, sort_order(numbers(totals["at"])))
    return with_columns(totals, **{series: pc.fill_null_forward(totals[series]) for series in SERIES}).cast(
        tables.TOTALS
    )


def swept_totals(lifetimes: pa.Table, axis: Literal["node", "time"]) -> pa.Table:
    """A TOTALS table. Open starts count from the first known point, and open ends never fall."""
    starts, stops = live_ranges(lifetimes, axis)
    first = min(starts.min(where=starts > BEFORE, initial=FOREVER), stops.min(initial=FOREVER) - 1)
    starts = np.maximum(starts, first if axis == "time" and first < FOREVER - 1 else 0)
    at, in_use = sweep(starts, stops, numbers(lifetimes["size_bytes"]))
    return tables.build(tables.TOTALS, {"at": np.maximum(at[at < FOREVER], 0), "allocated_bytes": in_use[at < FOREVER]})
