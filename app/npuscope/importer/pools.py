"""Gives each memory pool its curve and its peak."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from npuscope.columns.arrays import numbers, reordered, shifted, stacked, with_columns
from npuscope.columns.intervals import BEFORE, FOREVER, Axis, live_ranges, sweep
from npuscope.columns.range_maxima import build_index
from npuscope.columns.sorting import sort_order
from npuscope.importer.clock import Clock
from npuscope.schema import tables
from npuscope.schema.json_values import exact
from npuscope.schema.part import Part, Pool
from npuscope.schema.rows import PoolInfo, track_with_role
from npuscope.schema.vocabulary import GRAPH_ENGINE, HOST, WORKSPACE, Role

LARGEST_BYTES = 1 << 50
SERIES = ("allocated_bytes", "reserved_bytes", "active_bytes")
_TABLES = ("lifetimes", "totals", "memory_segments", "failed_requests")


def totals_as_counters(part: Part) -> Part:
    """Counter lanes that show each allocator's recorded totals on the timeline."""
    lanes = Part(part.name)
    samples = [lanes.counters]
    for pool in part.pools:
        for series in SERIES if _axis_of(pool) == "time" else ():
            known = pool.totals.select(["at", series]).drop_null()
            track = np.full(len(known), len(lanes.tracks))
            values = numbers(known[series]).astype(np.float64)
            samples.append(tables.build(tables.COUNTERS, {"track": track, "at_ns": known["at"], "value": values}))
            name = f"{pool.info.name} {series.removesuffix('_bytes')}"
            lanes.tracks.append(track_with_role(Role.ALLOCATOR_TOTAL, name, pool.info.device_id))
    lanes.counters = stacked(samples)
    return lanes


def store_pools(pools: list[Pool], clock: Clock) -> tuple[list[PoolInfo], dict[str, pa.Table]]:
    """The given pools keep their order, and the sums of allocators follow them."""
    pools = [_with_curve(pool, clock) for pool in pools]
    pools = [pool for pool in pools if pool.info.axis == "node" or len(pool.totals)]
    for pool in pools:
        clock.report.note("no-lifetimes", pool.info.axis == "time" and not len(pool.lifetimes), pool=pool.info.name)
    for framework, engine in _allocators_to_add(pools):
        pools.append(_added(framework, engine))
        framework.info, engine.info = (replace(one.info, counted_in=len(pools) - 1) for one in (framework, engine))

    stored: list[PoolInfo] = []
    pieces = {name: [tables.STORED[name].empty_table()] for name in _TABLES}
    first_lifetime = first_total = 0
    for pool in pools:
        in_use, points = numbers(pool.totals["allocated_bytes"]), numbers(pool.totals["at"])
        has_peak = in_use.max(initial=-1) >= 0
        last_node = pool.info.end if pool.info.kind != "static_plan" else int(points.max(initial=0))
        info = replace(
            pool.info,
            id=len(stored),
            end=clock.last - clock.first if pool.info.axis == "time" else last_node,
            graph_id=exact(pool.info.graph_id),
            total_bytes=exact(pool.info.total_bytes),
            peak_bytes=int(in_use.max()) if has_peak else None,
            peak_at=int(points[in_use.argmax()]) if has_peak else None,
            peak_reserved_bytes=pc.max(pool.totals["reserved_bytes"]).as_py(),
            failure_count=len(pool.failures),
            first_lifetime=first_lifetime,
            lifetime_count=len(pool.lifetimes),
            first_total=first_total,
            total_count=len(pool.totals),
        )
        stored.append(info)
        for name, table in zip(_TABLES, (pool.lifetimes, pool.totals, pool.segments, pool.failures), strict=True):
            pieces[name].append(with_columns(table, pool=np.full(len(table), info.id, np.int32)))
        first_lifetime, first_total = first_lifetime + len(pool.lifetimes), first_total + len(pool.totals)
    whole = {name: stacked(pieces[name]) for name in _TABLES}
    indexes = {series: build_index(numbers(whole["totals"][series])) for series in SERIES}
    return stored, whole | {"highest_totals": pa.table(indexes)}


