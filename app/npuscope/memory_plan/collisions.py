"""Finds every pair of blocks that share bytes and are not ordered, without trying every pair that shares bytes.

Handing bytes on is transitive: if A is done before B starts, and B before C, then A is done before C. So blocks are
laid on an address map in the order they start, and each is compared only with what it lands on. What lies further down
matters only below a block that it collides with. A sound plan costs a few comparisons a block, however often its
addresses are reused.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from npuscope.errors import LimitExceeded
from npuscope.memory_plan.blocks import ALWAYS, Block, Context
from npuscope.memory_plan.order import Order
from npuscope.memory_plan.tenure import Tenure, tenure, unordered_moments

COMPARISONS, COMPARISONS_PER_BLOCK = 2_000_000, 200
_OWN_MAPS, _BLOCKS_FOR_OWN_MAP = 128, 32


@dataclass(slots=True, eq=False)
class Tenant:
    block: Block
    tenure: Tenure
    evicted: list["Tenant"] = field(default_factory=list)
    """Those it took bytes over from."""


class _AddressMap:
    """For each stretch of addresses, the tenants that nobody has taken it over from."""

    def __init__(self) -> None:
        self._starts = [0]
        self._tenants: list[tuple[Tenant, ...]] = [()]

    def stretches(self, block: Block) -> list[tuple[Tenant, ...]]:
        return self._tenants[bisect_right(self._starts, block.start) - 1 : bisect_left(self._starts, block.end)]

    def move_in(self, tenant: Tenant, staying: set[Tenant]) -> None:
        first, last = self._cut(tenant.block.start), self._cut(tenant.block.end)
        starts: list[int] = []
        stretches: list[tuple[Tenant, ...]] = []
        evicted: dict[Tenant, None] = {}
        for start, present in zip(self._starts[first:last], self._tenants[first:last], strict=True):
            evicted.update((other, None) for other in present if other not in staying)
            remaining = (*(other for other in present if other in staying), tenant)
            if not stretches or stretches[-1] != remaining:
                starts.append(start)
                stretches.append(remaining)
        self._starts[first:last] = starts
        self._tenants[first:last] = stretches
        tenant.evicted += evicted

    def _cut(self, address: int) -> int:
        index = bisect_left(self._starts, address)
        if index == len(self._starts) or self._starts[index] != address:
            self._starts.insert(index, address)
            self._tenants.insert(index, self._tenants[index - 1])
        return index


def find_collisions(blocks: Sequence[Block], order: Order) -> Iterator[tuple[Tenant, Tenant]]:
    """Each colliding pair once, the earlier block first. Raises `LimitExceeded` if the work gets out of proportion."""
    tenants = [Tenant(block, tenure([block], order)) for block in blocks]
    tenants = [t for t in tenants if t.tenure.first_writes or t.block.is_input or t.block.is_output]
    tenants.sort(key=lambda t: -1 if t.block.is_input else min(t.tenure.first_writes, default=len(order.chains)))
    # Large branches get maps of their own, so that one branch does not dig through the history of another.
    crowded = Counter(block.context for block in blocks).most_common(_OWN_MAPS)
    maps = {context: _AddressMap() for context, count in crowded if count >= _BLOCKS_FOR_OWN_MAP}
    maps.setdefault(ALWAYS, _AddressMap())
    visible: dict[Context, list[_AddressMap]] = {}
    budget = COMPARISONS + COMPARISONS_PER_BLOCK * len(blocks)

    def spend(work: int) -> None:
        nonlocal budget
        if (budget := budget - work) < 0:
            raise LimitExceeded("too many blocks that nothing orders share the same bytes to compare them all")

    for tenant in tenants:
        context = tenant.block.context
        if context not in visible:
            visible[context] = [found for other, found in maps.items() if not context.excludes(other)]
        stretches = [stretch for found in visible[context] for stretch in found.stretches(tenant.block)]
        spend(sum(map(len, stretches)))
        unordered = _unordered(tenant, stretches, order, spend)
        yield from ((other, tenant) for other in unordered if not _kept_apart_by_branches(other, tenant, order, spend))
        maps.get(context, maps[ALWAYS]).move_in(tenant, set(unordered))


def _unordered(
    tenant: Tenant, stretches: list[tuple[Tenant, ...]], order: Order, spend: Callable[[int], None]
) -> list[Tenant]:
    block = tenant.block
    candidates = list({other: None for stretch in stretches for other in stretch})
    seen = set(candidates)
    found = []
    for other in candidates:
        spend(len(other.tenure.last_uses) * len(tenant.tenure.first_writes) // 8)
        if not _is_done_before(other, tenant, order):
            found.append(other)
            spend(1 + len(other.evicted))
            for older in other.evicted:
                if older not in seen and older.block.start < block.end and block.start < older.block.end:
                    seen.add(older)
                    candidates.append(older)
    return found


def _is_done_before(one: Tenant, other: Tenant, order: Order) -> bool:
    return not (one.block.is_output or other.block.is_input or unordered_moments(one.tenure, other.tenure, order))


def _kept_apart_by_branches(one: Tenant, other: Tenant, order: Order, spend: Callable[[int], None]) -> bool:
    """A branch's block never meets another branch's, nor what other branches do with a block that they all use."""
    mine, theirs = one.block.context, other.block.context
    if mine.excludes(theirs):
        return True
    if mine.branches == theirs.branches:
        return False
    spend(sum(len(block.writers) + len(block.readers) for block in (one.block, other.block)))
    one, other = _seen_from(theirs, one.block, order), _seen_from(mine, other.block, order)
    return _is_done_before(one, other, order) or _is_done_before(other, one, order)


def _seen_from(context: Context, block: Block, order: Order) -> Tenant:
    writers, readers = (
        [site for site in sites if not context.excludes(Context(branches=site.body.branches))]
        for sites in (block.writers, block.readers)
    )
    return Tenant(block, tenure([replace(block, writers=writers, readers=readers)], order))
