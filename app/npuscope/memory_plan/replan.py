"""Lays an arena's blocks out afresh, to estimate how much smaller it might be."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from npuscope.errors import BadInput, LimitExceeded
from npuscope.memory_plan.blocks import Arena
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.units import Concurrency, Ints, Unit, units_of

MOST_UNITS_MISSED = 20
_UNPLACED = 1 << 62


class Replanner:
    """The layouts of one arena. Pinned units share with nothing, so they go on top, where they split no gap.

    Everything but `headroom` raises `BadInput` if the graph has a cycle, or if the work is over the limit.
    """

    def __init__(self, scope: Scope, arena: Arena, known: Sequence[Unit] = ()) -> None:
        self.scope, self.arena, self._known = scope, arena, known

    @cached_property
    def units(self) -> list[Unit]:
        units = units_of(self.scope, self.arena, self._known)
        if sum(unit.size for unit in units) >= _UNPLACED:
            raise LimitExceeded("the blocks are too large to lay out again")
        return units

    @cached_property
    def movable(self) -> list[Unit]:
        return [unit for unit in self.units if not unit.is_pinned]

    @cached_property
    def ends(self) -> Ints:
        """Where each movable unit ends if the largest are placed first."""
        return self._best_fit(-self._sizes)

    @cached_property
    def headroom(self) -> int | None:
        """None if sizes are estimates, or if the arena cannot be laid out."""
        try:
            return None if self.scope.model.sizes_are_estimates else max(0, self.arena.size - self.size)
        except BadInput:
            return None

    @cached_property
    def size(self) -> int:
        """With the largest units placed first."""
        return int(self.ends.max(initial=0)) + self._pinned_bytes

    @cached_property
    def size_in_present_order(self) -> int:
        """With the lowest placed first. That is no worse than the compiler's layout, unless a block grew."""
        offsets = np.array([min(block.start for block in unit.blocks) for unit in self.movable])
        return int(self._best_fit(offsets).max(initial=0)) + self._pinned_bytes

    def may_gain(self, changed: "Replanner", least: float) -> bool:
        """False if many units within `least` of this layout's top may be live with as many bytes after the change.

        The change then misses what makes the arena large, and its layout is larger or smaller only by luck. That is
        usual with several streams, which need far more than the peak in the order of nodes.
        """
        if not (self.headroom and self.movable):
            return True
        least -= self._pinned_bytes - changed._pinned_bytes
        positions = {id(unit): position for position, unit in enumerate(changed.movable)}
        missed = 0
        for high in np.flatnonzero(self.ends > self.ends.max() - least).tolist():
            position = positions.get(id(self.movable[high]))
            missed += position is not None and changed._bytes_around(position) >= self._bytes_around(high)
            if missed > MOST_UNITS_MISSED:
                return False
        return True

    @cached_property
    def _sizes(self) -> Ints:
        return np.array([unit.size for unit in self.movable], np.int64)

    @cached_property
    def _pinned_bytes(self) -> int:
        return sum(unit.size for unit in self.units if unit.is_pinned)

    @cached_property
    def _concurrency(self) -> Concurrency:
        return Concurrency(self.movable, self.scope.order)

    def _bytes_around(self, unit: int) -> int:
        return int(self._sizes[np.unique(self._concurrency.around(unit))].sum())

    def _best_fit(self, turns: Ints) -> Ints:
        """Each movable unit's end. In turn, each takes the tightest gap among those that it may be live with."""
        starts, ends = np.full((2, len(turns)), _UNPLACED)
        sizes, order = self._sizes.tolist(), np.argsort(turns, kind="stable")
        for index in order.tolist():
            others = self._concurrency.around(index)
            gap_ends, gap_starts = starts.take(others), ends.take(others)
            gap_ends.sort()
            # Starts and ends bound the gaps even when sorted separately. The unit itself is among the others and not
            # yet placed. So the open top is the last gap, and one of the ends is free to stand for the bottom.
            gap_starts[gap_starts.argmax()] = 0
            gap_starts.sort()
            gap_ends -= gap_starts
            gap_ends -= sizes[index]
            # Viewed as unsigned, the negative spare of a gap that is too small is never the least.
            starts[index] = offset = gap_starts.item(gap_ends.view(np.uint64).argmin())
            ends[index] = offset + sizes[index]
        return np.asarray(ends)