def _axis_of(pool: Pool) -> Axis:
    return "time" if pool.info.kind == "allocator" and pool.info.axis != "event" else pool.info.axis


def _with_curve(pool: Pool, clock: Clock) -> Pool:
    """The pool with a `totals` row for every change, recorded or else swept from its lifetimes."""
    is_timed = _axis_of(pool) == "time"
    pool = _plausible(replace(pool, info=replace(pool.info, axis=_axis_of(pool))), clock)
    pool = _on_the_clock(pool, clock) if is_timed else pool
    recorded = pool.totals["allocated_bytes"].null_count < len(pool.totals)
    is_swept = not recorded and len(pool.lifetimes) > 0
    curve = swept_totals(pool.lifetimes, pool.info.axis) if is_swept else _stepwise(pool.totals)
    return replace(pool, info=replace(pool.info, totals_are_recorded=recorded and is_timed), totals=curve)


def _allocators_to_add(pools: list[Pool]) -> list[tuple[Pool, Pool]]:
    """The framework's allocator and GE's, for each device of a run that uses both."""
    frameworks: dict[tuple[int | None, int | None], Pool] = {}
    engines: dict[tuple[int | None, int | None], Pool] = {}
    for pool in pools:
        if pool.info.allocator not in (None, WORKSPACE, HOST) and pool.totals["allocated_bytes"].null_count < len(
            pool.totals
        ):
            chosen = engines if pool.info.allocator == GRAPH_ENGINE else frameworks
            chosen.setdefault((pool.info.run, pool.info.device_id), pool)
    return [(pool, engines[owner]) for owner, pool in frameworks.items() if owner in engines]


def _added(framework: Pool, engine: Pool) -> Pool:
    """At each record of either, its total plus the other's latest. Each counts from its first, as the vendor's do.

    It has no lifetimes and no lane on the timeline, so that nothing is listed twice.
    """
    both = stacked([framework.totals, engine.totals])
    order = np.argsort(numbers(both["at"]), kind="stable")
    is_engine = order >= len(framework.totals)
    sums = {"at": numbers(both["at"])[order]}
    for series in SERIES:
        parts = (framework.totals[series], np.cumsum(~is_engine)), (engine.totals[series], np.cumsum(is_engine))
        if all(values.null_count < len(values) for values, _ in parts):
            sums[series] = np.add(*(np.append(0, numbers(values, 0))[seen] for values, seen in parts))
    info = replace(
        framework.info,
        name=f"{framework.info.name.removesuffix(' allocator')} + {engine.info.name}s",
        allocator=f"{framework.info.allocator}+{GRAPH_ENGINE}",
        is_sum=True,
        totals_are_recorded=framework.info.totals_are_recorded or engine.info.totals_are_recorded,
    )
    return Pool(info, totals=tables.build(tables.TOTALS, sums))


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
    lifetimes, totals, failures = (shifted(table, offsets) for table in (lifetimes, totals, pool.failures))
    return replace(pool, lifetimes=lifetimes.cast(tables.LIFETIMES), totals=totals, failures=failures)


def _stepwise(totals: pa.Table) -> pa.Table:
    """In time order, each total holding until its next record."""
    totals = reordered(totals, sort_order(numbers(totals["at"])))
    return with_columns(totals, **{series: pc.fill_null_forward(totals[series]) for series in SERIES}).cast(
        tables.TOTALS
    )


def swept_totals(lifetimes: pa.Table, axis: Axis) -> pa.Table:
    """A TOTALS table. Open starts count from the first known point, and open ends never fall."""
    starts, stops = live_ranges(lifetimes, axis)
    first = min(starts.min(where=starts > BEFORE, initial=FOREVER), stops.min(initial=FOREVER) - 1)
    starts = np.maximum(starts, first if axis == "time" and first < FOREVER - 1 else 0)
    at, in_use = sweep(starts, stops, numbers(lifetimes["size_bytes"]))
    return tables.build(tables.TOTALS, {"at": np.maximum(at[at < FOREVER], 0), "allocated_bytes": in_use[at < FOREVER]})
