"""Bytes in use along an axis, from lifetimes."""

from typing import Literal

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, numbers
from npuscope.columns.intervals import sweep
from npuscope.schema import tables

BEFORE, FOREVER = -(1 << 62), 1 << 62


def live_ranges(lifetimes: pa.Table, axis: Literal["node", "time"]) -> tuple[Ints, Ints]:
    """Each lifetime as a half-open range. A buffer is still live at its last node, but not once it is released."""
    return numbers(lifetimes["start"], BEFORE), numbers(lifetimes["end"], FOREVER) + (axis == "node")


def swept_totals(lifetimes: pa.Table, axis: Literal["node", "time"]) -> pa.Table:
    """A TOTALS table. Open starts count from the first known point, and open ends never fall."""
    starts, stops = live_ranges(lifetimes, axis)
    first = min(starts.min(where=starts > BEFORE, initial=FOREVER), stops.min(initial=FOREVER) - 1)
    starts = np.maximum(starts, first if axis == "time" and first < FOREVER - 1 else 0)
    at, in_use = sweep(starts, stops, numbers(lifetimes["size_bytes"]))
    return tables.build(tables.TOTALS, {"at": at[at < FOREVER], "allocated_bytes": in_use[at < FOREVER]})
