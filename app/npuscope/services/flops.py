"""Adds up the FLOPs of groups of kernels. A kernel with no count is left out, and so is its time."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints, null_where, numbers
from npuscope.columns.groups import Groups
from npuscope.storage.profile import Profile

_LARGEST_SUM = 2.0**62


def places_with_flops(profile: Profile, rows: Ints) -> Ints:
    """The places in `rows` of the tasks that have a count."""
    flops = profile.tables["tasks"]["flops"]
    return rows[:0] if flops.null_count == len(flops) else np.flatnonzero(numbers(flops.is_valid()).take(rows))


def share_of_peak(ns_at_peak: pa.Array | pa.ChunkedArray, periods: pa.ChunkedArray) -> pa.Array:
    shares = numbers(ns_at_peak, np.nan) / np.maximum(numbers(periods), 1)
    return null_where(shares.round(6), ~(shares <= 1))


class FlopTotals:
    def __init__(self, profile: Profile, rows: Ints, group_of_row: Ints, group_count: int) -> None:
        """`rows` are tasks that have a count."""
        self._tasks, self._rows = profile.tables["tasks"], pa.array(rows)
        self._groups = Groups(group_of_row, np.bincount(group_of_row, minlength=group_count))
        self._flops, self._peaks = self._column("flops"), self._column("peak_flops_per_second")
        self._durations = self._column("duration_ns")

    def flops(self) -> pa.Array:
        return self._exact_sums(self._flops)

    def counted_ns(self) -> pa.Array:
        return pa.array(self._groups.sums(self._durations))

    def ns_at_peak(self) -> pa.Array:
        """The time that the FLOPs would take at the peak. Null unless every kernel's peak is known."""
        return null_where(self._sums(self._flops / self._peaks) * 1e9, ~self._all_have(self._peaks))

    def columns(self) -> dict[str, pa.Array]:
        durations, sizes = self._durations, self._column("tensor_bytes")
        flops, times = self._sums(self._flops), self.counted_ns()
        has_peak = self._peaks > 0
        possible = self._sums(self._peaks * (durations / 1e9) * has_peak)
        return {
            "flops": self.flops(),
            "counted_ns": times,
            "flops_per_second": _quotients(flops, numbers(times) / 1e9, 0),
            "flops_per_byte": _quotients(flops, self._sums(sizes) * self._all_have(sizes), 3),
            "peak_flops_per_second": _quotients(possible, self._sums(durations * has_peak) / 1e9, 0),
            "utilisation": _quotients(self._sums(self._flops * has_peak), possible, 6),
            "bytes": self._exact_sums(sizes),
        }

    def _column(self, name: str) -> Ints:
        return numbers(self._tasks[name].take(self._rows))

    def _sums(self, values: NDArray[np.number]) -> NDArray[np.float64]:
        return np.bincount(self._groups.of_row, values, len(self._groups.sizes)).astype(np.float64)

    def _all_have(self, values: Ints) -> NDArray[np.bool_]:
        known: NDArray[np.bool_] = self._groups.sizes > 0
        known[self._groups.of_row[values < 0]] = False
        return known

    def _exact_sums(self, values: Ints) -> pa.Array:
        return null_where(self._groups.sums(values), ~self._all_have(values) | (self._sums(values) > _LARGEST_SUM))


def _quotients(above: NDArray[np.float64], below: NDArray[np.float64], digits: int) -> pa.Array:
    """Null where the divisor is 0, and where damaged input gives a number that JSON clients would round."""
    quotients = (above / np.where(below > 0, below, 1)).round(digits)
    return null_where(quotients, (below <= 0) | (quotients > 2.0**53))
