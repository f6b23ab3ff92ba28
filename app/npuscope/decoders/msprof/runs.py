"""What a device ran, and in which iteration, from its task log and its step trace."""

from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints, Mask
from npuscope.columns.joins import Column, adjacent_pairs, find, innermost, key, lookup, rows_of
from npuscope.decoders.msprof import enums, layouts
from npuscope.decoders.msprof.folders import Folder
from npuscope.decoders.msprof.layouts import Records
from npuscope.decoders.msprof.records import read_records, select
from npuscope.decoders.msprof.strings import Strings

NO_CONTEXT = -1
STREAM_MASK = 0x7FF

_AI_CPU_TASK, _STARTED, _ENDED = 1, 1, 2


class Runs(NamedTuple):
    """A run of a task, or of one FFTS+ context inside it. Times are ticks."""

    stream: Ints
    task: Ints
    context: Ints
    start: Ints
    end: Ints
    device_type: Ints

    def have_contexts(self) -> Mask:
        """Which runs of tasks enclose a run of one of their contexts."""
        inner, tasks = self.context != NO_CONTEXT, self.stream << 16 | self.task
        result = np.zeros(len(inner) + 1, bool)
        if inner.any():
            outer = np.flatnonzero(~inner)
            found = innermost(tasks[outer], self.start[outer] - 1, self.end[outer], tasks[inner], self.start[inner])
            result[np.append(outer, -1)[found]] = True
        return result[:-1]


def stream_and_task(records: Records, expanded: bool, plain: Mask | bool = False) -> tuple[Ints, Ints]:
    """STARS spreads both ids over two words, which it swaps in some records. `plain` ones are never swapped."""
    stream, task = records["stream_word"].astype(np.int64), records["task"].astype(np.int64)
    if expanded:
        swapped = (stream & 0x8000 != 0) & np.logical_not(plain)
        return np.where(swapped, task, stream) & 0x7FFF, np.where(swapped, task & 0x8000 | stream & 0x7FFF, task)
    widened = stream & 0x1000 != 0
    swapped = (stream & 0x2000 != 0) & ~widened
    own_task = np.where(widened, task & 0x1FFF | stream & 0xE000, task)
    return np.where(swapped, task, stream) & STREAM_MASK, np.where(swapped, task & 0xF000 | stream & 0xFFF, own_task)


def read_stars_runs(folder: Folder, expanded: bool | None, strings: Strings) -> tuple[Runs, bool]:
    """The runs, and whether ids are expanded. If the host does not say, the encoding with fewer streams is taken."""
    records = read_records(folder, layouts.STARS_SOC)
    _note_gaps(folder, records["head"] >> 6 & 15)
    functions = records["head"] & 0x3F
    of_context = (functions == layouts.CONTEXT_START) | (functions == layouts.CONTEXT_END)
    if not (wanted := of_context | (functions <= layouts.TASK_END)).all():
        folder.report.note("undecoded-records", (~wanted).sum(), records="Task log records other than starts and ends")
        records, of_context = select(records, wanted), of_context[wanted]
    entries = records["head"] >> 10
    plain = (entries == 3) | (entries == 4)
    if expanded is None:
        expanded = min(False, True, key=lambda choice: len(np.unique(stream_and_task(records, choice, plain)[0])))
    types = strings.of_enum(entries, enums.STARS_TASK_TYPES)
    types[of_context] = strings.of_enum(records["context_type"][of_context], enums.CONTEXT_TYPES)
    contexts = np.where(of_context, records["context"].astype(np.int64), NO_CONTEXT)
    events = Runs(*stream_and_task(records, expanded, plain), contexts, records["tick"], records["tick"], types)
    return _paired(folder, events, records["head"] & 1 == 1), expanded


def read_hwts_runs(folder: Folder, scheduler: Records, strings: Strings) -> Runs:
    """Tasks that HWTS does not time, such as those on the AI CPU, are timed by the scheduler."""
    logs = []
    for layout in (layouts.HWTS, layouts.HWTS_VECTOR):
        records = read_records(folder, layout)
        records = select(records, records["head"] & 7 <= 1)
        types = strings.of_enum(records["head"] >> 8, enums.HWTS_TASK_TYPES)
        logs.append(_paired(folder, _task_events(records, types), records["head"] & 1 == 1))
    timed = Runs(*map(np.concatenate, zip(*logs, strict=True)))
    states = select(
        scheduler, (scheduler["tag"] == layouts.TASK_STATE) & np.isin(scheduler["state"], (_STARTED, _ENDED))
    )
    types = np.where(states["task_type"] == _AI_CPU_TASK, strings.code("AI_CPU"), strings.code("Other"))
    scheduled = _paired(folder, _task_events(states, types), states["state"] == _ENDED)
    scheduled = rows_of(scheduled, find((timed.stream, timed.task), (scheduled.stream, scheduled.task)) < 0)
    runs = Runs(*map(np.append, timed, scheduled))
    return rows_of(runs, np.argsort(runs.start, kind="stable"))


def _task_events(records: Records, types: Ints) -> Runs:
    ids = (records["stream_word"].astype(np.int64) & STREAM_MASK, records["task"].astype(np.int64))
    return Runs(*ids, np.full(len(records), NO_CONTEXT), records["tick"], records["tick"], types)


def _paired(folder: Folder, events: Runs, is_end: Mask) -> Runs:
    """Runs in order of their start."""
    starts, ends = adjacent_pairs(key(events.stream, events.task, events.context), events.start, is_end)
    records = f"starts or ends in the task log of {folder.name}"
    folder.report.note("unpaired-records", len(is_end) - 2 * len(starts), records=records)
    order = np.argsort(events.start[starts], kind="stable")
    return rows_of(events, starts[order])._replace(end=events.end[ends[order]])


def _note_gaps(folder: Folder, counter: Column) -> None:
    """A log whose counter never moves does not keep one."""
    gaps = np.count_nonzero(np.diff(counter) & 15 != 1) if counter.any() else 0
    folder.report.note("lost-records", gaps, folder=folder.name)


def iterations_of(scheduler: Records, ticks: Ints) -> Ints:
    """The marked step, or else the model's iteration, that holds each tick. Several models give no one numbering."""
    for opening, closing in ((enums.STEP_START, enums.STEP_END), (enums.MODEL_START, enums.MODEL_END)):
        is_mark = (scheduler["tag"] == layouts.STEP_TRACE) & np.isin(scheduler["point"], (opening, closing))
        marks = select(scheduler, is_mark)
        starts, ends = adjacent_pairs(marks["model"], marks["tick"], marks["point"] == closing)
        if len(np.unique(marks["model"][starts])) == 1:
            numbers = marks["iteration"][starts]
            if (np.diff(numbers) <= 0).any() or numbers[-1] >> 32:
                numbers = np.arange(1, len(starts) + 1)
            windows = (np.zeros_like(starts), marks["tick"][starts] - 1, marks["tick"][ends])
            return lookup(numbers, innermost(*windows, np.zeros_like(ticks), ticks))
    return np.full(len(ticks), -1)
