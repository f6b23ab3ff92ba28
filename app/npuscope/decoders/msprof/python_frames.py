"""The Python calls that torch_npu traces under `with_stack=True`: calls and returns, and a table of their names."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, text, within
from npuscope.columns.joins import Column, distinct, find, pair_begins_with_ends
from npuscope.decoders.msprof import layouts
from npuscope.decoders.msprof.items import read_items
from npuscope.decoders.msprof.records import read_bytes, select
from npuscope.schema.report import Report
from npuscope.schema.upload import UploadedFile

_LAST_EVENT = 3
"""Events 0 and 1 are a Python function's call and return, 2 and 3 a C function's."""
_MODULE_MARK = "######"
"""Stands between the class of an `nn.Module` and the address of the instance."""


class Frames(NamedTuple):
    thread: Column
    start: Ints
    """In ticks, as is `end`."""
    end: Ints
    name: pa.Array


def read_frames(calls_file: UploadedFile, names_file: UploadedFile | None, report: Report) -> Frames:
    events = _read_events(calls_file, report)
    (thread_ids, threads), ticks = distinct(events["thread"]), events["tick"].copy()
    is_call = events["event"] & 1 == 0
    opening, closing = pair_begins_with_ends(threads, ticks, is_call)
    report.note("unpaired-records", (~is_call).sum() - len(closing), "info", records="returns from Python functions")

    # The functions that stop the profiler never return, so they last until their thread's last event.
    last_ticks = np.full(len(thread_ids), np.iinfo(np.int64).min)
    np.maximum.at(last_ticks, threads, ticks)
    ends = last_ticks[threads]
    ends[opening] = ticks[closing]
    calls = np.flatnonzero(is_call)
    calls = calls[np.argsort(ticks[calls], kind="stable")]
    return Frames(events["thread"][calls], ticks[calls], ends[calls], _names(events["name"][calls], names_file, report))


def _read_events(file: UploadedFile, report: Report) -> layouts.Records:
    data, size = read_bytes([file]), layouts.TORCH_CALL.itemsize
    events = data[: len(data) - len(data) % size].view(layouts.TORCH_CALL)
    events = select(events, (events["event"] <= _LAST_EVENT) & (events["tick"] > 0))
    if len(events):
        report.use(file.path, file.kind)
    else:
        report.skip(file.path, file.kind, "It is empty or damaged.")
    report.note("damaged-records", -(-(len(data) - events.nbytes) // size), file=f"FRAMEWORK/{file.name}")
    return events


def _names(hashes: Column, file: UploadedFile | None, report: Report) -> pa.Array:
    """As in torch_npu's exports, where the instances of a module's class are numbered by their first calls."""
    table = read_items(file, [layouts.TORCH_CALL_NAME], report)
    different, places = distinct(hashes)
    rows = find((table.fixed["name"],), (different,))
    # Release 6.0.RC3 has the name in field 2.
    found = table.text(1 if 1 in table.fields else 2).take(within(rows))
    report.note("unknown-name", found.null_count, dictionary="torch.python_tracer_hash")
    instances: Counter[str] = Counter()
    labels = []
    for number, name in zip(different.tolist(), found.to_pylist(), strict=True):
        label, is_module, _ = (name or str(number)).partition(_MODULE_MARK)
        labels.append(f"nn.Module: {label}_{instances[label]}" if is_module else label)
        instances[label] += bool(is_module)
    return text(places, labels)
