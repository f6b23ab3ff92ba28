"""When a block holds its bytes, in terms of the order across streams."""

from collections.abc import Iterable
from typing import NamedTuple

from npuscope.memory_plan.blocks import Block
from npuscope.memory_plan.kinds import DATA_TYPES
from npuscope.memory_plan.order import Order
from npuscope.memory_plan.sites import Site


class Tenure(NamedTuple):
    first_writes: tuple[int, ...]
    """The earliest moment that writes it on each chain."""
    last_uses: tuple[int, ...]
    """The latest moment that reads or writes it on each chain."""


def touches_memory(site: Site) -> bool:
    """False for nodes that only stand for others: parents, a subgraph's Data, and nodes without a stream."""
    node = site.node
    return node.stream_id >= 0 and not site.bodies and not (site.body.parent and node.type in DATA_TYPES)


def tenure(blocks: Iterable[Block], order: Order) -> Tenure:
    """Of blocks that come and go together. It is empty if no node touches them."""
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
    return Tenure(tuple(first_writes.values()), tuple(last_uses.values()))


def unordered_moments(earlier: Tenure, later: Tenure, order: Order) -> tuple[int, int] | None:
    """A use of the earlier tenure and a write of the later one that may run the wrong way round."""
    for write in later.first_writes:
        for use in earlier.last_uses:
            if not order.before(use, write):
                return use, write
    return None
