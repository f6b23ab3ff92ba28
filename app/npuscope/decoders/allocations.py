"""Pairs an allocator's allocate and free events by address."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints, Mask, null_where, within
from npuscope.schema import tables
from npuscope.schema.report import Report


class Blocks(NamedTuple):
    """One entry per block, as event numbers. -1 stands for an event that was not recorded."""

    allocated: Ints
    freed: Ints
    replaced: Ints
    """The next allocation at the address of a block whose free was lost."""


def pair_by_address(addresses: NDArray[Any], times: Ints, allocates: Mask) -> Blocks:
    """A free closes the allocation just before it at its address. Events at one instant keep their given order."""
    order = np.lexsort((times, addresses))
    opens, address = allocates[order], addresses[order]
    has_next = np.append(address[1:] == address[:-1], False)[: len(order)]
    following, next_opens = np.roll(order, -1), np.roll(opens, -1)
    closed = opens & has_next & ~next_opens
    kept = ~np.roll(closed, 1)
    blocks = Blocks(
        allocated=np.where(opens, order, -1)[kept],
        freed=np.where(closed, following, np.where(opens, -1, order))[kept],
        replaced=np.where(opens & has_next & next_opens, following, -1)[kept],
    )
    by_time = np.lexsort((order[kept], times[order[kept]]))
    return Blocks(*(column[by_time] for column in blocks))


def allocation_lifetimes(
    names: pa.Array, addresses: NDArray[Any], times: Ints, sizes: Ints, report: Report, releases: Mask | None = None
) -> pa.Table:
    """LIFETIMES from one pool's events, in any order. A positive size allocates, and any other frees.

    `releases` marks the events at which a freed block became reusable; they give `active_end`.
    """
    is_release = np.zeros(len(sizes), bool) if releases is None else releases

    def paired(events: Ints) -> Blocks:
        found = pair_by_address(addresses[events], times[events], (sizes > 0)[events] & ~is_release[events])
        return Blocks(*(np.where(column < 0, -1, events[column]) for column in found))

    def time_of(events: Ints) -> pa.Array:
        return null_where(times[events], events < 0)

    allocated, freed, replaced = paired(np.flatnonzero(~is_release))
    reusable = paired(np.flatnonzero(is_release | (sizes > 0)))
    released = np.full(len(sizes) + 1, -1)
    released[reusable.allocated] = reusable.freed
    released[-1] = -1

    report.note("allocated-before-capture", (allocated < 0).sum())
    report.note("lost-free", (replaced >= 0).sum())
    described_by = np.where(allocated < 0, freed, allocated)
    columns = {
        "name": names.take(within(allocated)),
        "size_bytes": np.abs(sizes[described_by]),
        "start": time_of(allocated),
        "end": time_of(np.where(freed < 0, replaced, freed)),
        "address": addresses[described_by].astype(np.uint64),
        "active_end": time_of(released[allocated]),
    }
    return tables.build(tables.LIFETIMES, columns)
