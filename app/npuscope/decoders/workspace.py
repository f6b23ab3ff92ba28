"""How torch_npu reports its workspace allocator, in raw files and exports alike.

The allocator keeps one block for each stream and lends it to one kernel at a time. Each loan is an allocation and a
free. When the block is too small, it also reports a free of the old block and an allocation of a larger one, just
before the loan. Those two only change what is reserved, and are not lifetimes.
"""

import numpy as np

from npuscope.columns.arrays import Ints, Mask
from npuscope.columns.joins import Column
from npuscope.decoders.allocations import pair_by_address


def is_growth(sizes: Ints, has_no_free: Mask) -> Mask:
    """Which of one device's allocations, in time order, only reserve the block that the next one lends."""
    result: Mask = has_no_free & (sizes == np.append(sizes[1:], -1))
    return result


def loan_events(addresses: Column, times: Ints, sizes: Ints) -> Mask:
    """Which of one device's events begin or end a loan. A positive size allocates."""
    blocks = pair_by_address(addresses, times, sizes > 0)
    opened, freed = (events[blocks.allocated >= 0] for events in (blocks.allocated, blocks.freed))
    is_loan = np.zeros(len(sizes), np.bool_)
    is_loan[opened[~is_growth(sizes[opened], freed < 0)]] = True
    is_loan[freed[freed >= 0]] = True
    return is_loan


def is_unlabelled(allocated: Ints, reserved: Ints, active: Ints) -> Mask:
    """Which of the caching allocator's records are really the workspace's. -1 stands for unknown.

    Releases 6.0.RC3 to 7.0 do not name the allocator. They report only growth, with 0 bytes reserved and active. The
    caching allocator cannot report that, since even a block that it frees stays reserved.
    """
    reserves_nothing: Mask = (reserved == 0) & (active == 0)
    return reserves_nothing & (allocated[reserves_nothing] > 0).any()
