"""What a device's cube cores can do at most. Only the Ascend 910B family has known rates."""

import re

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints, equals, matches, numbers
from npuscope.importer.flops.tensors import Tensor
from npuscope.schema.rows import Device, Track
from npuscope.schema.tables import PMU_PREFIX

_FAMILY = re.compile(r"Ascend ?(910B|910_93)")
_CORE_COUNTS = (20, 24)
_SHORTEST_MEASURED_NS = 10_000
_HALF_RATE, _FLOAT_RATE, _HF32_RATE, _INT8_RATE = 8192, 2048, 4096, 16384
_MHZ_RANGE = (100, 10_000)


def flops_per_cycle(kernels: pa.Table, left: Tensor, right: Tensor) -> Ints:
    """Of one core, or 0 if it is unknown. By default, torch_npu lets only convolutions use HF32."""
    stated = numbers(kernels["hf32_eligible"].cast(pa.int8()))
    uses_hf32 = np.where(stated < 0, matches(kernels["op_type"], "^Conv"), stated)
    is_int8 = equals(left.data_type, "DT_INT8") & equals(right.data_type, "DT_INT8")
    is_float = equals(left.data_type, "DT_FLOAT") & equals(right.data_type, "DT_FLOAT")
    # Quantised weights are widened before they are multiplied.
    is_half = equals(left.data_type, "DT_FLOAT16", "DT_BF16") & ~equals(right.data_type, "DT_FLOAT")
    return np.select(
        [is_int8, is_float, is_half], [_INT8_RATE, np.where(uses_hf32, _HF32_RATE, _FLOAT_RATE), _HALF_RATE]
    )


def metric(tasks: pa.Table, name: str, rows: Ints) -> NDArray[np.float64]:
    """A PMU metric of some tasks, with NaN for unknown."""
    if PMU_PREFIX + name not in tasks.column_names:
        return np.full(len(rows), np.nan)
    return numbers(tasks[PMU_PREFIX + name].take(rows), np.nan)


def cycles_per_second(stored: dict[str, pa.Table], tracks: list[Track], device: Device, rows: Ints) -> int:
    """Of all its cube cores together, or 0 if that or its rates are unknown. `rows` are the device's tasks."""
    tasks, cores, mhz = stored["tasks"], device.cube_cores, device.core_mhz
    if device.chip is not None and not _FAMILY.match(device.chip):
        return 0
    if not cores or not mhz:
        rows = rows[equals(tasks["task_type"].take(rows), "AI_CORE", "MIX_AIC")]
        measured_cores, measured_mhz = _measured(tasks, rows)
        blocks = numbers(tasks["block_num"].take(rows[equals(tasks["task_type"].take(rows), "AI_CORE")])).max(initial=0)
        mhz = mhz or measured_mhz or _logged_mhz(stored["counters"], tracks, device)
        counted = measured_cores or int(blocks)
        cores = cores or (counted if counted in _CORE_COUNTS else None)
    has_both_kinds = {"aic_", "aiv_"} <= {name.removeprefix(PMU_PREFIX)[:4] for name in tasks.column_names}
    is_known = device.chip is not None or (has_both_kinds and cores in _CORE_COUNTS)
    return cores * mhz * 10**6 if is_known and cores and mhz and _MHZ_RANGE[0] <= mhz <= _MHZ_RANGE[1] else 0


def _measured(tasks: pa.Table, rows: Ints) -> tuple[int | None, int | None]:
    """The exporter derived times and utilisation from the cores and the clock, so those can be worked out again."""
    durations = numbers(tasks["duration_ns"])
    rows = rows[durations[rows] > _SHORTEST_MEASURED_NS]
    cycles = metric(tasks, "aic_total_cycles", rows)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        mhz = _median(cycles / numbers(tasks["block_num"].take(rows)) / metric(tasks, "aicore_time(us)", rows))
        used = metric(tasks, "cube_utilization(%)", rows) / 100
        return _median(cycles / ((mhz or np.nan) * used * durations[rows] / 1000)), mhz


def _logged_mhz(counters: pa.Table, tracks: list[Track], device: Device) -> int | None:
    """The highest, since the chip slows down when it is idle or hot."""
    own = [one for one in tracks if one.unit == "MHz" and one.run == device.run and one.device_id in (device.id, None)]
    values = [numbers(counters["value"])[slice(*one.bounds)].max() for one in own if one.name.startswith("AI Core")]
    return round(max(values)) if values else None


def _median(values: NDArray[np.float64]) -> int | None:
    values = values[np.isfinite(values) & (values > 0)]
    return round(float(np.median(values))) if len(values) else None
