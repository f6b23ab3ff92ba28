"""Saves a decoded part, so that it can pass from one process or machine to another."""

from pathlib import Path

import msgspec

from npuscope.schema.part import EVENT_TABLES, Part, Pool
from npuscope.schema.report import Report
from npuscope.schema.rows import Device, PoolInfo, Track
from npuscope.storage.table_files import read_tables, write_tables


class _Saved(msgspec.Struct):
    name: str
    rank: int | None
    level: int | None
    devices: list[Device]
    tracks: list[Track]
    pools: list[PoolInfo]
    graph_tables: list[str]
    files: list[str]
    report: Report


def save_part(folder: Path, part: Part, report: Report) -> None:
    tables = {name: getattr(part, name) for name in EVENT_TABLES} | part.graph_tables
    for number, pool in enumerate(part.pools):
        tables |= {f"lifetimes-{number}": pool.lifetimes, f"totals-{number}": pool.totals}
    pools = [pool.info for pool in part.pools]
    saved = _Saved(
        part.name, part.rank, part.level, part.devices, part.tracks, pools, list(part.graph_tables), part.files, report
    )
    write_tables(folder, saved, tables)


def load_part(folder: Path) -> tuple[Part, Report]:
    manifest, tables = read_tables(folder, verify=False)
    saved = msgspec.json.decode(manifest, type=_Saved)
    pools = [
        Pool(info, tables[f"lifetimes-{number}"], tables[f"totals-{number}"]) for number, info in enumerate(saved.pools)
    ]
    part = Part(saved.name, saved.rank, saved.level, saved.devices, saved.tracks, pools, files=saved.files)
    for name in EVENT_TABLES:
        setattr(part, name, tables[name])
    part.graph_tables = {name: tables[name] for name in saved.graph_tables}
    return part, saved.report
