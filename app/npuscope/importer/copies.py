"""Finds runs that were uploaded twice, as a folder and its archive or a capture and its export, and keeps each once."""

import posixpath
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from npuscope.columns.arrays import Ints, contiguous, equals, numbers, with_columns, within
from npuscope.columns.sorting import sort_order
from npuscope.schema import tables
from npuscope.schema.part import Part, contents_of, merge_parts, only, with_devices
from npuscope.schema.report import Report
from npuscope.schema.vocabulary import COMPUTE

_SHIFT_NS = 100_000
"""Releases of the vendor's parser move all starts of one capture by a constant. Up to 90 µs has been seen."""
_START_NS = 512
"""Starts that passed through a float of Unix microseconds are each off by a little more."""
_DURATION_NS = 10
"""Rounding, and less than a tick of the device's counter."""

_OWN_NUMBERS = ("operator", "launch", "args", "global_task_id", "listed_as")
"""Columns that mean something only within their own part."""


def without_copies(parts: Sequence[Part], report: Report) -> list[Part]:
    """The parts in order, with each copy folded into the richer of the two."""
    kept = list(parts)
    stated_ranks = {part.rank for part in parts} - {None}
    if len(parts) > max(1, len(stated_ranks)):
        kept, outlines = [], np.zeros((len(parts), 3), np.int64)
        for part in parts:
            outline = outlines[len(kept)] = _outline(part)
            is_alike = (np.abs(outlines[: len(kept)] - outline) <= (0, _SHIFT_NS, _START_NS)).all(axis=1)
            for place in np.flatnonzero(is_alike).tolist() if outline[0] else ():
                if folded := _folded(kept[place], part, report):
                    kept[place] = folded
                    break
            else:
                kept.append(part)
    return kept


def _kernel_rows(part: Part) -> Ints:
    """Collectives are left out, since each format names and bounds them in its own way."""
    return np.flatnonzero(equals(part.tasks["kind"], COMPUTE))


def _outline(part: Part) -> tuple[int, int, int]:
    """The kernels' count, first start and span, which tell nearly all different runs apart at little cost."""
    starts = numbers(part.tasks["start_ns"])[_kernel_rows(part)]
    return (len(starts), starts.min(), np.ptp(starts)) if len(starts) else (0, 0, 0)


def _richness(part: Part) -> tuple[int, ...]:
    """What the other part could not add comes first: links to host calls, and tasks that are not kernels."""
    linked = (len(part.tasks) - part.tasks[link].null_count for link in ("operator", "launch"))
    return *linked, len(part.tasks), len(part.slices)


def _folded(first: Part, second: Part, report: Report) -> Part | None:
    """The two as one part, or None if they are different runs."""
    if len({first.rank, second.rank} - {None}) > 1:
        return None
    part, copy = sorted((first, second), key=_richness, reverse=True)
    if (twins := _twins(part, copy)) is None:
        return None
    details, rest = _details_only_in(copy, part, twins), only(copy, contents_of(copy) - contents_of(part))
    tasks = tables.build(tables.TASKS, with_columns(part.tasks, **details))
    folded = with_devices(merge_parts([replace(part, tasks=tasks), rest]))

    titles = {"copy": _title(copy), "original": _title(part)}
    if details or not rest.is_empty or len(rest.steps):
        outcome = "Its kernels are counted once, and what only it has was added."
    else:
        outcome = "It was left out."
        for file in map(report.files.get, copy.files):
            if file and file.used:
                report.skip(file.path, file.kind, f"It is a copy: {_title(part)} holds the same run.")
    report.note("repeated-run", 1, None, None, outcome=outcome, **titles)
    for table in ("tasks", "slices", "steps", "tracks"):
        surplus = len(getattr(copy, table)) - len(getattr(folded, table))
        report.note("only-in-copy", max(0, surplus), None, None, table=table, **titles)
    return replace(folded, files=part.files + copy.files)


def _title(part: Part) -> str:
    """Copies often have the same name, so a path tells them apart better."""
    return posixpath.commonpath(part.files or [""]) or part.name


def _twins(part: Part, copy: Part) -> Ints | None:
    """For each task of the part, its row in the copy or -1. None unless their equally many kernels are the same."""
    rows = np.append(_kernel_rows(part), _kernel_rows(copy) + len(part.tasks))

    def both(name: str) -> Ints:
        return numbers(contiguous(pa.chunked_array([*part.tasks[name].chunks, *copy.tasks[name].chunks])))[rows]

    names, devices, starts, durations = map(both, ("name", "device_id", "start_ns", "duration_ns"))
    devices *= devices.min() >= 0  # older CSV files name no device
    ours, theirs = np.split(sort_order(rows >= len(part.tasks), names, devices, starts, durations), 2)
    if (
        (names[ours] != names[theirs]).any()
        or (devices[ours] != devices[theirs]).any()
        or np.ptp(starts[ours] - starts[theirs]) > _START_NS
        or np.abs(durations[ours] - durations[theirs]).max() > _DURATION_NS
    ):
        return None
    twins = np.full(len(part.tasks), -1)
    twins[rows[ours]] = rows[theirs] - len(part.tasks)
    return twins


def _details_only_in(copy: Part, part: Part, twins: Ints) -> dict[str, pa.ChunkedArray]:
    """The task columns, such as shapes and PMU metrics, that are empty in the part and not in the copy."""
    filled = {name for name in part.tasks.column_names if part.tasks[name].null_count < len(part.tasks)}
    lacking = copy.tasks.select([name for name in copy.tasks.column_names if name not in {*filled, *_OWN_NUMBERS}])
    taken = lacking.take(within(twins))
    return {name: taken[name] for name in taken.column_names if _says_something(taken[name])}


def _says_something(column: pa.ChunkedArray) -> bool:
    """The vendor writes 0 for a PMU metric that it cannot work out."""
    return bool(numbers(column, 0).any()) if pa.types.is_floating(column.type) else column.null_count < len(column)
