"""torch_npu's FRAMEWORK files, packed as the encoders in its data_reporter.cpp pack them, and its exports of memory."""

import struct
from typing import NamedTuple

from tests.synthetic.csv_files import microseconds

PROCESS, NPU = 4100, 20
ALLOCATE, FREE, RELEASE = range(3)
ENQUEUE_START, ENQUEUE_END, DEQUEUE_START, DEQUEUE_END = range(4)
MIB = 1 << 20


def item(number, value):
    return struct.pack("<HI", number, len(value)) + value


def _texts(fields):
    return b"".join(item(number, text.encode()) for number, text in fields.items())


def operator(start, end, fields, thread=7, has_scope=True, sequence=-1, forward_thread=0):
    fixed = struct.pack("<3q4Q", start, end, sequence, PROCESS, thread, thread, forward_thread) + bytes(
        2 if has_scope else 1
    )
    return item(1, fixed + _texts(fields))


def mark(at, category, correlation, name, thread=7, name_field=1):
    """The start of an enqueue never has its id."""
    correlation = 0 if category == ENQUEUE_START else correlation
    return item(2, struct.pack("<q4Q", at, category, correlation, thread, PROCESS) + _texts({name_field: name}))


def frame_name(key, name, field=1):
    return item(4, struct.pack("<Q", key) + _texts({field: name}))


class Event(NamedTuple):
    at: int
    address: int
    size: int
    action: int
    allocated: int
    reserved: int
    active: int
    is_workspace: bool = False
    is_external: bool = False
    thread: int = 7
    device: int = 0

    def encoded(self, length=77):
        """`length` picks the layout of a release: 77 since 7.1, 76 since 6.0.RC2, 75 in 6.0.RC1 and 58 before."""
        sizes = [self.address, self.at, self.size, self.allocated, self.reserved, self.active, 1]
        flags = {
            77: [self.is_workspace, self.action, self.is_external],
            76: [self.action, self.is_external],
            75: [self.action],
            58: [],
        }[length]
        sizes = sizes[:5] if length == 58 else sizes
        fixed = struct.pack(f"<{len(sizes)}q", *sizes) + bytes([NPU, self.device, *flags])
        return item(3, fixed + struct.pack("<2Q", self.thread, PROCESS))


class Allocators:
    """Reports what the caching allocator and the workspace allocator of one device do, 10 ns apart."""

    def __init__(self, start, workspace_bytes=0, labels_workspace=True):
        self.events, self._at, self._labels = [], start, labels_workspace
        self._allocated, self._reserved, self._workspace = 0, 64 * MIB, workspace_bytes

    def _report(self, *fields, **more):
        self._at += 10
        self.events.append(Event(self._at, *fields, **more))

    def allocate(self, address, size, **more):
        self._allocated += size
        self._report(address, size, ALLOCATE, self._allocated, self._reserved, self._allocated, **more)

    def free(self, address, size, **more):
        self._allocated -= size
        for action in (RELEASE, FREE):
            self._report(address, -size, action, self._allocated, self._reserved, self._allocated, **more)

    def use_workspace(self, size):
        """Before 7.1 only growth is reported, as if by the caching allocator."""
        old, new = self._workspace, max(self._workspace, size)
        growth = [(-old, FREE, 0)] * (old > 0) + [(new, ALLOCATE, new)] if new > old else []
        for change, action, held in growth:
            totals = (0, held, 0) if self._labels else (held, 0, 0)
            self._report(abs(change), change, action, *totals, is_workspace=self._labels)
        for change, action, in_use in [(new, ALLOCATE, new), (-new, FREE, 0)] * self._labels:
            self._report(new, change, action, in_use, new, in_use, is_workspace=True)
        self._workspace = new


def exported_blocks(events):
    """Rows of (allocation, free, release). The exporter omits external blocks, and frees with no allocation."""
    blocks, latest = [], {}
    for event in events:
        if event.action == ALLOCATE and not event.is_external:
            blocks.append([None] * 3)
            latest[event.address] = blocks[-1]
        block = latest.get(event.address)
        if block and not event.is_external and block[event.action] is None:
            block[event.action] = event
    return blocks


_TOTALS = ("Allocated", "Reserved", "Active")


def _totals(event):
    return (event.allocated, event.reserved, event.active) if event else (None,) * 3


def _block_rows(events):
    for first, free, release in exported_blocks(events):
        yield first.size, (first.at, free and free.at, release and release.at), (*_totals(first), *_totals(free))


def _component(event):
    return "WORKSPACE" if event.is_workspace else "PTA"


def memory_csv_files(events):
    def line(name, sizes, times, totals):
        cells = [name, *(size / 1024 for size in sizes), *(at and f"{microseconds(at)}\t" for at in times)]
        cells += [None if total is None else total / MIB for total in totals]
        return ",".join("" if cell is None else str(cell) for cell in cells) + ",1,NPU:0\n"

    totals = [f"{when}Total {kind}(MB)" for when in ("", "Allocation ", "Release ") for kind in _TOTALS]
    times, last = "Allocation Time(us),Release Time(us),Active Release Time(us)", "Stream Ptr,Device Type\n"
    return {
        "operator_memory.csv": f"Name,Size(KB),{times},{','.join(totals[3:])},{last}"
        + "".join(line("aten::mm", [size], *rest) for size, *rest in _block_rows(events)),
        "memory_record.csv": f"Component,Timestamp(us),{','.join(totals[:3])},{last}"
        + "".join(line(_component(event), [], [event.at], _totals(event)) for event in events),
    }


def memory_sql(events):
    def values(rows):
        return ",".join(map(str, rows)).replace("None", "NULL")

    totals = [f"{when}Total{kind}" for when in ("allocation", "release") for kind in _TOTALS]
    return f"""
        CREATE TABLE STRING_IDS (id INTEGER PRIMARY KEY, value TEXT);
        INSERT INTO STRING_IDS VALUES (0, 'PTA'), (1, 'WORKSPACE'), (2, 'aten::mm');
        CREATE TABLE OP_MEMORY (
            name, size, allocationTime, releaseTime, activeReleaseTime, {",".join(totals)}, streamPtr, deviceId);
        INSERT INTO OP_MEMORY VALUES {values((2, size, *at, *sums, 1, 0) for size, at, sums in _block_rows(events))};
        CREATE TABLE MEMORY_RECORD (component, timestamp, totalAllocated, totalReserved, totalActive, deviceId);
        INSERT INTO MEMORY_RECORD VALUES {values((int(one.is_workspace), one.at, *_totals(one), 0) for one in events)};
    """
