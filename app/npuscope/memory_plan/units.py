"""The units that an arena is laid out in, and which of them may be live together."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npuscope.errors import LimitExceeded
from npuscope.memory_plan.aliasing import connected_groups
from npuscope.memory_plan.blocks import ALWAYS, Arena, Block, Context, Usage
from npuscope.memory_plan.collisions import usage_of, usage_of_block
from npuscope.memory_plan.kinds import has_continuous_input, has_continuous_output
from npuscope.memory_plan.order import Order
from npuscope.memory_plan.scopes import Scope

Ints = NDArray[np.int64]

COMPARISONS, COMPARISONS_PER_UNIT = 200_000_000, 8192
MOST_CHAINS, MOST_CONTEXTS, LARGEST_TABLE = 256, 2048, 50_000_000
_TOO_CONCURRENT = "too many blocks may be live together to lay them out again"


class Unit(NamedTuple):
    """A block, or several that must stay side by side."""

    blocks: list[Block]
    size: int
    usage: Usage
    context: Context
    is_pinned: bool


def units_of(scope: Scope, arena: Arena, known: Sequence[Unit] = ()) -> list[Unit]:
    """`known` are those of the arena before some edits. The ones that the edits left alone are not made again."""
    by_block = {unit.blocks[0]: unit for unit in known}
    return [
        unit if (unit := by_block.get(blocks[0])) and unit.blocks == blocks else _unit(blocks, scope.order)
        for blocks in connected_groups(arena.blocks, _side_by_side(scope, arena))
    ]


def _unit(blocks: list[Block], order: Order) -> Unit:
    usage = usage_of(blocks, order) if len(blocks) > 1 else usage_of_block(blocks[0], order)
    size, context, is_pinned = 0, blocks[0].context, not usage.first_writes
    for block in blocks:
        size += block.length
        context = context if block.context == context else ALWAYS
        is_pinned |= block.pinned
    return Unit(blocks, size, usage, context, is_pinned)


def _side_by_side(scope: Scope, arena: Arena) -> Iterator[tuple[Block, Block]]:
    rows = [site.sources for site in scope.layout_sites if has_continuous_input(site.node)]
    rows += [[*site.outputs] for site in scope.layout_sites if has_continuous_output(site.node)]
    sites = {tensor.site for row in rows for tensor in row if tensor}
    holders = {
        (member.site, member.port): block
        for block in arena.blocks
        for member in block.members
        if member.site in sites and member.side == "output"
    }
    for row in rows:
        blocks = [holders[tensor] for tensor in row if tensor in holders]
        yield from ((blocks[0], block) for block in blocks[1:])


def _listed(moments: list[tuple[int, ...]]) -> tuple[Ints, Ints]:
    """The moments of all units in one column, and each one's unit."""
    owners = np.repeat(np.arange(len(moments)), list(map(len, moments)))
    return np.fromiter(itertools.chain.from_iterable(moments), np.int64, len(owners)), owners


class Concurrency:
    """Finds the units that may be live together with one, looking only at those written near it.

    There is a row for each first write of each unit, in the order of moments. Two units are concurrent if a write of
    one comes after a write of the other, but is not ordered after the other's last use.
    """

    def __init__(self, units: Sequence[Unit], order: Order) -> None:
        moments, writers = _listed([unit.usage.first_writes for unit in units])
        writes = np.argsort(moments, kind="stable")
        moments, self._units = moments[writes], writers[writes]
        chain_ids, self._chains = np.unique(np.array(order.chains)[moments], return_inverse=True)
        contexts = {context: code for code, context in enumerate(dict.fromkeys(unit.context for unit in units))}
        if (
            len(chain_ids) > MOST_CHAINS
            or len(chain_ids) * len(writes) > LARGEST_TABLE
            or len(contexts) > MOST_CONTEXTS
        ):
            raise LimitExceeded(_TOO_CONCURRENT)
        self._contexts = np.array([contexts[unit.context] for unit in units])
        self._compatible = np.array([[not one.excludes(other) for other in contexts] for one in contexts])
        self._has_branches = not self._compatible.all()
        self._rows = np.arange(len(writes))
        last_met = self._last_rows_met(units, order, moments, chain_ids)
        self._last_met: NDArray[np.int32] = np.ascontiguousarray(last_met[:, self._units])
        self._reach = np.maximum(self._last_met.max(axis=0), self._rows)
        # Earlier short-lived units are found within a window. The few long-lived ones are listed separately.
        spans = self._reach - self._rows
        ranked = np.sort(spans)
        self._window = int(ranked[np.argmin(ranked - self._rows)])
        self._long = np.flatnonzero(spans > self._window)
        self._long_units, self._long_last_met = self._units[self._long], self._last_met.take(self._long, axis=1)
        firsts = np.maximum(self._rows - self._window, 0)
        bounds = [self._rows, self._chains, firsts, self._reach + 1, self._long.searchsorted(firsts)]
        self._bounds = np.stack(bounds, axis=1)[np.argsort(self._units, kind="stable")]
        self._first_bounds = np.append(0, np.cumsum(np.bincount(writers, minlength=len(units))))
        work = int(spans.sum()) + len(writes) * (self._window + len(self._long)) // 2
        if work > COMPARISONS + COMPARISONS_PER_UNIT * len(units):
            raise LimitExceeded(_TOO_CONCURRENT)

    def _last_rows_met(self, units: Sequence[Unit], order: Order, moments: Ints, chain_ids: Ints) -> NDArray[np.int32]:
        """By chain and unit, the last row on that chain that is not sure to come after every use of the unit."""
        times, owners = _listed([unit.usage.last_uses for unit in units])
        chains = np.array(order.chains)[times]
        if len(used := np.unique(chains).tolist()) > MOST_CHAINS:
            raise LimitExceeded(_TOO_CONCURRENT)
        uses_by_chain = {chain: (owners[chains == chain], times[chains == chain]) for chain in used}
        last_met = np.full((len(chain_ids), len(units)), -1, np.int32)
        for code, chain in enumerate(chain_ids.tolist()):
            rows = np.flatnonzero(self._chains == code)
            clocks = [order.clocks[moment] for moment in moments[rows].tolist()]
            for other, (users, used_at) in uses_by_chain.items():
                known = moments[rows] - 1 if other == chain else np.array([clock.get(other, -1) for clock in clocks])
                last = np.append(-1, rows)[np.searchsorted(known, used_at)]
                last_met[code, users] = np.maximum(last_met[code, users], last)
        return last_met

    def around(self, unit: int) -> Ints:
        """The units that may be live together with this one, including itself. Some may repeat."""
        found = []
        places = slice(self._first_bounds.item(unit), self._first_bounds.item(unit + 1))
        for row, chain, first, stop, long in self._bounds[places].tolist():
            found.append(self._units[first:row].compress(self._last_met[chain, first:row] >= row))
            is_met = self._last_met[:, row].take(self._chains[row:stop]) >= self._rows[row:stop]
            found.append(self._units[row:stop].compress(is_met))
            if long:
                found.append(self._long_units[:long].compress(self._long_last_met[chain, :long] >= row))
        others = np.concatenate(found)
        return others[self._compatible[self._contexts[unit]][self._contexts[others]]] if self._has_branches else others
