"""Which call stacks hold more memory after each training step."""

from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints, equals, numbers
from npuscope.schema.rows import PoolInfo
from npuscope.services.memory import lifetimes_with_sites, live_rows
from npuscope.storage.profile import Profile

STEPS_COMPARED = 3


class Growth(NamedTuple):
    call_stack: str
    held_bytes: list[int]
    """What it had asked for and not freed, at the end of each compared step."""
    lifetime: int
    """Its latest block."""
    block_count: int


def step_ends(profile: Profile, pool: PoolInfo) -> Ints:
    """The last allocation of each unbroken series by the optimizer."""
    lifetimes = lifetimes_with_sites(profile, pool)
    starts = numbers(lifetimes["start"])
    by_optimizer = equals(lifetimes["phase"], "optimizer") & (starts >= 0)
    ends: Ints = starts[by_optimizer & ~np.append(by_optimizer[1:], False)]
    return ends


def growing_stacks(profile: Profile, pool: PoolInfo, points: Ints) -> list[Growth]:
    """The stacks that hold more at each of the points than at the one before, if the whole pool does too.

    It counts requests, since the sizes of their blocks depend on which holes happened to be free.
    """
    lifetimes = lifetimes_with_sites(profile, pool)
    stacks, requests = numbers(lifetimes["call_stack"]), numbers(lifetimes["size_bytes"])
    requests = requests - numbers(lifetimes["padding_bytes"], 0)
    held = np.zeros((len(points), stacks.max() + 2), np.int64)  # The last column takes the blocks with no stack.
    for sums, at in zip(held, points.tolist(), strict=True):
        live = live_rows(profile, pool, at)
        np.add.at(sums, stacks[live], requests[live])
    if not (np.diff(held.sum(axis=1)) > 0).all():
        return []
    latest, counts = np.zeros(held.shape[1], np.int64), np.bincount(stacks[live] % held.shape[1])
    latest[stacks[live]] = live
    return [
        Growth(
            lifetimes["call_stack"][latest[stack]].as_py(),
            held[:, stack].tolist(),
            int(latest[stack]),
            int(counts[stack]),
        )
        for stack in np.flatnonzero((np.diff(held[:, :-1], axis=0) > 0).all(axis=0))
    ]
