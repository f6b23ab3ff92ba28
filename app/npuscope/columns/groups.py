"""Groups rows by integer keys, and reduces values within the groups exactly."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints
from npuscope.columns.batches import cached_batches
from npuscope.columns.joins import distinct, key
from npuscope.columns.sorting import sort_order


class Groups(NamedTuple):
    of_row: Ints
    sizes: Ints

    def sums(self, values: NDArray[Any]) -> Ints:
        return self._reduced(np.add, values, 0)

    def minima(self, values: Ints) -> Ints:
        return self._reduced(np.minimum, values, np.iinfo(np.int64).max)

    def maxima(self, values: Ints) -> Ints:
        return self._reduced(np.maximum, values, np.iinfo(np.int64).min)

    def first_rows(self) -> Ints:
        return self.minima(np.arange(len(self.of_row)))

    def rows_holding(self, values: Ints, wanted: Ints) -> Ints:
        """Each group's first row with the value that is wanted of that group."""
        found = (
            part.start + np.flatnonzero(values[part] == wanted.take(self.of_row[part]))
            for part in cached_batches(len(values))
        )
        rows = np.concatenate([np.arange(0), *found])
        return Groups(self.of_row[rows], self.sizes).minima(rows)

    def ascending(self, values: Ints) -> Ints:
        """Values that are not negative, group after group and in order within each."""
        bits = int(values.max(initial=0)).bit_length()
        if bits + len(self.sizes).bit_length() > 63:
            return values[sort_order(self.of_row, values)]
        packed = self.of_row << bits
        packed |= values
        packed.sort()
        packed &= (1 << bits) - 1
        return packed

    def _reduced(self, operation: np.ufunc, values: NDArray[Any], initial: int) -> Ints:
        results = np.full(len(self.sizes), initial, np.int64)
        operation.at(results, self.of_row, values.astype(np.int64, copy=False))
        return results


def group_by(*keys: NDArray[Any]) -> Groups:
    """Rows with equal keys. The groups come in no stated order."""
    combined = key(*keys)
    if combined.max(initial=0) >= len(combined):  # counting is quicker than hashing while the keys are dense
        _, combined = distinct(combined)
    sizes = np.bincount(combined)
    if sizes.all():
        return Groups(combined, sizes)
    places = np.cumsum(sizes > 0) - 1
    for part in cached_batches(len(combined)):
        combined[part] = places.take(combined[part])
    return Groups(combined, sizes[sizes > 0])


def rounded_means(totals: Ints, counts: Ints) -> Ints:
    return (totals + counts // 2) // counts
