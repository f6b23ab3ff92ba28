"""Writes synthetic CSV files in torch_npu's form: kernels, operator memory, allocator totals and a static plan."""

import csv
import random
from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

ORIGIN_NS = 1_767_225_600_000_000_000

_KERNEL_HEADER = (
    "Step Id,Device_id,Model ID,Task ID,Stream ID,Name,Type,OP State,Accelerator Core,Start Time(us),Duration(us),"
    "Wait Time(us),Block Dim,Mix Block Dim,HF32 Eligible,Input Shapes,Input Data Types,Input Formats,Output Shapes,"
    "Output Data Types,Output Formats,Context ID,aicore_time(us),aic_mac_ratio,aiv_time(us),aiv_vec_ratio"
)
_BLOCK_HEADER = "Name,Size(KB),Allocation Time(us),Release Time(us),Duration(us),Stream Ptr,Device Type"
_RECORD_HEADER = (
    "Component,Timestamp(us),Total Allocated(MB),Total Reserved(MB),Total Active(MB),Stream Ptr,Device Type"
)
_PLAN_HEADER = "Device_id,Op Name,Model Name,Graph ID,Node Index Start,Node Index End,Size(KB)"
_CORES = {"MatMulV2": "AI_CORE", "Conv2D": "AI_CORE", "Add": "AI_VECTOR_CORE", "Cast": "AI_VECTOR_CORE"}
_NO_ID = 0xFFFF_FFFF
_KERNELS_PER_COLLECTIVE, _STEPS = 10, 3


class Kernel(NamedTuple):
    name: str
    op_type: str
    start_ns: int
    duration_ns: int
    is_collective: bool


class WrittenCsv(NamedTuple):
    kernels: list[Kernel]
    peak_bytes: int


def write_csv_files(folder: Path, kernels: int, seed: int = 0) -> WrittenCsv:
    rng = random.Random(seed)
    folder.mkdir(parents=True, exist_ok=True)
    rows, at = [], ORIGIN_NS
    for index in range(kernels):
        at += rng.randrange(1, 9000)
        duration = int(rng.lognormvariate(10, 1)) + 1
        if index % _KERNELS_PER_COLLECTIVE == _KERNELS_PER_COLLECTIVE - 1:
            rows.append(Kernel(f"hcom_allReduce__417_{index}_1", "hcom_allReduce_", at, duration, True))
        else:
            op_type = rng.choice(list(_CORES))
            rows.append(Kernel(f"aclnn{op_type}_{op_type}_{index % 500}", op_type, at, duration, False))
        at += duration
    details = (_kernel_row(kernel, index, index * _STEPS // kernels, rng) for index, kernel in enumerate(rows))
    _write(folder / "kernel_details.csv", _KERNEL_HEADER, details)
    sizes = [512 * rng.randrange(1, 1 << 14) for _ in rows]
    plan = [
        ["host", kernel.name, 0, 1, node, node + rng.randrange(4), size / 1024]
        for node, (kernel, size) in enumerate(zip(rows[:200], sizes, strict=False))
    ]
    _write(
        folder / "static_op_mem.csv", _PLAN_HEADER, [*plan, ["host", "TOTAL", 0, 1, 1, _NO_ID, sum(sizes[:200]) / 1024]]
    )
    return WrittenCsv(rows, _write_memory(folder, rows, sizes, rng))


def microseconds(nanoseconds: int) -> str:
    return f"{nanoseconds // 1000}.{nanoseconds % 1000:03}"


def _instant(nanoseconds: int) -> str:
    """The tab keeps spreadsheets from rounding it."""
    return microseconds(nanoseconds) + "\t"


def _kernel_row(kernel: Kernel, index: int, step: int, rng: random.Random) -> list[object]:
    times = [_instant(kernel.start_ns), microseconds(kernel.duration_ns), 0]
    if kernel.is_collective:
        return [
            step,
            0,
            _NO_ID,
            "N/A",
            "N/A",
            kernel.name,
            kernel.op_type,
            "N/A",
            "COMMUNICATION",
            *times,
            0,
            *["N/A"] * 13,
        ]
    core, shape = _CORES[kernel.op_type], f"{1 << rng.randrange(12)},{64 * rng.randrange(1, 65)}"
    busy = [microseconds(kernel.duration_ns * 9 // 10), round(rng.random(), 3)]
    return [
        *(step, 0, _NO_ID, index % 65536, 2, kernel.name, kernel.op_type, "dynamic", core, *times, 24, 0, "NO"),
        *(f'"{shape};{shape}"', "FLOAT16;FLOAT16", "ND;ND", f'"{shape}"', "FLOAT16", "ND", "N/A"),
        *([*busy, 0.0, 0.0] if core == "AI_CORE" else [0.0, 0.0, *busy]),
    ]


def _write_memory(folder: Path, kernels: Sequence[Kernel], sizes: Sequence[int], rng: random.Random) -> int:
    """Each kernel allocates a block that a later one frees. Returns the peak."""
    blocks, changes = [], []
    for index, (kernel, size) in enumerate(zip(kernels, sizes, strict=True)):
        last_user = index + rng.randrange(8)
        release = ["", ""]
        changes.append((kernel.start_ns, size))
        if last_user < len(kernels):
            end = kernels[last_user].start_ns + kernels[last_user].duration_ns
            release = [_instant(end), _instant(end - kernel.start_ns)]
            changes.append((end, -size))
        blocks.append([f"aten::{kernel.op_type}", size / 1024, _instant(kernel.start_ns), *release, 1, "NPU:0"])
    changes.sort()
    totals = list(accumulate(change for _, change in changes))
    records = (
        [component, _instant(at), total / 2**20, reserved / 2**20, total / 2**20, 1, "NPU:0"]
        for (at, _), total, reserved in zip(changes, totals, accumulate(totals, max), strict=True)
        for component in ("PTA", "PTA+GE")
    )
    _write(folder / "operator_memory.csv", _BLOCK_HEADER, blocks)
    _write(folder / "memory_record.csv", _RECORD_HEADER, records)
    return max(totals)


def _write(path: Path, header: str, rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(header.split(","))
        writer.writerows(rows)
