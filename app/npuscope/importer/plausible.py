"""Finds times and PMU values that cannot be true, and keeps them out of the totals."""

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Mask, equals, numbers, with_columns
from npuscope.columns.sorting import first_of_group, sort_order
from npuscope.importer.clock import spans
from npuscope.schema.part import Part
from npuscope.schema.report import Report
from npuscope.schema.tables import PMU_PREFIX
from npuscope.schema.vocabulary import COMPUTE

STRAY_NS = 600 * 10**9
OVERLONG_FACTOR, CORE_TIME_FACTOR, CORE_TIME_SLACK_US = 10, 10, 10
_NAMED_AT_MOST = 3


def without_impossible_times(part: Part, report: Report) -> pa.Table:
    return _cut_overlong_kernels(_without_stray_tasks(part, report), report)


def _without_stray_tasks(part: Part, report: Report) -> pa.Table:
    """A profiler that missed a task's times writes 0, to which a trace's base time may since have been added."""
    tasks, (starts, ends), (host_starts, host_ends) = part.tasks, spans(part.tasks), spans(part.slices)
    is_suspect = (starts == 0) | ((ends == starts) & (starts == starts.min(initial=np.iinfo(np.int64).max)))
    is_suspect &= numbers(tasks["listed_as"].is_valid()) | (starts == 0)
    if not is_suspect.any() or (is_suspect.all() and not len(host_starts)):
        return tasks
    first = min(times.min(initial=np.iinfo(np.int64).max) for times in (starts[~is_suspect], host_starts))
    last = max(times.max(initial=0) for times in (ends[~is_suspect], host_ends))
    is_stray = is_suspect & (ends < first - max(STRAY_NS, last - first))
    report.note("zero-times", is_stray.sum(), run=part.name)
    return tasks.filter(~is_stray) if is_stray.any() else tasks


def _cut_overlong_kernels(tasks: pa.Table, report: Report) -> pa.Table:
    """A stream runs one kernel at a time. Only those of one task, one launch or a graph may run side by side."""
    streams, (starts, ends) = numbers(tasks["stream_id"]), spans(tasks)
    rows = np.flatnonzero(equals(tasks["kind"], COMPUTE) & (streams >= 0) & numbers(tasks["model_id"].is_null()))
    devices = numbers(tasks["device_id"])
    rows = rows[sort_order(devices[rows], streams[rows], starts[rows])]
    own, following = rows[:-1], rows[1:]
    outlasts = ~first_of_group(devices[rows], streams[rows])[1:] & (ends[own] > ends[following])
    own, following = own[outlasts], following[outlasts]
    is_overlong = (ends[own] - starts[own]) // OVERLONG_FACTOR > ends[following] - starts[own]
    is_overlong &= starts[following] > starts[own]
    for name in ("task_id", "launch"):
        ids = numbers(tasks[name])
        is_overlong &= (ids[own] < 0) | (ids[own] != ids[following])
    own, following = own[is_overlong], following[is_overlong]
    if not len(own):
        return tasks
    report.note("overlong-kernel", len(own), kernels=_names(tasks, own))
    durations = ends - starts
    durations[own] = starts[following] - starts[own]
    return with_columns(tasks, duration_ns=durations)


def has_impossible_pmu(tasks: pa.Table, report: Report) -> Mask:
    """A core cannot be busy for much longer than its kernel ran."""
    longest_us = numbers(tasks["duration_ns"]) * (CORE_TIME_FACTOR / 1000) + CORE_TIME_SLACK_US
    is_impossible = np.zeros(len(tasks), np.bool_)
    for name in {f"{PMU_PREFIX}aicore_time(us)", f"{PMU_PREFIX}aiv_time(us)"}.intersection(tasks.column_names):
        core_us = numbers(tasks[name], 0)
        is_impossible |= (core_us > longest_us) | (core_us < 0)
    if len(rows := np.flatnonzero(is_impossible)):
        report.note("impossible-pmu", len(rows), kernels=_names(tasks, rows))
    return is_impossible


def _names(tasks: pa.Table, rows: np.ndarray) -> str:
    names = tasks["name"].take(rows).unique().to_pylist()
    return ", ".join(name[:120] for name in names[:_NAMED_AT_MOST]) + " and others" * (len(names) > _NAMED_AT_MOST)
