"""The memory records of a synthetic capture."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints
from npuscope.columns.joins import lookup, rows_of
from npuscope.demo.capture import records
from npuscope.demo.capture.files import CaptureFiles, host_ticks
from npuscope.demo.capture.records import NONE32
from npuscope.demo.capture.work import Allocation, PlanRow, Schedule, Work

_SEGMENT_BYTES = 2 << 20
_SYSTEM_BYTES = 3 << 30
_SAMPLES = 50


class MemoryEvents(NamedTuple):
    """An allocator's events in time order."""

    time: Ints
    work: Ints
    address: Ints
    size: Ints
    allocated: Ints
    reserved: Ints


def memory_events(allocations: Sequence[Allocation], timing: Schedule, work_count: int) -> MemoryEvents:
    """A block that is never freed is allocated in the first iteration alone."""
    rows = [(size, first, -1 if last is None else last) for size, first, last in allocations]
    sizes, firsts, lasts = np.array(rows, np.int64).reshape(-1, 3).T
    addresses = (0x12C0 << 32) + np.cumsum(sizes + 512) - sizes - 512
    iteration, block = np.divmod(np.arange(len(timing.work) // work_count * len(sizes)), max(len(sizes), 1))
    opened, closed = (iteration == 0) | (lasts[block] >= 0), lasts[block] >= 0
    launches = np.concatenate([firsts[block][opened], lasts[block][closed]])
    launches += np.concatenate([iteration[opened], iteration[closed]]) * work_count
    blocks, signs = np.concatenate([block[opened], block[closed]]), np.repeat([1, -1], [opened.sum(), closed.sum()])
    times, changes = timing.launch[launches] + np.where(signs > 0, 200, 900), sizes[blocks] * signs
    unsorted = MemoryEvents(times, timing.work[launches], addresses[blocks], changes, changes, changes)
    events = rows_of(unsorted, np.argsort(times, kind="stable"))
    allocated = np.cumsum(events.size)
    reserved = -(-np.maximum.accumulate(allocated) // _SEGMENT_BYTES) * _SEGMENT_BYTES
    return events._replace(allocated=allocated, reserved=reserved)


def write_operator_memory(files: CaptureFiles, events: MemoryEvents, work: Sequence[Work]) -> None:
    files.host(
        records.TASK_MEMORY_INFO,
        len(events.time),
        type=6,
        tick=host_ticks(events.time),
        address=events.address,
        size=events.size,
        owner=files.hashes(item.name for item in work)[events.work],
        allocated=events.allocated,
        reserved=events.reserved,
        device=files.devices[0],
    )


def write_static_plan(files: CaptureFiles, rows: Sequence[PlanRow]) -> None:
    """Each graph's rows, then its TOTAL."""
    for (graph, parent), grouped in groupby(rows, lambda row: (row.graph_id, row.parent_operator)):
        buffers = list(grouped)
        files.host(
            records.STATIC_OP_MEM,
            len(buffers) + 1,
            static=True,
            type=11,
            tick=host_ticks(0),
            name=np.append(files.hashes(row.name for row in buffers), np.uint64(0)),
            size=[*(row.size_bytes for row in buffers), sum(-(-row.size_bytes // 512) * 512 for row in buffers)],
            start=[*(row.start for row in buffers), 1],
            end=[*(NONE32 if row.end is None else row.end for row in buffers), NONE32],
            parent=0 if parent is None else files.hash(parent),
            graph=graph,
        )


def write_memory_samples(files: CaptureFiles, modules: Mapping[str, int], events: MemoryEvents, end_ns: int) -> None:
    """The module APP holds what the allocator has reserved. The process holds every module's bytes."""
    device, times = files.devices[0], np.linspace(0, end_ns // 1000, _SAMPLES, dtype=np.int64) * 1000
    held = {name: np.full(_SAMPLES, size) for name, size in modules.items()}
    held["APP"] = modules.get("APP", 0) + lookup(events.reserved, np.searchsorted(events.time, times, "right") - 1, 0)
    for name, sizes in held.items():
        module = records.MODULES[name]
        files.device(device, records.MODULE_MEMORY, _SAMPLES, module=module, tick=host_ticks(times), reserved=sizes)
    process, offsets = sum(held.values()), times // 1000
    files.device(device, records.PROCESS_MEMORY, _SAMPLES, offset_us=offsets, hbm=process)
    files.device(
        device, records.DEVICE_MEMORY, _SAMPLES, offset_us=offsets, whole_device=1, hbm=process + _SYSTEM_BYTES
    )
