"""torch_npu's FRAMEWORK files: items of a fixed part and numbered text fields, with no version to tell layouts by."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, Mask
from npuscope.decoders.msprof.items import chained_items, records_at, texts_at
from npuscope.decoders.msprof.layouts import TORCH_ITEM_HEAD, Records
from npuscope.decoders.msprof.records import Bytes, read_bytes
from npuscope.schema.report import Report
from npuscope.schema.upload import UploadedFile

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
