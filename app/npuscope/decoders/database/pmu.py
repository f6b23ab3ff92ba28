"""TASK_PMU_INFO, from a row per value to a column per metric, under the CSV's names and units."""

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, numbers
from npuscope.columns.joins import key, ordinals, row_of
from npuscope.decoders.database.labels import Labels
from npuscope.decoders.database.sqlite import Rows
from npuscope.schema import tables
from npuscope.schema.report import Report

_TOTAL_TIMES = {"total_time": "aicore_time", "aic_total_time": "aicore_time", "aiv_total_time": "aiv_time"}
_MOST_METRICS = 256


def pmu_columns(values: Rows, runs: Rows, labels: Labels, report: Report) -> dict[str, pa.Array]:
    names, tasks = labels(values["name"]), len(runs["startNs"])
    metrics, run = numbers(names), row_of(runs["globalTaskId"], values["globalTaskId"])
    if len(run) and (np.diff(np.sort(numbers(runs["globalTaskId"]))) == 0).any():
        run = _spread_over_repeats(run, metrics, runs)
    unplaced = np.flatnonzero((run < 0) | (metrics < 0) | (metrics >= _MOST_METRICS))
    report.note("unplaced-pmu", len(unplaced))
    cells = np.full(min(len(names.dictionary), _MOST_METRICS) * tasks + 1, np.nan)
    positions = metrics * np.int64(tasks) + run
    positions[unplaced] = -1
    cells[positions] = numbers(values["value"], np.nan)
    grid = cells[:-1].reshape(-1, tasks) if tasks else ()
    columns = {}
    for name, readings in zip(names.dictionary.to_pylist(), grid, strict=False):
        header, divisor = _csv_header(name)
        readings /= divisor
        validity = pa.py_buffer(np.packbits(~np.isnan(readings), bitorder="little"))
        columns[tables.PMU_PREFIX + header] = pa.Array.from_buffers(
            pa.float64(), tasks, [validity, pa.py_buffer(readings)]
        )
    return columns


def _csv_header(name: str) -> tuple[str, int]:
    """The database keeps times in nanoseconds, and the CSV in microseconds."""
    if name.endswith("_time"):
        return _TOTAL_TIMES.get(name, name) + "(us)", 1000
    if "(" in name:
        return name, 1
    return name + ("(GB/s)" if "_bw" in name else "(KB)" if "datas" in name else ""), 1


def _spread_over_repeats(first_run: Ints, metrics: Ints, runs: Rows) -> Ints:
    """A static graph's runs share their id. The n-th value of a metric belongs to the n-th run."""
    task = row_of(runs["globalTaskId"], runs["globalTaskId"])
    by_task = np.lexsort((numbers(runs["startNs"]), task))
    slot = np.searchsorted(task[by_task], first_run) + ordinals(key(first_run, metrics))
    found = by_task[np.minimum(slot, len(task) - 1)]
    return np.where((first_run >= 0) & (slot < len(task)) & (task[found] == first_run), found, -1)
