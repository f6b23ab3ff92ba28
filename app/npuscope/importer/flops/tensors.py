"""Kernels' recorded tensors as columns. Sizes are floats, so that NaN carries an unknown one through any formula."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints, Mask, contiguous, numbers, take, text
from npuscope.columns.joins import lookup, spread
from npuscope.schema.data_types import BITS, data_type_named

Sizes = NDArray[np.float64]

_FACTS = ("shapes", "formats", "data_types")
_SHAPE = r"^\s*\d{1,16}\s*(,\s*\d{1,16}\s*){0,15}$"
_NO_SHAPE = r"^\s*$"


class Tensor(NamedTuple):
    """One tensor of each kernel."""

    rank: Ints
    """0 for a scalar, and for an optional tensor that was not given."""
    elements: Sizes
    shape: pa.Array
    format: pa.Array
    data_type: pa.Array
    firsts: Ints
    """Where its sizes begin in `sizes`."""
    sizes: Sizes
    """Of all tensors, and then NaN for an axis that a tensor lacks."""

    def size(self, axis: int) -> Sizes:
        """A negative axis counts from the end."""
        axes = axis + self.rank * (axis < 0)
        return self.sizes.take(np.where((axes >= 0) & (axes < self.rank), self.firsts + axes, -1))


class Tensors:
    """The inputs or the outputs of each kernel."""

    def __init__(self, kernels: pa.Table, side: str) -> None:
        facts = [contiguous(kernels[f"{side}_{fact}"]).cast(pa.string()).fill_null("") for fact in _FACTS]
        lists = [pc.split_pattern(fact, ";") for fact in facts]
        self._offsets = numbers(lists[0].offsets)
        self._kernels, places = spread(np.diff(self._offsets))
        self._shapes = lists[0].values
        self._formats, types = (
            take(one.values, _items(numbers(one.offsets), self._kernels, places)) for one in lists[1:]
        )
        types = types.dictionary_encode()
        self._types = text(numbers(types), list(map(data_type_named, types.dictionary.to_pylist())))

        has_shape = numbers(pc.match_substring_regex(self._shapes, _SHAPE))
        self._is_unknown = ~has_shape & ~numbers(pc.match_substring_regex(self._shapes, _NO_SHAPE))
        sizes = pc.split_pattern(self._shapes.filter(has_shape), ",")
        self._sizes = np.append(numbers(pc.ascii_trim_whitespace(sizes.values).cast(pa.float64())), np.nan)
        self._ranks, self._elements = np.zeros(len(has_shape), np.int64), np.full(len(has_shape), np.nan)
        self._ranks[has_shape] = np.diff(numbers(sizes.offsets))
        self._firsts = np.cumsum(self._ranks) - self._ranks
        self._elements[has_shape] = np.multiply.reduceat(self._sizes[:-1], self._firsts[has_shape])

    def __getitem__(self, place: int) -> Tensor:
        rows = _items(self._offsets, np.arange(len(self._offsets) - 1), place)
        return Tensor(
            lookup(self._ranks, rows, 0),
            lookup(self._elements, rows, np.nan),
            take(self._shapes, rows),
            take(self._formats, rows),
            take(self._types, rows),
            lookup(self._firsts, rows),
            self._sizes,
        )

    def are_known(self) -> Mask:
        """False for a kernel with a size that is dynamic or unreadable."""
        is_known: Mask = np.bincount(self._kernels, self._is_unknown) == 0
        return is_known

    def total_bytes(self) -> Sizes:
        """Without padding. Sub-byte types round up to a whole byte."""
        bits = np.array([BITS[name] for name in self._types.dictionary.to_pylist()], np.float64)
        sizes = np.ceil(self._elements * lookup(bits, numbers(self._types), np.nan) / 8)
        return np.bincount(self._kernels, np.where(self._ranks > 0, sizes, 0)).astype(np.float64)


def _items(offsets: Ints, lists: Ints, places: Ints | int) -> Ints:
    """The row of each list's item at this place, or -1."""
    rows = offsets[lists] + places
    return np.where(rows < offsets[lists + 1], rows, -1)
