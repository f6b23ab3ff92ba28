"""Small hand-built parts."""

from dataclasses import replace

import numpy as np

from npuscope.decoders.msprof.identify import identify
from npuscope.schema import tables
from npuscope.schema.args import Args
from npuscope.schema.part import Part, Pool
from npuscope.schema.rows import PoolInfo, track_with_role
from npuscope.schema.vocabulary import Role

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
        track_with_role(Role.CANN, f"Thread {number}")
        for number in range(1 + max((row["track"] for row in slices), default=0))
    ]
    return Part(
        name, tracks=tracks, tasks=table_of(tables.TASKS, tasks), slices=table_of(tables.SLICES, slices), **fields
    )


def pool_of(kind, lifetimes, totals=(), **info):
    if kind == "arena":
        info.setdefault("end", max(row["end"] + 1 for row in lifetimes if row["end"] is not None))
    lifetimes, totals = table_of(tables.LIFETIMES, lifetimes), table_of(tables.TOTALS, totals)
    return Pool(PoolInfo(info.pop("name", "pool"), kind, **info), lifetimes, totals)


def all_args(part):
    args = Args(part.args)
    return args.take(np.arange(len(args))).to_pylist()


def raw_files(files):
    """The files with their kinds, as the importer hands them to the decoder."""
    return [replace(file, kind=identify(file, file.head()) or file.kind) for file in files]
