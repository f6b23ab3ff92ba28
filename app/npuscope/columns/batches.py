"""Splits rows into batches that are bounded in bytes."""

from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, contiguous, numbers

_CACHED_ROWS = 1 << 15


def cached_batches(length: int) -> list[slice]:
    """Ranges so short that their temporary arrays stay in the processor's cache, and need no fresh pages."""
    return [slice(first, first + _CACHED_ROWS) for first in range(0, length, _CACHED_ROWS)]


def split_by_size(sizes: Ints, most_bytes: int) -> list[slice]:
    """Consecutive ranges that cover the rows. Without its last row, each has fewer than `most_bytes`."""
    starts = np.cumsum(sizes, dtype=np.int64) - sizes
    firsts = starts.searchsorted(np.arange(0, starts.max(initial=-1) + 1, most_bytes)).tolist()
    return [slice(first, stop) for first, stop in pairwise([*firsts, len(sizes)]) if first < stop]


def text_sizes(column: pa.Array | pa.ChunkedArray, rows: Ints) -> Ints:
    """The bytes of text in these rows, without copying the text. A null, a row of -1 and a number count as 0."""
    values = contiguous(column)
    if pa.types.is_dictionary(values.type):
        return text_sizes(values.dictionary, numbers(values.indices.take(pa.array(rows, mask=rows < 0))))
    sizes = np.zeros(len(rows), np.int64)
    if values.type in (pa.string(), pa.large_string()) and len(values):
        width: Any = np.int32 if values.type == pa.string() else np.int64
        offsets = np.frombuffer(values.buffers()[1], width, len(values) + 1 + values.offset)[values.offset :]
        known = rows[rows >= 0].astype(np.int64)
        sizes[rows >= 0] = offsets[known + 1] - offsets[known]
    return sizes
