"""Which call stacks hold more memory after each training step."""

from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints, equals, numbers
from npuscope.schema.rows import PoolInfo
from npuscope.services.memory import lifetimes_with_sites, live_rows
from npuscope.storage.profile import Profile

STEPS_COMPARED, STEPS_THAT_CONFIRM = 3, 6


class Growth(NamedTuple):
    call_stack: str
    held_bytes: list[int]
    """What it had asked for and not freed, at the end of each compared step."""
    lifetime: int
    """Its latest block."""
    block_count: int


def step_ends(profile: Profile, pool: PoolInfo) -> Ints:
    """The optimizer's last allocation before each forward pass, or before any other work if stacks show none."""
    lifetimes = lifetimes_with_sites(profile, pool)
    starts, phases = numbers(lifetimes["start"]), lifetimes["phase"]
    is_forward, by_optimizer = (equals(phases, phase) & (starts >= 0) for phase in ("forward", "optimizer"))
    if is_forward.any():
        starts, by_optimizer = starts[is_forward | by_optimizer], by_optimizer[is_forward | by_optimizer]
    ends: Ints = starts[by_optimizer & ~np.append(by_optimizer[1:], False)]
    return ends


def growing_stacks(profile: Profile, pool: PoolInfo, ends: Ints) -> list[Growth]:
    """The stacks that hold more after each of the last steps than after the one before, if the whole pool does too.

    It counts requests, since the sizes of their blocks depend on which holes happened to be free.
    """
    lifetimes, points = lifetimes_with_sites(profile, pool), ends[-STEPS_THAT_CONFIRM:].tolist()
    stacks, requests = numbers(lifetimes["call_stack"]), numbers(lifetimes["size_bytes"])
    requests = requests - numbers(lifetimes["padding_bytes"], 0)
    held, counts = np.zeros((2, len(points), stacks.max() + 2), np.int64)  # The last column is for no stack.
    for step, at in enumerate(points):
        live = live_rows(profile, pool, at)
        np.add.at(held[step], stacks[live], requests[live])
        np.add.at(counts[step], stacks[live], 1)
    rises = np.diff(held[-STEPS_COMPARED:], axis=0)
    # Batches of varying length often grow twice by chance. A leak adds blocks, adds equal amounts, or goes on.
    is_leak = (np.diff(counts[-STEPS_COMPARED:], axis=0) > 0).all(axis=0) | (rises[0] == rises[-1])
    is_leak |= (np.diff(held, axis=0) > 0).all(axis=0) & (len(points) == STEPS_THAT_CONFIRM)
    is_leak &= (rises > 0).all(axis=0) & (rises.sum(axis=1) > 0).all()
    latest = np.zeros(held.shape[1], np.int64)
    latest[stacks[live]] = live
    return [
        Growth(
            lifetimes["call_stack"][latest[stack]].as_py(),
            held[-STEPS_COMPARED:, stack].tolist(),
            int(latest[stack]),
            int(counts[-1, stack]),
        )
        for stack in np.flatnonzero(is_leak[:-1])
    ]
