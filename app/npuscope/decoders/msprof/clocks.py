"""Turns counter ticks into Unix nanoseconds."""

from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints
from npuscope.columns.joins import Column
from npuscope.decoders.msprof.folders import Folder, Folders, megahertz, member, whole_number

_USUAL_HOST_MHZ = 100.0
_FARTHEST_NS = 1 << 60


class Clock(NamedTuple):
    anchor_ns: int
    anchor_tick: int
    mhz: float

    def ns(self, ticks: Column) -> Ints:
        """Only the distance from the anchor is scaled, since a float cannot hold Unix nanoseconds."""
        distance = np.floor((ticks - self.anchor_tick) * 1000.0 / self.mhz)
        distance_ns: Ints = np.clip(distance, -_FARTHEST_NS, _FARTHEST_NS).astype(np.int64)
        return distance_ns + self.anchor_ns


class Clocks:
    """The clocks of one folder. What it lacks is borrowed from the others where they record the same thing."""

    def __init__(self, folders: Folders, folder: Folder) -> None:
        self._folders, self._folder = folders, folder
        begin_us, monotonic = self._numbers("start_info", "collectionTimeBegin", "clockMonotonicRaw")
        self.begin_ns = None if begin_us is None or begin_us >> 52 else begin_us * 1000
        self._epoch_ns = None if self.begin_ns is None or monotonic is None else self.begin_ns - monotonic
        stated = folder.value("info.json", "CPU") or folders.anywhere("info.json", "CPU")
        self._host_mhz = megahertz(member(stated, 0, "Frequency"))
        self._has_info = stated is not None
        self._monotonic, self._host_tick, delay = self._numbers(
            "host_start.log", "clock_monotonic_raw", "cntvct", "cntvct_diff"
        )
        if self._monotonic is not None:
            self._monotonic += int(min(delay or 0, 1 << 32) * 1000 / (self._host_mhz or 1000))

    def _numbers(self, role: str, *keys: str) -> list[int | None]:
        content = self._folder.metadata.get(role) or self._folders.anywhere(role)
        return [whole_number(member(content, key)) for key in keys]

    def _warn(self, problem: str) -> None:
        self._folder.report.note("missing-metadata", folder=self._folder.name, problem=problem)

    def _epoch(self) -> int:
        if self._epoch_ns is None:
            self._warn("no usable start_info, so its times are not dates.")
        return self._epoch_ns or 0

    def host_ns(self, ticks: Column) -> Ints:
        if not len(ticks):
            return np.zeros(0, np.int64)
        mhz, monotonic, anchor = self._host_mhz, self._monotonic, self._host_tick
        if not self._has_info:
            tick = int(ticks[-1])
            counts = monotonic is None or anchor is None or abs(tick - anchor) < abs(tick - monotonic)
            mhz = _USUAL_HOST_MHZ if counts else None
            self._warn(f"no usable info.json. Host times assume a counter of {mhz or 1000:g} MHz and may be wrong.")
        if mhz is None:
            return self.monotonic_ns(ticks)
        if monotonic is None or anchor is None:
            self._warn("no usable host_start.log, so host times are shifted by an unknown amount.")
            return Clock(self.begin_ns or 0, self._unanchored_tick(ticks), mhz).ns(ticks)
        return Clock(self._epoch() + monotonic, anchor, mhz).ns(ticks)

    def _unanchored_tick(self, ticks: Column) -> int:
        """The earliest tick of the first records converted stands for the capture's start from then on."""
        if self._host_tick is None:
            self._host_tick = int(ticks.min())
        return self._host_tick

    def monotonic_ns(self, times: Column) -> Ints:
        return np.clip(times, 0, _FARTHEST_NS).astype(np.int64) + self._epoch()

    def sample_ns(self, offsets_us: Column) -> Ints:
        start = (self.begin_ns or 0) if self._monotonic is None else self._epoch() + self._monotonic
        return np.clip(offsets_us.astype(np.int64), 0, _FARTHEST_NS // 1000) * 1000 + start

    def device(self, usual_mhz: float, first_tick: int) -> Clock:
        mhz = megahertz(self._folder.value("info.json", "DeviceInfo", 0, "hwts_frequency"))
        if mhz is None:
            self._warn(f"no usable info.json. Its times assume a counter of {usual_mhz:g} MHz and may be wrong.")
        anchor = whole_number(self._folder.value("dev_start.log", "cntvct"))
        if anchor is None or self._monotonic is None or "host_start.log" not in self._folder.metadata:
            self._warn("no usable start logs, so its first task is placed at the capture's start.")
            return Clock(self.begin_ns or 0, first_tick, mhz or usual_mhz)
        return Clock(self._epoch() + self._monotonic, anchor, mhz or usual_mhz)
