"""Joins two listings of the same device tasks: one that has every task, and a kernel CSV that has the details."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.decoders.exports.fields import first_known, kind_column, matches
from app.model import tables
from app.model.columns import TEXT, Ints, Mask, null_where, numbers, whole
from app.model.merge import stacked
from app.model.part import Part
from app.model.report import Report

# Each pass pairs what the ones before it left. The first allows for the exporters' rounding. The others pair a kernel
# with its wrapper run, which task_time may list in its place, and exports whose clock conversions differ slightly.
_SLACK_NS = 20_000
_PASSES = (
    (("name", "stream_id"), 1),
    (("name",), 1),
    (("stream_id", "task_id"), _SLACK_NS),
    (("name",), _SLACK_NS),
)
_MOST_ROUNDS = 16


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
        return numbers(whole(pa.chunked_array([*tasks[name].chunks, *kernels[name].chunks]))).astype(np.int64)

    starts, is_kernel = both("start_ns"), np.arange(len(tasks) + len(kernels)) >= len(tasks)
    several_devices = all(len(side["device_id"].unique().drop_null()) > 1 for side in (tasks, kernels))
    partner = np.full(len(starts), -1)
    for names, tolerance in _PASSES:
        keys = [both(name) for name in names + ("device_id",) * several_devices]
        candidates = np.flatnonzero((partner < 0) & (keys[0] >= 0))
        if not is_kernel[candidates].any():
            continue
        left, right = nearest_pairs(
            [key[candidates] for key in keys], starts[candidates], is_kernel[candidates], tolerance
        )
        partner[candidates[left]], partner[candidates[right]] = candidates[right], candidates[left]
    found = partner[: len(tasks)]
    return np.where(found < 0, -1, found - len(tasks))


def nearest_pairs(keys: list[Ints], times: Ints, side: Mask, tolerance: int) -> tuple[Ints, Ints]:
    """Pairs rows of opposite sides with equal keys, closest times first, each row at most once."""
    order = np.lexsort((times, *keys))
    earlier, later = [order[:0]], [order[:0]]
    for _ in range(_MOST_ROUNDS):
        gaps = np.diff(times[order])
        possible = (side[order[1:]] != side[order[:-1]]) & (gaps <= tolerance)
        for key in keys:
            possible &= np.diff(key[order]) == 0
        if not possible.any():
            break
        padded = np.concatenate(([tolerance + 1], np.where(possible, gaps, tolerance + 1), [tolerance + 1]))
        # Among neighbours with equal gaps, every other one is taken.
        positions = np.arange(len(gaps))
        run_start = np.maximum.accumulate(np.where(padded[1:-1] != padded[:-2], positions, 0))
        smallest = possible & (gaps < padded[run_start]) & (gaps <= padded[2:])
        chosen = np.flatnonzero(smallest & ((positions - run_start) % 2 == 0))
        earlier.append(order[chosen])
        later.append(order[chosen + 1])
        order = np.delete(order, np.concatenate((chosen, chosen + 1)))
    return np.concatenate(earlier), np.concatenate(later)
