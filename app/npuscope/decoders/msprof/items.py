"""Files of items that each state their own length. torch_npu's have a fixed part, then numbered text fields."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from npuscope.columns.arrays import Ints, Mask, text
from npuscope.columns.joins import Column, lookup
from npuscope.decoders.msprof.layouts import TORCH_ITEM_HEAD, Records
from npuscope.decoders.msprof.records import Bytes, read_bytes
from npuscope.schema.report import Report
from npuscope.schema.text import to_text
from npuscope.schema.upload import UploadedFile


def records_at(data: Bytes, offsets: Ints, dtype: np.dtype[np.void]) -> Records:
    if not len(offsets):
        return np.zeros(0, dtype)
    return sliding_window_view(data, dtype.itemsize)[offsets].reshape(-1).view(dtype)


def chained_items(data: Bytes, head: np.dtype[np.void]) -> tuple[Ints, Ints]:
    """The starts and ends of the items that follow one another from the first byte, as far as they are intact.

    Items open with the same two bytes, and `head` has the `length` of what follows it. Every place that looks like an
    item points to its successor; doubling those pointers walks the true chain in a logarithmic number of passes.
    """
    room = len(data) - head.itemsize + 1
    if room <= 0:
        return np.zeros(0, np.int64), np.zeros(0, np.int64)
    starts = np.flatnonzero((data[:room] == data[0]) & (data[1 : room + 1] == data[1]))
    ends = starts + head.itemsize + records_at(data, starts, head)["length"]
    starts, ends = starts[ends <= len(data)], ends[ends <= len(data)]
    if not len(starts) or starts[0]:
        return starts[:0], ends[:0]
    successors = np.searchsorted(starts, ends)
    jumps = np.append(np.where(np.append(starts, -1)[successors] == ends, successors, -1), -1)
    chain = np.zeros(1, np.int64)
    while chain[-1] >= 0:
        chain, jumps = np.append(chain, jumps[chain]), jumps[jumps]
    chain = chain[chain >= 0]
    return starts[chain], ends[chain]


def texts_at(data: Bytes, starts: Column, ends: Column) -> pa.Array:
    """A text column from ascending byte ranges. A start of -1 gives null."""
    present = np.flatnonzero(starts >= 0)
    bounds = np.append(np.stack([starts[present], ends[present]], axis=1), len(data)).astype(np.int64)
    pieces = pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, [None, pa.py_buffer(bounds), pa.py_buffer(data)])
    encoded = pieces.take(np.arange(0, len(pieces), 2)).dictionary_encode()
    labels = list(map(to_text, encoded.dictionary.to_pylist()))
    return text(lookup(encoded.indices.to_numpy(), np.where(starts >= 0, np.cumsum(starts >= 0) - 1, -1)), labels)


_MOST_FIELDS = 16
_SAMPLE = 256


class Items(NamedTuple):
    fixed: Records
    data: Bytes
    fields: dict[int, Ints]
    """Where the head of each item's field of that number is, or -1."""

    def text(self, number: int) -> pa.Array:
        heads = self.fields.get(number, np.full(len(self.fixed), -1))
        starts = np.where(heads < 0, -1, heads + TORCH_ITEM_HEAD.itemsize)
        ends = starts.copy()
        ends[heads >= 0] += records_at(self.data, heads[heads >= 0], TORCH_ITEM_HEAD)["length"]
        return texts_at(self.data, starts, ends)


def read_items(file: UploadedFile | None, variants: Sequence[np.dtype[np.void]], report: Report) -> Items:
    """The layout is the one after whose fixed part the most items' fields parse to their end."""
    data = read_bytes([file] if file else [])
    starts, ends = chained_items(data, TORCH_ITEM_HEAD)
    values = starts + TORCH_ITEM_HEAD.itemsize
    layout = max(variants, key=lambda one: int(_fields(data, values[:_SAMPLE] + one.itemsize, ends[:_SAMPLE])[1].sum()))
    fields, intact = _fields(data, values + layout.itemsize, ends)
    if file:
        if intact.any():
            report.use(file.path, file.kind)
        else:
            report.skip(file.path, file.kind, "It is empty, damaged, or in a layout that npuscope does not know.")
        lost = int((~intact).sum()) + int(ends.max(initial=0) < len(data))
        report.note("damaged-records", lost, file=f"FRAMEWORK/{file.name}")
    fields = {number: heads[intact] for number, heads in fields.items()}
    return Items(records_at(data, values[intact], layout), data, fields)


def _fields(data: Bytes, positions: Ints, ends: Ints) -> tuple[dict[int, Ints], Mask]:
    """Steps through all items' fields at once. Intact items are those whose last field ends where they do."""
    fields: dict[int, Ints] = {}
    for _ in range(_MOST_FIELDS):
        rows = np.flatnonzero(positions + TORCH_ITEM_HEAD.itemsize <= ends)
        heads = records_at(data, positions[rows], TORCH_ITEM_HEAD)
        for number in np.unique(heads["type"][heads["type"] <= _MOST_FIELDS]).tolist():
            chosen = rows[heads["type"] == number]
            fields.setdefault(number, np.full(len(ends), -1))[chosen] = positions[chosen]
        positions[rows] += heads["length"].astype(np.int64) + TORCH_ITEM_HEAD.itemsize
    return fields, positions == ends
