"""The profiler's metric sets: from a core's event counts to the columns of the vendor's op_summary.csv."""

from collections.abc import Mapping
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Metric(NamedTuple):
    name: str
    weights: Mapping[int, float]
    """What one count of each event adds."""
    scale: Literal["pipe", "ratio", "bandwidth", "count", "icache"]
    core: Literal["aic", "aiv"] | None = None
    """The one kind of core that has it, on a chip that separates them."""


def _pipe(name: str, *events: int, core: Literal["aic", "aiv"] | None = None) -> Metric:
    return Metric(name, dict.fromkeys(events, 1), "pipe", core)


def _ratio(name: str, core: Literal["aic", "aiv"], *events: int) -> Metric:
    return Metric(f"{name}_ratio", dict.fromkeys(events, 1), "ratio", core)


def _bandwidth(name: str, event: int, bits: int, core: Literal["aic", "aiv"] | None = None) -> Metric:
    return Metric(f"{name}(GB/s)", {event: bits}, "bandwidth", core)


_ICACHE_REQUESTS = 0x54
_ICACHE = Metric("icache_miss_rate", {0x55: 1, _ICACHE_REQUESTS: 0}, "icache")
_SCALAR, _MTE2 = _pipe("scalar", 0x9), _pipe("mte2", 0xC)
_EXECUTION_PIPES = {
    "vec": [0x12C],
    "mac": [0x49, 0x4A],
    "scalar": [0x9],
    "mte1": [0x302],
    "mte2": [0xC],
    "mte3": [0xD],
    "fixpipe": [0x303],
}
_L2_EVENTS = [f"{port}_cache_{fate}" for port in ("write", "r0_read", "r1_read") for fate in ("hit", "miss_allocate")]

METRIC_SETS = {
    "PipeUtilization": [
        *(_pipe("vec", 0x8, core="aiv"), _pipe("mac", 0xA, core="aic"), _SCALAR),
        *(_pipe("mte1", 0xB, core="aic"), _MTE2, _pipe("mte3", 0xD), _ICACHE),
    ],
    "PipeUtilizationExct": [
        *(_pipe("mac", 0x416, 0x417, core="aic"), _SCALAR, _pipe("mte1", 0x302, core="aic")),
        *(_MTE2, _pipe("fixpipe", 0x303, core="aic"), _ICACHE),
    ],
    "PipelineExecuteUtilization": [_pipe(f"{name}_exe", *events) for name, events in _EXECUTION_PIPES.items()],
    "ArithmeticUtilization": [
        *(_ratio("mac_fp16", "aic", 0x49), _ratio("mac_int8", "aic", 0x4A), _ratio("vec_fp32", "aiv", 0x4B)),
        *(_ratio("vec_fp16", "aiv", 0x4C, 0x4D), _ratio("vec_int32", "aiv", 0x4E), _ratio("vec_misc", "aiv", 0x4F)),
        Metric("cube_fops", {0x49: 8192, 0x4A: 16384}, "count", "aic"),
    ],
    "Memory": [
        *(_bandwidth("ub_read_bw", 0x15, 1024, "aiv"), _bandwidth("ub_write_bw", 0x16, 1024, "aiv")),
        *(_bandwidth("l1_read_bw", 0x31, 4096, "aic"), _bandwidth("l1_write_bw", 0x32, 1024, "aic")),
        *(_bandwidth("main_mem_read_bw", 0x12, 64), _bandwidth("main_mem_write_bw", 0x13, 64)),
        *(_bandwidth("l2_read_bw", 0xF, 2048), _bandwidth("l2_write_bw", 0x10, 2048)),
    ],
    "MemoryL0": [
        *(_bandwidth("l0a_read_bw", 0x1B, 4096, "aic"), _bandwidth("l0a_write_bw", 0x1C, 4096, "aic")),
        *(_bandwidth("l0b_read_bw", 0x21, 4096, "aic"), _bandwidth("l0b_write_bw", 0x22, 2048, "aic")),
        *(_bandwidth("l0c_read_bw", 0x27, 2048, "aiv"), _bandwidth("l0c_write_bw", 0x29, 2048, "aiv")),
        *(_bandwidth("l0c_read_bw_cube", 0x28, 8192, "aic"), _bandwidth("l0c_write_bw_cube", 0x2A, 8192, "aic")),
    ],
    "MemoryUB": [
        *(_bandwidth("ub_read_bw_vector", 0x43, 256, "aiv"), _bandwidth("ub_write_bw_vector", 0x44, 256, "aiv")),
        *(_bandwidth("ub_read_bw_scalar", 0x37, 128), _bandwidth("ub_write_bw_scalar", 0x38, 128)),
    ],
    "ResourceConflictRatio": [
        _ratio(f"vec_{name}_cflt", "aiv", event) for event, name in enumerate(("bankgroup", "bank", "resc"), 0x64)
    ],
    "L2Cache": [Metric(name, {0x500 + 2 * place: 1}, "count") for place, name in enumerate(_L2_EVENTS)],
    "MemoryAccess": [
        Metric(f"{name}_datas(KB)", weights, "count")
        for name, weights in {
            "read_main_memory": {0x50D: 0.125, 0x50E: 0.125},
            "write_main_memory": {0x50C: 0.125},
            "GM_to_L1": {0x32: 0.25, 0x206: -0.25},
            "L0C_to_L1": {0x206: 0.125},
            "L0C_to_GM": {0x20C: 0.125, 0x206: -0.125},
            "GM_to_UB": {0x3E: 0.125},
            "UB_to_GM": {0x3D: 0.125},
        }.items()
    ],
}


def quotient(dividend: Floats, divisor: Floats) -> Floats:
    """0 where nothing was counted. NaN, which stands for unknown, carries through."""
    return dividend / np.where(divisor == 0, np.inf, divisor)


def metric_columns(
    set_name: str, core: str | None, counts: Mapping[int, Floats], cycles: Floats, time_us: Floats, mhz: float
) -> dict[str, Floats]:
    """The set's columns. Events that none of its metrics uses are given as they are, named like `r4c`."""
    metrics = [metric for metric in METRIC_SETS.get(set_name, []) if metric.weights.keys() <= counts.keys()]
    explained = {event for metric in metrics for event in metric.weights}
    metrics += [Metric(f"r{event:x}", {event: 1}, "count") for event in counts if event not in explained]
    if set_name == "ArithmeticUtilization" and core and {0x4B, 0x4C, 0x4D, 0x4E, 0x4F} <= counts.keys():
        metrics.append(Metric("vector_fops", {0x4B: 64, 0x4C: 128, 0x4D: 64, 0x4E: 64, 0x4F: 32}, "count", "aiv"))
    columns: dict[str, Floats] = {}
    for name, weights, scale, only_on in metrics:
        if core and only_on not in (core, None):
            continue
        total = reduce(np.add, (counts[event] * weight for event, weight in weights.items()))
        if scale == "pipe":
            ratio = quotient(total, cycles)
            columns |= {f"{name}_time(us)": ratio * time_us, f"{name}_ratio": ratio}
        elif scale == "count":
            columns[name] = total
        else:
            share = quotient(total, counts[_ICACHE_REQUESTS] if scale == "icache" else cycles)
            columns[name] = share * (mhz * 1e6 / 2**33) if scale == "bandwidth" else share
    return columns
