"""Finds every pair of blocks that share bytes and are not ordered, without trying every pair that shares bytes.

Order is transitive: if A is done before B starts, and B before C, then A is done before C. So blocks are put on an
address map in the order they start, and each is compared with the latest occupants of its bytes. Older occupants
matter only behind one that it collides with. A sound memory plan costs a few comparisons for each block.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from npuscope.errors import LimitExceeded
from npuscope.memory_plan.blocks import ALWAYS, Block, Context
from npuscope.memory_plan.kinds import DATA_TYPES
from npuscope.memory_plan.order import Order
from npuscope.memory_plan.sites import Site

COMPARISONS, COMPARISONS_PER_BLOCK = 2_000_000, 200
_OWN_MAPS, _BLOCKS_FOR_OWN_MAP = 128, 32


class Usage(NamedTuple):
    """When a block is in use, in terms of the order across streams."""

    first_writes: tuple[int, ...]
    """The earliest moment that writes it on each chain."""
    last_uses: tuple[int, ...]
    """The latest moment that reads or writes it on each chain."""


def touches_memory(site: Site) -> bool:
    """False for nodes that run no kernel: parents, a subgraph's Data, and nodes without a stream."""
    node = site.node
    return node.stream_id >= 0 and not site.bodies and not (site.body.parent and node.type in DATA_TYPES)


def usage_of(blocks: Iterable[Block], order: Order) -> Usage:
    """The combined usage of the blocks. It is empty if no node touches them."""
    writes: list[int] = []
    uses: list[int] = []
    for block in blocks:
        reads = [order.start(site) for site in block.readers if touches_memory(site)]
        # If no kernel writes the block, it is in use from its first read.
        writes += [order.start(site) for site in block.writers if touches_memory(site)] or reads
        uses += reads
        uses += [order.end(loop) for loop in block.loops]
    chains = order.chains
    first_writes = {chains[moment]: moment for moment in sorted(writes, reverse=True)}
    last_uses = {chains[moment]: moment for moment in sorted(writes + uses)}
    return Usage(tuple(first_writes.values()), tuple(last_uses.values()))


def unordered_moments(earlier: Usage, later: Usage, order: Order) -> tuple[int, int] | None:
    """A use of the earlier usage and a write of the later one that may run in the wrong order."""
    for write in later.first_writes:
        for use in earlier.last_uses:
            if not order.before(use, write):
                return use, write
    return None


@dataclass(slots=True, eq=False)
class Occupant:
    block: Block
    usage: Usage
    replaced: list["Occupant"] = field(default_factory=list)
    """The earlier occupants of its bytes."""


class _AddressMap:
    """For each range of addresses, the blocks that may still be using it."""

    def __init__(self) -> None:
        self._starts = [0]
        self._occupants: list[tuple[Occupant, ...]] = [()]

    def segments(self, block: Block) -> list[tuple[Occupant, ...]]:
        return self._occupants[bisect_right(self._starts, block.start) - 1 : bisect_left(self._starts, block.end)]

    def insert(self, occupant: Occupant, staying: set[Occupant]) -> None:
        first, last = self._cut(occupant.block.start), self._cut(occupant.block.end)
        starts: list[int] = []
        segments: list[tuple[Occupant, ...]] = []
        replaced: dict[Occupant, None] = {}
        for start, present in zip(self._starts[first:last], self._occupants[first:last], strict=True):
            replaced.update((other, None) for other in present if other not in staying)
            remaining = (*(other for other in present if other in staying), occupant)
            if not segments or segments[-1] != remaining:
                starts.append(start)
                segments.append(remaining)
        self._starts[first:last] = starts
        self._occupants[first:last] = segments
        occupant.replaced += replaced

    def _cut(self, address: int) -> int:
        index = bisect_left(self._starts, address)
        if index == len(self._starts) or self._starts[index] != address:
            self._starts.insert(index, address)
            self._occupants.insert(index, self._occupants[index - 1])
        return index


def find_collisions(blocks: Sequence[Block], order: Order) -> Iterator[tuple[Occupant, Occupant]]:
    """Each colliding pair once, the earlier block first. Raises `LimitExceeded` if the work gets out of proportion."""
    occupants = [Occupant(block, usage_of([block], order)) for block in blocks]
    occupants = [t for t in occupants if t.usage.first_writes or t.block.is_input or t.block.is_output]
    occupants.sort(key=lambda t: -1 if t.block.is_input else min(t.usage.first_writes, default=len(order.chains)))
    # Large branches get maps of their own, so that one branch does not search the old blocks of another.
    crowded = Counter(block.context for block in blocks).most_common(_OWN_MAPS)
    maps = {context: _AddressMap() for context, count in crowded if count >= _BLOCKS_FOR_OWN_MAP}
    maps.setdefault(ALWAYS, _AddressMap())
    visible: dict[Context, list[_AddressMap]] = {}
    budget = COMPARISONS + COMPARISONS_PER_BLOCK * len(blocks)

    def spend(work: int) -> None:
        nonlocal budget
        if (budget := budget - work) < 0:
            raise LimitExceeded("too many blocks that nothing orders share the same bytes to compare them all")

    for occupant in occupants:
        context = occupant.block.context
        if context not in visible:
            visible[context] = [found for other, found in maps.items() if not context.excludes(other)]
        segments = [segment for found in visible[context] for segment in found.segments(occupant.block)]
        spend(sum(map(len, segments)))
        unordered = _unordered(occupant, segments, order, spend)
        yield from (
            (other, occupant) for other in unordered if not _kept_apart_by_branches(other, occupant, order, spend)
        )
        maps.get(context, maps[ALWAYS]).insert(occupant, set(unordered))


def _unordered(
    occupant: Occupant, segments: list[tuple[Occupant, ...]], order: Order, spend: Callable[[int], None]
) -> list[Occupant]:
    block = occupant.block
    candidates = list({other: None for segment in segments for other in segment})
    seen = set(candidates)
    found = []
    for other in candidates:
        spend(len(other.usage.last_uses) * len(occupant.usage.first_writes) // 8)
        if not _is_done_before(other, occupant, order):
            found.append(other)
            spend(1 + len(other.replaced))
            for older in other.replaced:
                if older not in seen and older.block.start < block.end and block.start < older.block.end:
                    seen.add(older)
                    candidates.append(older)
    return found


def _is_done_before(one: Occupant, other: Occupant, order: Order) -> bool:
    return not (one.block.is_output or other.block.is_input or unordered_moments(one.usage, other.usage, order))


def _kept_apart_by_branches(one: Occupant, other: Occupant, order: Order, spend: Callable[[int], None]) -> bool:
    """Only one branch runs, so blocks and users that belong to different branches cannot collide."""
    mine, theirs = one.block.context, other.block.context
    if mine.excludes(theirs):
        return True
    if mine.branches == theirs.branches:
        return False
    spend(sum(len(block.writers) + len(block.readers) for block in (one.block, other.block)))
    one, other = _seen_from(theirs, one.block, order), _seen_from(mine, other.block, order)
    return _is_done_before(one, other, order) or _is_done_before(other, one, order)


def _seen_from(context: Context, block: Block, order: Order) -> Occupant:
    writers, readers = (
        [site for site in sites if not context.excludes(Context(branches=site.body.branches))]
        for sites in (block.writers, block.readers)
    )
    return Occupant(block, usage_of([replace(block, writers=writers, readers=readers)], order))
