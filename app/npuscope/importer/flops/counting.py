"""Gives each kernel its FLOPs and utilisation, where they can be known."""

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, equals, null_where, numbers, within
from npuscope.columns.joins import distinct_rows, key
from npuscope.columns.sorting import rows_by_key
from npuscope.importer.flops.kernels import COUNTED_TYPES, RULES
from npuscope.importer.flops.peaks import cycles_per_second, flops_per_cycle, metric
from npuscope.importer.flops.tensors import Sizes, Tensors
from npuscope.schema.json_values import LARGEST_JSON_INTEGER
from npuscope.schema.rows import Device, Track
from npuscope.schema.tables import TENSOR_COLUMNS
from npuscope.schema.vocabulary import COMPUTE

_CASE = ["op_type", "hf32_eligible", *TENSOR_COLUMNS]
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
    flops, sizes, rates, is_masked, is_square = _described(cases.take(examples))[:, codes]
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


def _described(cases: pa.Table) -> Ints:
    """Five rows: each case's FLOPs or -1, its bytes or -1, its FLOPs per cycle, and whether it is masked and square."""
    described = np.empty((5, len(cases)), np.int64)
    for rule in RULES:
        if len(rows := np.flatnonzero(equals(cases["op_type"], *rule.op_types))):
            own = cases.take(rows)
            inputs, outputs = Tensors(own, "input"), Tensors(own, "output")
            with np.errstate(invalid="ignore", over="ignore"):
                work = rule.work(inputs, outputs)
            flops = np.where(inputs.are_known() & outputs.are_known(), _count(work.flops), -1)
            sizes = _count(inputs.total_bytes() + outputs.total_bytes())
            rates = flops_per_cycle(own, *(inputs[place] for place in rule.factors))
            described[:, rows] = np.broadcast_arrays(flops, sizes, rates, work.is_masked & (flops > 0), work.is_square)
    return described


def _count(values: Sizes) -> Ints:
    """-1 unless it is positive, and small enough for a float to have held it exactly."""
    return np.where((values > 0) & (values < LARGEST_JSON_INTEGER), values, -1).astype(np.int64)


def _cycles(stored: dict[str, pa.Table], tracks: list[Track], devices: list[Device]) -> Ints:
    """For each task, the cycles per second of its device's cube cores, or 0."""
    runs, ids = numbers(stored["tasks"]["run"]), numbers(stored["tasks"]["device_id"])
    known, cycles = {(device.run, device.id): device for device in devices}, np.zeros(len(runs), np.int64)
    for rows in rows_by_key(key(runs, ids)).values():
        run, id_ = int(runs[rows[0]]), int(ids[rows[0]])
        cycles[rows] = cycles_per_second(stored, tracks, known.get((run, id_), Device(id_, run=run)), rows)
    return cycles
