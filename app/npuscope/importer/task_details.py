"""Joins two listings of the same device tasks: one that has every task, and a kernel CSV that has the details."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import TEXT, Ints, Mask, contiguous, first_known, matches, null_where, numbers, stacked
from npuscope.columns.joins import find, key, ordinals
from npuscope.columns.sorting import sort_order
from npuscope.decoders.fields import kind_column
from npuscope.schema import tables
from npuscope.schema.part import Part
from npuscope.schema.report import Report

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


def join_tasks(tasks: pa.Table, kernels: pa.Table, report: Report, keep_times: bool) -> pa.Table:
    """`tasks` described by `kernels`, then the kernels that `tasks` lacks. `keep_times` is whose times to trust."""
    if not len(tasks):
        return kernels
    partner = _partners(tasks, kernels)
    described = kernels.take(null_where(partner, partner < 0))
    columns = {name: tasks[name] for name in tasks.column_names}
    for field in described.schema:
        ours, theirs = columns.get(field.name), described[field.name]
        if ours is None:
            columns[field.name] = theirs
        elif not (keep_times and field.name in ("start_ns", "duration_ns")):
            columns[field.name] = first_known(theirs, ours) if field.type == TEXT else pc.coalesce(theirs, ours)

    # Within the time that it covers, the CSV is the authority on what is a kernel.
    starts, listed = numbers(tasks["start_ns"]), numbers(kernels["start_ns"])
    unlisted = (partner < 0) & (starts >= listed.min()) & (starts <= listed.max())
    compute, communication = (matches(columns["kind"], f"^{kind}$") for kind in (tables.COMPUTE, tables.COMMUNICATION))
    columns["kind"] = kind_column(compute & ~unlisted, communication)
    report.note(
        "kernel-not-in-csv",
        "info",
        "Some kernel launches are missing from the kernel CSV, so they have no types, shapes or PMU data.",
        int((compute & (partner < 0)).sum()),
    )
    extra = np.ones(len(kernels), bool)
    extra[partner[partner >= 0]] = False
    report.note(
        "kernel-only-in-csv",
        "warning",
        "Some kernels of the kernel CSV are missing from the run's other files. They are kept, without host calls.",
        int((extra & matches(kernels["kind"], f"^{tables.COMPUTE}$")).sum()),
    )
    return stacked([tables.build(tables.TASKS, columns), kernels.filter(pa.array(extra))])


def kernels_of(part: Part) -> pa.Table:
    """A part's kernels and collectives as a kernel CSV would list them: without links to its other tables."""
    kernels = part.tasks.filter(~matches(part.tasks["kind"], f"^{tables.OTHER}$"))
    unlinked = kernels.drop_columns(["launch", "operator", "args"])
    return tables.build(tables.TASKS, dict(zip(unlinked.column_names, unlinked.columns, strict=True)))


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
