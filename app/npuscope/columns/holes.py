"""The free ranges that blocks leave in segments."""

from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints
from npuscope.columns.sorting import sort_order


class Holes(NamedTuple):
    segment: Ints
    address: Ints
    size: Ints


def holes_between(segment_addresses: Ints, segment_sizes: Ints, addresses: Ints, sizes: Ints) -> Holes:
    """Each longest range of one segment that no block covers, by address. The segments are sorted and disjoint."""
    if not len(segment_addresses):
        return Holes(segment_addresses, segment_addresses, segment_sizes)
    tops = segment_addresses + segment_sizes
    # All that lies between two segments counts as a block, so that no hole reaches from one into the next.
    starts = np.concatenate([[0], tops, addresses])
    ends = np.concatenate([segment_addresses, [np.iinfo(np.int64).max], addresses + sizes])
    order = sort_order(starts)
    lows, highs = np.maximum.accumulate(ends[order])[:-1], starts[order][1:]
    lows, highs = lows[lows < highs], highs[lows < highs]
    return Holes(segment_addresses.searchsorted(lows, "right") - 1, lows, highs - lows)
