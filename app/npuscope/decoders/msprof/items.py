"""Files of items that each state their own length."""

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from npuscope.columns.arrays import Ints, text
from npuscope.columns.joins import Column, lookup
from npuscope.decoders.msprof.layouts import Records
from npuscope.decoders.msprof.records import Bytes
from npuscope.schema.text import to_text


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
