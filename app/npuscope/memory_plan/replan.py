"""Lays an arena's blocks out afresh, to estimate how much smaller it might be."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npuscope.errors import BadInput, LimitExceeded
from npuscope.memory_plan.aliasing import connected_groups
from npuscope.memory_plan.blocks import ALWAYS, Arena, Block, Context
from npuscope.memory_plan.collisions import Usage, usage_of
from npuscope.memory_plan.kinds import has_continuous_input, has_continuous_output
from npuscope.memory_plan.order import Order
from npuscope.memory_plan.scopes import Scope

Ints = NDArray[np.int64]

COMPARISONS, COMPARISONS_PER_UNIT = 200_000_000, 8192
MOST_CHAINS, MOST_CONTEXTS, LARGEST_TABLE = 256, 2048, 50_000_000
_UNPLACED = 1 << 62
_TOO_CONCURRENT = "too many blocks may be live together to lay them out again"


class Unit(NamedTuple):
    """A block, or several that must stay side by side."""

    blocks: list[Block]
    size: int
    usage: Usage
    context: Context

    @property
    def is_pinned(self) -> bool:
        return any(block.pinned for block in self.blocks) or not self.usage.first_writes


def possible_headroom(scope: Scope, arena: Arena) -> int | None:
    """None if sizes are estimates, if the graph has a cycle, or if the work is over the limit."""
    if scope.model.sizes_are_estimates:
        return None
    try:
        return max(0, arena.size - _top(replan(units_of(scope, arena), scope.order)))
    except BadInput:
        return None


def layout_sizes(scope: Scope, arena: Arena) -> Iterator[int]:
    """The sizes of two layouts, each made only when it is asked for.

    The first keeps the order of the present offsets, so it is no worse than the compiler's unless a block grew.
    The second is that of `possible_headroom`.
    """
    units = units_of(scope, arena)
    return (_top(replan(units, scope.order, turn)) for turn in (_lowest_first, _largest_first))


def _top(placed: list[tuple[Unit, int]]) -> int:
    return max(offset + unit.size for unit, offset in placed)


def _largest_first(unit: Unit) -> int:
    return -unit.size


def _lowest_first(unit: Unit) -> int:
    return min(block.start for block in unit.blocks)


def units_of(scope: Scope, arena: Arena) -> list[Unit]:
    units = []
    for blocks in connected_groups(arena.blocks, _side_by_side(scope, arena)):
        context = blocks[0].context if all(block.context == blocks[0].context for block in blocks) else ALWAYS
        units.append(Unit(blocks, sum(block.length for block in blocks), usage_of(blocks, scope.order), context))
    return units


def _side_by_side(scope: Scope, arena: Arena) -> Iterator[tuple[Block, Block]]:
    holders = {(m.site, m.port): block for block in arena.blocks for m in block.members if m.side == "output"}
    for site in scope.sites:
        inputs = site.sources if has_continuous_input(site.node) else []
        for tensors in (inputs, site.outputs if has_continuous_output(site.node) else []):
            blocks = [holders[tensor] for tensor in tensors if tensor in holders]
            yield from ((blocks[0], block) for block in blocks[1:])


def replan(units: Sequence[Unit], order: Order, turn: Callable[[Unit], int] = _largest_first) -> list[tuple[Unit, int]]:
    """Each unit and its offset. In turn, each takes the tightest gap among those it may be live with.

    Pinned units share with nothing, so they go on top, where they split no gap.
    """
    movable = [unit for unit in units if not unit.is_pinned]
    placed = list(zip(movable, _best_fit(movable, order, turn), strict=True)) if movable else []
    top = max((offset + unit.size for unit, offset in placed), default=0)
    for unit in units:
        if unit.is_pinned:
            placed.append((unit, top))
            top += unit.size
    return placed


def _best_fit(units: Sequence[Unit], order: Order, turn: Callable[[Unit], int]) -> list[int]:
    if sum(unit.size for unit in units) >= _UNPLACED:
        raise LimitExceeded("the blocks are too large to lay out again")
    concurrency = _Concurrency(units, order)
    starts, ends = np.full((2, len(units)), _UNPLACED)
    for index in sorted(range(len(units)), key=lambda index: turn(units[index])):
        size, others = units[index].size, concurrency.around(index)
        # Starts and ends bound the gaps even when sorted separately. The unit itself is among the others and not yet
        # placed, which makes the open top the last gap.
        gap_ends, gap_starts = starts.take(others), np.concatenate([(0,), ends.take(others)])
        gap_ends.sort()
        gap_starts.sort()
        # Viewed as unsigned, the negative spare of a gap that is too small is never the least.
        spare = gap_ends - gap_starts[:-1] - size
        starts[index] = offset = gap_starts[spare.view(np.uint64).argmin()]
        ends[index] = offset + size
    return list(starts.tolist())


class _Concurrency:
    """Finds the units that may be live together with one, looking only at those written near it.

    There is a row for each first write of each unit, in the order of moments. Two units are concurrent if a write of
    one comes after a write of the other, but is not ordered after the other's last use.
    """

    def __init__(self, units: Sequence[Unit], order: Order) -> None:
        writes = sorted((moment, index) for index, unit in enumerate(units) for moment in unit.usage.first_writes)
        moments, self._units = np.array(writes).T.copy()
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
        self._rows_of: list[list[int]] = [[] for _ in units]
        for row, (_, index) in enumerate(writes):
            self._rows_of[index].append(row)
        last_met = self._last_rows_met(units, order, moments, chain_ids)
        self._last_met: NDArray[np.int32] = np.ascontiguousarray(last_met[:, self._units])
        self._reach = np.maximum(self._last_met.max(axis=0), self._rows)
        # Earlier short-lived units are found within a window. The few long-lived ones are listed separately.
        spans = self._reach - self._rows
        ranked = np.sort(spans)
        self._window = int(ranked[np.argmin(ranked - self._rows)])
        self._long = np.flatnonzero(spans > self._window)
        work = int(spans.sum()) + len(writes) * (self._window + len(self._long)) // 2
        if work > COMPARISONS + COMPARISONS_PER_UNIT * len(units):
            raise LimitExceeded(_TOO_CONCURRENT)

    def _last_rows_met(self, units: Sequence[Unit], order: Order, moments: Ints, chain_ids: Ints) -> NDArray[np.int32]:
        """By chain and unit, the last row on that chain that is not sure to come after every use of the unit."""
        uses: dict[int, list[tuple[int, int]]] = {}
        for index, unit in enumerate(units):
            for moment in unit.usage.last_uses:
                uses.setdefault(order.chains[moment], []).append((index, moment))
        if len(uses) > MOST_CHAINS:
            raise LimitExceeded(_TOO_CONCURRENT)
        uses_by_chain = {chain: np.array(found).T for chain, found in uses.items()}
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
        for row in self._rows_of[unit]:
            met_on_my_chain = self._last_met[self._chains[row]]
            behind, ahead = slice(max(row - self._window, 0), row), slice(row, self._reach[row] + 1)
            found.append(self._units[behind][met_on_my_chain[behind] >= row])
            found.append(self._units[ahead][self._last_met[:, row].take(self._chains[ahead]) >= self._rows[ahead]])
            long = self._long[: self._long.searchsorted(behind.start)]
            found.append(self._units.take(long[met_on_my_chain.take(long) >= row]))
        others = np.concatenate(found)
        return others[self._compatible[self._contexts[unit]][self._contexts[others]]] if self._has_branches else others
