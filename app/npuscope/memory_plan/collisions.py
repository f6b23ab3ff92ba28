"""Finds every pair of blocks that share bytes and are not ordered, without trying every pair that shares bytes.

Order is transitive: if A is done before B starts, and B before C, then A is done before C. So blocks are put on an
address map in the order they start, and each is compared with the latest occupants of its bytes. Older occupants
matter only behind one that it collides with. A sound memory plan costs a few comparisons for each block.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from npuscope.errors import LimitExceeded
from npuscope.memory_plan.blocks import ALWAYS, Block, Context, Usage, context_of
from npuscope.memory_plan.kinds import DATA_TYPES, is_kernel_without_stream
from npuscope.memory_plan.order import Order
from npuscope.memory_plan.sites import Site

COMPARISONS, COMPARISONS_PER_TENSOR = 2_000_000, 200
_OWN_MAPS, _BLOCKS_FOR_OWN_MAP = 128, 32


class Budget:
    """Stops the work on a memory plan when it gets out of proportion to its number of tensors and workspaces."""

    def __init__(self, tensors: int) -> None:
        self._left = COMPARISONS + COMPARISONS_PER_TENSOR * tensors

    def spend(self, work: int) -> None:
        self._left -= work
        if self._left < 0:
            raise LimitExceeded("too many tensors share the same bytes to compare them all")


def touches_memory(site: Site) -> bool:
    """False for parents, a subgraph's Data, and nodes with neither a stream nor a kernel."""
    node = site.node
    if node.stream_id < 0:
        return is_kernel_without_stream(node)
    return not site.bodies and not (site.body.parent and node.type in DATA_TYPES)


def usage_of(blocks: Iterable[Block], order: Order) -> Usage:
    """The combined usage of the blocks. It is empty if no node touches them."""
    first_writes: dict[int, int] = {}
    last_uses: dict[int, int] = {}
    chains = order.chains
    for block in blocks:
        reads = [order.start(site) for site in block.readers if touches_memory(site)]
        # If no kernel writes the block, it is in use from its first read.
        writes = [order.start(site) for site in block.writers if touches_memory(site)] or reads
        for moment in writes:
            if moment < first_writes.get(chains[moment], moment + 1):
                first_writes[chains[moment]] = moment
        for moment in (*writes, *reads, *map(order.end, block.loops)):
            if moment > last_uses.get(chains[moment], -1):
                last_uses[chains[moment]] = moment
    return Usage(tuple(first_writes.values()), tuple(last_uses.values()))


def usage_of_block(block: Block, order: Order) -> Usage:
    """Kept on the block, because the overlap check and the re-planner both need it."""
    if block.usage is None:
        block.usage = usage_of([block], order)
    return block.usage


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
        for index in range(first, last):
            remaining = []
            for other in self._occupants[index]:
                if other in staying:
                    remaining.append(other)
                else:
                    replaced[other] = None
            segment = (*remaining, occupant)
            if not segments or segments[-1] != segment:
                starts.append(self._starts[index])
                segments.append(segment)
        self._starts[first:last] = starts
        self._occupants[first:last] = segments
        occupant.replaced += replaced

    def _cut(self, address: int) -> int:
        index = bisect_left(self._starts, address)
        if index == len(self._starts) or self._starts[index] != address:
            self._starts.insert(index, address)
            self._occupants.insert(index, self._occupants[index - 1])
        return index


def find_collisions(blocks: Sequence[Block], order: Order, budget: Budget) -> Iterator[tuple[Occupant, Occupant]]:
    """Each colliding pair once, the earlier block first."""
    occupants = [Occupant(block, usage_of_block(block, order)) for block in blocks]
    occupants = [t for t in occupants if t.usage.first_writes or t.block.is_input or t.block.is_output]
    occupants.sort(key=lambda t: -1 if t.block.is_input else min(t.usage.first_writes, default=len(order.chains)))
    # Large branches get maps of their own, so that one branch does not search the old blocks of another.
    contexts = [block.context for block in blocks if block.context is not ALWAYS]
    crowded = Counter(contexts).most_common(_OWN_MAPS) if contexts else []
    maps = {context: _AddressMap() for context, count in crowded if count >= _BLOCKS_FOR_OWN_MAP}
    maps.setdefault(ALWAYS, _AddressMap())
    visible: dict[Context, list[_AddressMap]] = {}
    spend = budget.spend
    for occupant in occupants:
        context = occupant.block.context
        if context not in visible:
            visible[context] = [found for other, found in maps.items() if not context.excludes(other)]
        segments = [segment for found in visible[context] for segment in found.segments(occupant.block)]
        spend(sum(map(len, segments)))
        unordered = _unordered(occupant, segments, order, spend)
        for other in unordered:
            if pair := _in_one_execution(other, occupant, order, spend):
                yield pair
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


def unordered_moments(earlier: Occupant, later: Occupant, order: Order) -> Iterator[tuple[int, int]]:
    """Each use of the earlier block and write of the later one that may run in the wrong order."""
    for write in later.usage.first_writes:
        for use in earlier.usage.last_uses:
            if not (order.before(use, write) or (use == write and earlier.block.is_overwritten_by(later.block))):
                yield use, write


def _is_done_before(one: Occupant, other: Occupant, order: Order) -> bool:
    return not (one.block.is_output or other.block.is_input or any(unordered_moments(one, other, order)))


def _in_one_execution(
    one: Occupant, other: Occupant, order: Order, spend: Callable[[int], None]
) -> tuple[Occupant, Occupant] | None:
    """The pair without the users of other branches or batches, since only one runs. None if that leaves it ordered."""
    mine, theirs = one.block.context, other.block.context
    if mine.excludes(theirs):
        return None
    if mine == theirs:
        return one, other
    spend(sum(len(block.writers) + len(block.readers) for block in (one.block, other.block)))
    one, other = _seen_from(theirs, one.block, order), _seen_from(mine, other.block, order)
    return None if _is_done_before(one, other, order) or _is_done_before(other, one, order) else (one, other)


def _seen_from(context: Context, block: Block, order: Order) -> Occupant:
    writers, readers = (
        [site for site in sites if not context.excludes(context_of(site))] for sites in (block.writers, block.readers)
    )
    return Occupant(block, usage_of([replace(block, writers=writers, readers=readers)], order))
