"""What a stored profile holds besides its tables."""

from typing import Any

from msgspec import Struct

from npuscope.schema.part import Device, PoolInfo, Track
from npuscope.schema.report import Report

FORMAT_VERSION = 1
"""Raise it when the tables, or what a decoder puts in them, change. Older tables are then rebuilt from the upload."""


class Run(Struct):
    """One profiled process."""

    id: int
    name: str
    rank: int | None
    level: int | None
    devices: list[Device]


class StoredTrack(Struct):
    id: int
    run: int
    info: Track
    bounds: list[int]
    """Its rows in `slices`, where depth d is `bounds[d]:bounds[d + 1]`; or its two bounds in `counters`."""
    stream_id: int | None = None
    holds_tasks: bool = False

    @property
    def count(self) -> int:
        return self.bounds[-1] - self.bounds[0]


class StoredPool(Struct):
    id: int
    run: int | None
    info: PoolInfo
    lifetimes: tuple[int, int]
    """Its first row and its row count in that table; `totals` likewise."""
    totals: tuple[int, int]
    totals_are_recorded: bool
    peak_bytes: int | None
    peak_at: int | None


class Manifest(Struct):
    origin_ns: int | None
    duration_ns: int | None
    runs: list[Run]
    tracks: list[StoredTrack]
    pools: list[StoredPool]
    counts: dict[str, int]
    report: Report

    def summary(self) -> dict[str, Any]:
        """What a list of profiles shows without opening their tables."""
        devices = [
            {"run": run.id, "rank": run.rank, "id": device.id, "chip": device.chip}
            for run in self.runs
            for device in sorted(run.devices, key=lambda device: device.id)
        ]
        return {
            "origin_ns": None if self.origin_ns is None else str(self.origin_ns),
            "duration_ns": self.duration_ns,
            "runs": [{"id": run.id, "name": run.name, "rank": run.rank, "level": run.level} for run in self.runs],
            "ranks": sorted({run.rank for run in self.runs if run.rank is not None}),
            "devices": devices,
            "counts": self.counts,
        }
