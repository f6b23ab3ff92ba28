"""Gives each memory pool its curve and its peak."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from npuscope.columns.arrays import numbers, reordered, shifted, stacked, with_columns
from npuscope.columns.range_maxima import build_index
from npuscope.columns.sorting import sort_order
from npuscope.importer.clock import Clock
from npuscope.schema import tables
from npuscope.schema.lifetimes import BEFORE, swept_totals
from npuscope.schema.manifest import StoredPool
from npuscope.schema.part import Part, Pool, Track

LARGEST_BYTES = 1 << 50
SERIES = ("allocated_bytes", "reserved_bytes", "active_bytes")
ALLOCATOR_TOTAL = "allocator_total"


def totals_as_counters(part: Part) -> Part:
    """Counter lanes that show each allocator's recorded totals on the timeline."""
    lanes = Part(part.name)
    samples = [lanes.counters]
    for pool in part.pools:
        for series in SERIES if pool.info.axis == "time" else ():
            known = pool.totals.select(["at", series]).drop_null()
            track = np.full(len(known), len(lanes.tracks))
            values = numbers(known[series]).astype(np.float64)
            samples.append(tables.build(tables.COUNTERS, {"track": track, "at_ns": known["at"], "value": values}))
            name = f"{pool.info.name} {series.removesuffix('_bytes')}"
            lanes.tracks.append(Track("Memory", name, "counter", pool.info.device_id, "bytes", ALLOCATOR_TOTAL))
    lanes.counters = stacked(samples)
    return lanes


def store_pools(
    pools: list[Pool], runs: list[int | None], clock: Clock
) -> tuple[list[StoredPool], dict[str, pa.Table]]:
    stored: list[StoredPool] = []
    lifetimes, totals = [tables.LIFETIMES.empty_table()], [tables.TOTALS.empty_table()]
    first_lifetime = first_total = 0
    for original, run in zip(pools, runs, strict=True):
        pool = _plausible(original, clock)
        if pool.info.axis == "time":
            pool = _on_the_clock(pool, clock)
            if not len(pool.lifetimes) and not len(pool.totals):
                continue
        recorded = pool.totals["allocated_bytes"].null_count < len(pool.totals)
        curve = _stepwise(pool.totals) if recorded or not len(pool.lifetimes) else _swept(pool)
        in_use = numbers(curve["allocated_bytes"])
        known = len(in_use) and in_use.max() >= 0
        stored.append(
            StoredPool(
                id=len(stored),
                run=run,
                info=pool.info,
                lifetimes=(first_lifetime, len(pool.lifetimes)),
                totals=(first_total, len(curve)),
                totals_are_recorded=recorded and pool.info.axis == "time",
                peak_bytes=int(in_use.max()) if known else None,
                peak_at=curve["at"][int(in_use.argmax())].as_py() if known else None,
            )
        )
        lifetimes.append(pool.lifetimes)
        totals.append(curve)
        first_lifetime += len(pool.lifetimes)
        first_total += len(curve)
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
    message = "Some memory records have an impossible size or node number; they are set aside."
    clock.report.note("bad-memory-record", "warning", message, dropped)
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


def _swept(pool: Pool) -> pa.Table:
    curve = swept_totals(pool.lifetimes, pool.info.axis)
    if pool.info.axis == "time":
        return with_columns(curve, at=np.maximum(numbers(curve["at"]), 0)).cast(tables.TOTALS)
    return curve
