"""Gives each kernel its FLOPs and utilisation, where they can be known."""

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, as_dicts, equals, null_where, numbers, within
from npuscope.columns.joins import distinct_rows, key
from npuscope.columns.sorting import rows_by_key
from npuscope.importer.flops.kernels import COUNTED_TYPES, bytes_of, factors, tensors, work_of
from npuscope.importer.flops.peaks import cycles_per_second, flops_per_cycle, metric
from npuscope.runtime.garbage import collector_paused
from npuscope.schema.json_values import LARGEST_JSON_INTEGER, Row
from npuscope.schema.rows import Device, Track
from npuscope.schema.vocabulary import COMPUTE

_FACTS = ("shapes", "formats", "data_types")
_CASE = ["op_type", "hf32_eligible", *(f"{side}_{fact}" for side in ("input", "output") for fact in _FACTS)]
_UNKNOWN = (-1, -1, 0, False, False)
_DENSE, _CAUSAL = (0.75, 1), (1.5, 2)
"""The full count of a masked attention, over the FLOPs that its cube's busy cycles allow."""


def flop_columns(
    stored: dict[str, pa.Table], tracks: list[Track], devices: list[Device], from_operators: Ints
) -> dict[str, pa.Array]:
    """`from_operators` holds the counts of kernels that have no shapes of their own, and -1 for the others."""
    tasks = stored["tasks"]
    rows = np.flatnonzero(equals(tasks["op_type"], *COUNTED_TYPES))
    rows = rows[equals(tasks["kind"].take(rows), COMPUTE) & numbers(tasks["input_shapes"].take(rows).is_valid())]
    if not len(rows):
        return {"flops": within(from_operators)}
    cases = tasks.select(_CASE).take(rows)
    keys = [column.cast(pa.int8()) if column.type == pa.bool_() else column for column in cases.columns]
    codes, examples = distinct_rows(*map(numbers, keys))
    with collector_paused():
        described = np.array([_describe(case) for case in as_dicts(cases.take(examples))], np.int64)
    flops, sizes, rates, is_masked, is_square = (column[codes] for column in described.T)
    peaks = rates * _cycles(stored, tracks, devices)[rows]

    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if len(masked := np.flatnonzero(is_masked)):
            busy = metric(tasks, "aic_total_cycles", rows[masked]) * metric(tasks, "aic_mac_ratio", rows[masked])
            excess = np.where(peaks[masked] > 0, flops[masked] / busy / rates[masked], np.nan)
            is_dense, is_causal = ((low <= excess) & (excess <= high) for low, high in (_DENSE, _CAUSAL))
            halved = np.where(is_causal & (is_square[masked] > 0), flops[masked] // 2, -1)
            flops[masked] = np.where(is_dense, flops[masked], halved)
        utilisation = flops / (peaks * (numbers(tasks["duration_ns"])[rows] / 1e9))
    has_peak = (peaks > 0) & (peaks <= LARGEST_JSON_INTEGER)
    flops[has_peak & (utilisation > 1)] = -1  # No kernel beats the peak, so the count is wrong.
    has_peak &= flops >= 0

    def column(values: np.ndarray, known: np.ndarray) -> np.ndarray:
        whole = np.full(len(tasks), -1, values.dtype)
        whole[rows[known]] = values[known]
        return whole

    shares = column(utilisation.round(6), has_peak)
    return {
        "flops": within(np.maximum(column(flops, flops >= 0), from_operators)),
        "tensor_bytes": within(column(sizes, flops >= 0)),
        "peak_flops_per_second": within(column(peaks, has_peak)),
        "utilisation": null_where(shares, shares < 0),
    }


def _describe(case: Row) -> tuple[int, ...]:
    """FLOPs, bytes, FLOPs per cycle, and whether it is masked and square."""
    try:
        inputs = tensors(case["input_shapes"], case["input_formats"], case["input_data_types"])
        outputs = tensors(case["output_shapes"], case["output_formats"], case["output_data_types"])
    except ValueError:
        return _UNKNOWN
    if not (work := work_of(case["op_type"], inputs, outputs)):
        return _UNKNOWN
    rate = flops_per_cycle(case["op_type"], factors(case["op_type"], inputs), case["hf32_eligible"])
    return work.flops, bytes_of(inputs + outputs) or -1, rate, work.is_masked, work.is_square


def _cycles(stored: dict[str, pa.Table], tracks: list[Track], devices: list[Device]) -> Ints:
    """For each task, the cycles per second of its device's cube cores, or 0."""
    runs, ids = numbers(stored["tasks"]["run"]), numbers(stored["tasks"]["device_id"])
    known, cycles = {(device.run, device.id): device for device in devices}, np.zeros(len(runs), np.int64)
    for rows in rows_by_key(key(runs, ids)).values():
        run, id_ = int(runs[rows[0]]), int(ids[rows[0]])
        cycles[rows] = cycles_per_second(stored, tracks, known.get((run, id_), Device(id_, run=run)), rows)
    return cycles
