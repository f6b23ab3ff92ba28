"""Joins two listings of the same device tasks: one that has every task, and a kernel CSV that has the details."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import TEXT, Ints, Mask, contiguous, equals, first_known, numbers, stacked, text, within
from npuscope.columns.joins import find, key, ordinals
from npuscope.columns.sorting import sort_order
from npuscope.importer.normalise import with_kinds
from npuscope.schema import tables
from npuscope.schema.report import Report
from npuscope.schema.vocabulary import COMPUTE, Listing

# Each pass pairs what the ones before it left. One nanosecond allows for the exporters' rounding. The slack pairs a
# kernel with its wrapper run, which task_time may list in its place, and exports whose clocks differ slightly.
_SLACK_NS = 20_000
_PASSES = (
    (("name", "stream_id"), 1),
    (("name",), 1),
    (("stream_id", "task_id"), 1),
    (("stream_id", "task_id"), _SLACK_NS),
    (("name",), _SLACK_NS),
)


def join_tasks(tasks: pa.Table, details: pa.Table, report: Report, keep_times: bool) -> pa.Table:
    """Adds shapes and PMU metrics to the tasks, and appends the kernels that only `details` has."""
    is_listed = equals(details["listed_as"], Listing.KERNEL, Listing.COLLECTIVE, Listing.KERNEL_OR_COLLECTIVE)
    kernels = tables.build(tables.TASKS, details.filter(is_listed).drop_columns(["launch", "operator", "args"]))
    partner = _partners(tasks, kernels)
    described = kernels.take(within(partner))
    columns = {name: tasks[name] for name in tasks.column_names}
    for field in described.schema:
        ours, theirs = columns.get(field.name), described[field.name]
        if ours is None:
            columns[field.name] = theirs
        elif not (keep_times and field.name in ("start_ns", "duration_ns")):
            columns[field.name] = first_known(theirs, ours) if field.type == TEXT else pc.coalesce(theirs, ours)

    # Within the time that they cover, the details are the authority on what is a kernel.
    starts, listed = numbers(tasks["start_ns"]), numbers(kernels["start_ns"])
    unlisted = equals(tasks["kind"], COMPUTE) & (partner < 0)
    is_excluded = unlisted & (starts >= listed.min()) & (starts <= listed.max())
    columns["listed_as"] = first_known(text(np.where(is_excluded, 0, -1), [Listing.NEITHER]), columns["listed_as"])
    report.note("kernel-not-in-csv", unlisted.sum())
    extra = np.ones(len(kernels), bool)
    extra[partner[partner >= 0]] = False
    report.note("kernel-only-in-csv", (extra & equals(kernels["kind"], COMPUTE)).sum())
    return stacked([with_kinds(tables.build(tables.TASKS, columns)), kernels.filter(extra)])


def _partners(tasks: pa.Table, kernels: pa.Table) -> Ints:
    """For each task, its row in `kernels` or -1."""

    def both(name: str) -> Ints:
        return numbers(contiguous(pa.chunked_array([*tasks[name].chunks, *kernels[name].chunks]))).astype(np.int64)

    starts, is_kernel = both("start_ns"), np.arange(len(tasks) + len(kernels)) >= len(tasks)
    several_devices = all(len(side["device_id"].unique().drop_null()) > 1 for side in (tasks, kernels))
    partner = np.full(len(starts), -1)
    for names, tolerance in _PASSES:
        keys = [both(name) for name in names + ("device_id",) * several_devices]
        candidates = np.flatnonzero((partner < 0) & (keys[0] >= 0))
        if is_kernel[candidates].all() or not is_kernel[candidates].any():
            continue
        combined = key(*(column[candidates] for column in keys))
        left, right = pairs_in_order(combined, starts[candidates], is_kernel[candidates], tolerance)
        partner[candidates[left]], partner[candidates[right]] = candidates[right], candidates[left]
    found = partner[: len(tasks)]
    return np.where(found < 0, -1, found - len(tasks))


def pairs_in_order(keys: Ints, times: Ints, side: Mask, tolerance: int) -> tuple[Ints, Ints]:
    """Rows of the first side, and their partners on the other.

    Among rows of one key that follow closely on one another, the n-th of each side are a pair if they are close too.
    Unlike pairing the nearest, this holds when one side is shifted by more than the distance between rows.
    """
    order = sort_order(keys, times)
    apart = (np.diff(keys[order]) != 0) | (np.diff(times[order]) > tolerance)
    clusters = np.cumsum(np.append(False, apart))[: len(order)]
    ours, theirs = ((clusters[rows], ordinals(clusters[rows])) for rows in (~side[order], side[order]))
    found = find(theirs, ours)
    first, second = order[~side[order]][found >= 0], order[side[order]][found[found >= 0]]
    close = np.abs(times[first] - times[second]) <= tolerance
    return first[close], second[close]
