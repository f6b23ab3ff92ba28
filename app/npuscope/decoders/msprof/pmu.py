"""Gives each kernel run its PMU metrics."""

import re
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, Mask
from npuscope.columns.joins import Column, find, innermost, key, lookup, ordinals, rows_of, shared_keys, spread
from npuscope.columns.sorting import inverse
from npuscope.decoders.msprof import enums, layouts
from npuscope.decoders.msprof.folders import Folder, Folders, megahertz, whole_number
from npuscope.decoders.msprof.layouts import Records
from npuscope.decoders.msprof.metrics import Floats, metric_columns, quotient
from npuscope.decoders.msprof.records import read_records
from npuscope.decoders.msprof.runs import NO_CONTEXT, STREAM_MASK, Runs, stream_and_task

_FFTS_PLUS, _MIX_AIC, _MIX_AIV = 4, 6, 7


class Kernels(NamedTuple):
    """What the metrics need to know of each run."""

    on_core: Mask
    blocks: Ints
    mix_blocks: Ints
    duration_ns: Ints


class _Counts(NamedTuple):
    """One kind of core's share of each run: zero if it took no part, NaN if the run has no record."""

    cycles: Floats
    counters: list[Floats]
    blocks: Ints


class Pmu:
    def __init__(self, folders: Folders, folder: Folder, chip: enums.Chip, expanded: bool) -> None:
        self._folder, self._chip, self._expanded = folder, chip, expanded
        self._switches = folder.metadata.get("sample.json") or folders.anywhere("sample.json") or {}

    def columns(self, runs: Runs, kernels: Kernels, kept: Ints) -> dict[str, Floats]:
        """The metrics of the kept runs, under the vendor's headers, with NaN for unknown."""
        if self._switches.get("ai_core_profiling_mode") == "sample-based":
            return {}
        is_stars = self._chip.task_log == "stars"
        records = read_records(self._folder, layouts.FFTS_PROFILE if is_stars else layouts.AICORE)
        if not len(records):
            return {}
        if not self._switches:
            problem = "no sample.json, so PMU counters have no meaning and only cycles are given."
            self._folder.report.note("missing-metadata", folder=self._folder.name, problem=problem)
        owners = self._stars_owners(records, runs) if is_stars else _owners_in_order(records, runs, kernels)
        is_main = records["head"] & 0x3F == layouts.TASK_PMU if is_stars else np.ones(len(records), bool)
        self._folder.report.note("unmatched-pmu", (is_main & (owners < 0)).sum())
        owners, kernels = lookup(inverse(kept, len(runs.start)), owners), rows_of(kernels, kept)
        main = np.full(len(kept) + 1, -1)
        main[owners[is_main]] = np.flatnonzero(is_main)
        main = np.where(kernels.on_core, main[:-1], -1)

        if self._chip.separate_cores:
            mhz = self._logged_mhz(lookup(records["end"], main))
            columns: dict[str, Floats] = {}
            for core in ("aic", "aiv"):
                columns |= self._metrics(core, self._one_core(records, owners, main, kernels, core == "aiv"), mhz)
            cube_cycles = columns["aic_total_cycles"]
        else:
            cube_cycles = lookup(records["cycles"].astype(float), main, np.nan)
            counters = [lookup(values.astype(float), main, np.nan) for values in records["counters"].T]
            columns = self._metrics(None, _Counts(cube_cycles, counters, kernels.blocks), self._mhz())
            for kind in ("", "_exe"):
                ratios = [columns.get(f"{pipe}{kind}_ratio") for pipe in ("mte2", "mac", "vec")]
                if ratios[0] is not None and ratios[1] is not None and ratios[2] is not None:
                    columns["memory_bound"] = quotient(ratios[0], np.maximum(ratios[1], ratios[2]))
        if "mac_ratio" in columns or "aic_mac_ratio" in columns:
            capacity = self._mhz() * self._core_count("ai_core_num") * kernels.duration_ns / 1000
            columns["cube_utilization(%)"] = 100 * quotient(cube_cycles, capacity)
        return columns

    def _device_info(self, name: str) -> Any:
        return self._folder.value("info.json", "DeviceInfo", 0, name)

    def _mhz(self) -> float:
        return megahertz(self._device_info("aic_frequency")) or np.nan

    def _core_count(self, name: str) -> float:
        return whole_number(self._device_info(name)) or np.nan

    def frequencies(self, first: int, last: int) -> tuple[Ints, pa.Array]:
        """The AI Core's frequency at the first tick, and wherever it was logged up to the last. None without a log."""
        logged = self._frequency_log["tick"]
        has_log = {layouts.FREQUENCY.stream, layouts.POWER_INFO.stream} & self._folder.slices.keys()
        ticks = np.append(first, logged[(logged > first) & (logged <= last)]) if has_log else logged[:0]
        return ticks, pa.array(self._logged_mhz(ticks), from_pandas=True)

    def _logged_mhz(self, ticks: Ints) -> Floats:
        entries = self._frequency_log
        return lookup(entries["mhz"].astype(float), np.searchsorted(entries["tick"], ticks, "right") - 1, self._mhz())

    @cached_property
    def _frequency_log(self) -> Records:
        logs = read_records(self._folder, layouts.FREQUENCY)
        if not len(logs):
            logs = read_records(self._folder, layouts.POWER_INFO)
            logs = logs[logs["kind"] == 0]
        entries = logs["entries"][spread(np.minimum(logs["count"], logs["entries"].shape[1]).astype(np.int64))]
        return np.sort(entries[entries["mhz"] > 0], order="tick")

    def _stars_owners(self, records: Records, runs: Runs) -> Ints:
        contexts = np.where(records["ffts"] >> 13 == _FFTS_PLUS, records["context"].astype(np.int64), NO_CONTEXT)
        run_keys, keys = shared_keys(runs[:3], (*stream_and_task(records, self._expanded), contexts))
        return innermost(run_keys, runs.start - 1, runs.end, keys, records["end"])

    def _one_core(self, records: Records, owners: Ints, main: Ints, kernels: Kernels, on_vector: bool) -> _Counts:
        """The task's own record if this is its main core; else, for a mixed kernel, the sum of this core's blocks."""
        ffts, context_types = records["ffts"] >> 13, records["context_type"]
        on_cube = (ffts == 0) | (ffts == 5) | ((ffts == _FFTS_PLUS) & np.isin(context_types, (0, _MIX_AIC)))
        is_own = lookup(on_cube != on_vector, main, False)
        is_mixed = lookup(np.isin(context_types, (_MIX_AIC, _MIX_AIV)) | (ffts == 5), main, False)
        is_block = (records["head"] & 0x3F == layouts.BLOCK_PMU) & (records["ffts"] & 1 == on_vector)
        blocks = np.flatnonzero(is_block & lookup(is_mixed & ~is_own, owners, False))
        limits = kernels.mix_blocks[owners[blocks]]
        blocks = blocks[(limits < 0) | (ordinals(owners[blocks]) < limits)]
        rows = np.append(main[is_own], blocks)
        targets = np.append(np.flatnonzero(is_own), owners[blocks])

        has_no_record = np.flatnonzero(main < 0)

        def summed(values: Column) -> Floats:
            sums = np.bincount(targets, values[rows].astype(float), len(main)).astype(float, copy=False)
            sums[has_no_record] = np.nan
            return sums

        counters = [summed(values) for values in records["counters"].T]
        return _Counts(summed(records["cycles"]), counters, np.where(is_own, kernels.blocks, kernels.mix_blocks))

    def _metrics(self, core: str | None, counts: _Counts, mhz: Floats | float) -> dict[str, Floats]:
        switch = "aiv" if core == "aiv" else "ai_core"
        blocks = np.where(counts.blocks > 0, counts.blocks, np.nan)
        waves = np.ceil(blocks / self._core_count(f"{switch}_num"))
        time_us = np.where(counts.cycles == 0, 0, counts.cycles / mhz / blocks * waves)
        events = re.findall(r"0x[0-9a-f]{1,4}", str(self._switches.get(f"{switch}_profiling_events")).lower())
        by_event = {int(event, 16): values for event, values in zip(events, counts.counters, strict=False)}
        set_name = str(self._switches.get(f"{switch}_metrics"))
        metrics = {"total_cycles": counts.cycles}
        metrics |= metric_columns(set_name, core, by_event, counts.cycles, time_us, self._mhz())
        time = {"aiv_time(us)" if core == "aiv" else "aicore_time(us)": time_us}
        return time | {f"{core}_{name}" if core else name: values for name, values in metrics.items()}


def _owners_in_order(records: Records, runs: Runs, kernels: Kernels) -> Ints:
    """These records have no times, so the k-th of a task id goes to its k-th run on a core."""
    rows = np.flatnonzero(kernels.on_core)
    ids, run_ids = (records["stream_word"] & STREAM_MASK, records["task"]), (runs.stream[rows], runs.task[rows])
    return lookup(rows, find((*run_ids, ordinals(key(*run_ids))), (*ids, ordinals(key(*ids)))))
