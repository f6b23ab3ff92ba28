"""Small hand-built parts."""

from npuscope.schema import tables
from npuscope.schema.part import Part, Pool, PoolInfo, Track

EPOCH = 1_736_412_474_758_637_410


def table_of(schema, rows):
    names = dict.fromkeys(name for row in rows for name in row)
    return tables.build(schema, {name: [row.get(name) for row in rows] for name in names})


def task(start, duration, name="kernel", kind="compute", **fields):
    return {"kind": kind, "name": name, "start_ns": EPOCH + start, "duration_ns": duration, "device_id": 0} | fields


def host_slice(start, duration, name="call", track=0):
    return {"track": track, "name": name, "start_ns": EPOCH + start, "duration_ns": duration}


def part_of(tasks=(), slices=(), name="run", **fields):
    tracks = [
        Track("CANN", f"Thread {number}") for number in range(1 + max((row["track"] for row in slices), default=0))
    ]
    return Part(
        name, tracks=tracks, tasks=table_of(tables.TASKS, tasks), slices=table_of(tables.SLICES, slices), **fields
    )


def pool_of(kind, lifetimes, totals=(), **info):
    lifetimes, totals = table_of(tables.LIFETIMES, lifetimes), table_of(tables.TOTALS, totals)
    return Pool(PoolInfo(info.pop("name", "pool"), kind, **info), lifetimes, totals)
