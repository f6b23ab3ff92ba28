"""Blocks: the tensors that share memory by design, with their bytes, their users and their lifetime."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from npuscope.memory_plan.aliasing import aliased_inputs
from npuscope.memory_plan.atomics import (
    OUTPUTS,
    atomic_inputs,
    atomic_workspaces,
    cleaned_starts_and_sizes,
    cleaners,
    needs_cleaning,
)
from npuscope.memory_plan.attributes import entry, integers, text
from npuscope.memory_plan.kinds import (
    CLEANER_TYPES,
    CONSTANT_TYPES,
    DATA_TYPES,
    NET_OUTPUT,
    VARIABLE_SOURCE,
    VARIABLE_TYPES,
    round_up,
    uses_buffer_pool,
)
from npuscope.memory_plan.results import BlockRef, ByteRange, PortRef, Side
from npuscope.memory_plan.sites import Output, Site
from npuscope.memory_plan.spaces import (
    SPACES,
    Space,
    memory_space,
    output_size,
    output_space,
    workspace_memory_type,
    workspace_space,
)
from npuscope.schema.json_values import LARGEST_JSON_INTEGER
from npuscope.schema.tensor_sizes import raw_size


class Member(NamedTuple):
    site: Site
    side: Side
    port: int
    start: int
    end: int

    @property
    def name(self) -> str:
        return f"{self.site.node.name}:{'workspace ' if self.side == 'workspace' else ''}{self.port}"

    def ref(self) -> PortRef:
        return PortRef(self.site.node.name, self.side, self.port, self.start, self.end - self.start)


class Context(NamedTuple):
    """The batch label and the If or Case branches that a block belongs to."""

    batch_label: str = ""
    branches: tuple[tuple[Site, int], ...] = ()

    def excludes(self, other: "Context") -> bool:
        """Whether the two never occur in the same execution of the model."""
        if self.batch_label and other.batch_label and self.batch_label != other.batch_label:
            return True
        for mine, theirs in zip(self.branches, other.branches, strict=False):
            if mine != theirs:
                return mine[0] is theirs[0]
        return False


ALWAYS = Context()


def context_of(site: Site) -> Context:
    label, branches = text(site.node, "_batch_label"), site.body.branches
    return Context(label, branches) if label or branches else ALWAYS


class Usage(NamedTuple):
    """When a block is in use, in terms of the order across streams."""

    first_writes: tuple[int, ...]
    """The earliest moment that writes it on each chain."""
    last_uses: tuple[int, ...]
    """The latest moment that reads or writes it on each chain."""


@dataclass(slots=True, eq=False)
class Block:
    members: list[Member]
    """In the order of node steps."""
    start: int
    end: int
    writers: list[Site]
    readers: list[Site]
    is_input: bool = False
    is_output: bool = False
    never_reused: bool = False
    id: int = 0
    context: Context = ALWAYS
    first_use: int = 0
    last_use: int = 0
    loops: tuple[Site, ...] = ()
    """The loops that use it but do not create it. It must last until they end."""
    cleaners: frozenset[Site] = frozenset()
    """The writers that only fill it for an atomic kernel."""
    overwriters: Set[tuple[Site, int]] = frozenset()
    """The readers, each with an output port, that are declared to write over it as they read it."""
    usage: Usage | None = field(default=None, init=False)
    """Set by `usage_of_block`. A changed copy starts without it."""

    @property
    def owner(self) -> Site:
        return self.members[0].site

    @property
    def length(self) -> int:
        return round_up(self.end - self.start)

    @property
    def pinned(self) -> bool:
        return self.is_input or self.is_output or self.never_reused

    @property
    def is_pooled(self) -> bool:
        return any(member.side == "output" and uses_buffer_pool(member.site.node) for member in self.members)

    @property
    def is_cleaned_range(self) -> bool:
        return self.members[0].side == "workspace" and self.owner.node.type in CLEANER_TYPES

    def is_overwritten_by(self, other: "Block") -> bool:
        return (other.owner, other.members[0].port) in self.overwriters

    def ref(self, member: Member) -> BlockRef:
        bounds = ByteRange(self.start, self.end)
        return BlockRef(self.id, member.ref(), member.site.ref(), bounds, self.first_use, self.last_use)


@dataclass(eq=False)
class Arena:
    space: Space
    declared_size: int | None
    last_node_step: int
    blocks: list[Block] = field(default_factory=list)
    """Ordered by the node step of their first tensor. A block's id is its position here."""
    id: int = 0
    """Its position among the arenas of its scope."""
    cleaned_ranges: list[Block] = field(default_factory=list)
    """What each cleaner writes. These hold no tensor, so they are no lifetimes."""

    @cached_property
    def size(self) -> int:
        """The declared size. A dump declares none, so its highest block end stands in."""
        return self.declared_size or round_up(max(block.end for block in self.blocks))


def is_addressable(offset: int, size: int = 0) -> bool:
    return 0 <= offset <= LARGEST_JSON_INTEGER - max(size, 0)


def find_arenas(
    sites: Sequence[Site], groups: list[list[Output]], packed: set[Output], declared_size: Callable[[Space], int | None]
) -> list[Arena]:
    """One arena per address space that holds a block."""
    arenas = {space: Arena(space, declared_size(space), len(sites) - 1) for space in SPACES}
    found = [*_tensor_blocks(sites, groups, packed), *_workspace_blocks(sites)]
    found.sort(key=lambda pair: pair[1].owner.node_step)
    _add_cleaners(sites, (block for _, block in found))
    for space, block in found:
        block.id = len(arenas[space].blocks)
        arenas[space].blocks.append(block)
        set_lifetime(block)
    for space, block in _cleaned_ranges(sites):
        arenas[space].cleaned_ranges.append(block)
    used = [arena for arena in arenas.values() if arena.blocks]
    for position, arena in enumerate(used):
        arena.id = position
    return used


def _tensor_blocks(
    sites: Sequence[Site], groups: list[list[Output]], packed: set[Output]
) -> Iterator[tuple[Space, Block]]:
    results = set(_model_outputs(sites))
    for outputs in groups:
        if is_weight_or_variable(outputs):
            continue
        members: dict[Space, list[Member]] = {}
        for output in outputs:
            space, offset = output_space(output), output.offset
            if space and offset is not None and is_addressable(offset, size := extent(output, packed)) and size:
                members.setdefault(space, []).append(Member(output.site, "output", output.port, offset, offset + size))
        for space, inside in members.items():
            start, end = min(member.start for member in inside), max(member.end for member in inside)
            writers = [output.site for output in outputs]
            block = Block(inside, start, end, writers, [reader for output in outputs for reader, _ in output.readers])
            block.is_input = any(site.node.type in DATA_TYPES and not site.body.parent for site in writers)
            block.is_output = not results.isdisjoint(outputs)
            yield space, block


def extent(output: Output, packed: set[Output]) -> int:
    """The bytes that an output covers."""
    raw = raw_size(output.tensor) if output in packed else None
    return output_size(output) if raw is None else raw


def _model_outputs(sites: Sequence[Site]) -> Iterator[Output]:
    for site in sites:
        if site.node.type == NET_OUTPUT and not site.body.parent:
            passed_on = aliased_inputs(site)
            for slot, source in enumerate(site.sources):
                if slot < len(site.readers) and slot not in passed_on:
                    yield Output(site, slot)
                elif source:
                    yield source


def is_weight_or_variable(outputs: list[Output]) -> bool:
    refers_to_variable = False
    for output in outputs:
        kind = output.site.node.type
        if kind in CONSTANT_TYPES or kind in VARIABLE_TYPES:
            return True
        refers_to_variable |= bool(text(output.tensor, VARIABLE_SOURCE))
    return refers_to_variable and not any(output.site.node.type == "RefData" for output in outputs)


def _workspace_blocks(sites: Sequence[Site]) -> Iterator[tuple[Space, Block]]:
    for site in sites:
        node = site.node
        if node.type in CLEANER_TYPES:
            continue  # Its workspaces list the memory of other tensors.
        for index, (offset, size) in enumerate(zip(node.workspace_offsets, node.workspace_sizes, strict=False)):
            if size > 0 and is_addressable(offset, size) and (space := workspace_space(node, index)):
                member = Member(site, "workspace", index, offset, offset + size)
                never_reused = entry(node, "workspace_reuse_flag", index) == 0
                yield space, Block([member], offset, offset + size, [site], [], never_reused=never_reused)


def _add_cleaners(sites: Sequence[Site], blocks: Iterable[Block]) -> None:
    cleaned: dict[tuple[Site, Side, int], list[Site]] = {}
    for site in sites:
        if needs_cleaning(site.node) and (found := cleaners(site)):
            sources = [site.sources[slot] for slot in atomic_inputs(site) if 0 <= slot < len(site.sources)]
            cleaned.update(((source.site, "output", source.port), found) for source in sources if source)
            cleaned.update(((site, "output", port), found) for port in integers(site.node, OUTPUTS))
            cleaned.update(((site, "workspace", index), found) for index, _ in atomic_workspaces(site.node))
    for block in blocks if cleaned else ():
        if own := [cleaner for member in block.members for cleaner in cleaned.get(member[:3], ())]:
            block.writers = block.writers + own
            block.cleaners = frozenset(own)


def _cleaned_ranges(sites: Sequence[Site]) -> Iterator[tuple[Space, Block]]:
    """A cleaner's ranges may overlap one another, so each is cut to the bytes that the ones below do not cover."""
    for site in sites:
        if site.node.type in CLEANER_TYPES:
            reach: dict[Space, int] = {}
            ranges = enumerate(zip(*cleaned_starts_and_sizes(site.node), strict=False))
            for index, (offset, size) in sorted(ranges, key=lambda found: found[1]):
                space = memory_space(workspace_memory_type(site.node, index))
                if (
                    space
                    and is_addressable(offset, size)
                    and (start := max(offset, reach.get(space, 0))) < offset + size
                ):
                    reach[space] = end = offset + size
                    member = Member(site, "workspace", index, start, end)
                    yield space, Block([member], start, end, [site], [], context=context_of(site))


def set_lifetime(block: Block) -> None:
    users = block.writers + block.readers
    block.first_use = min(site.node_step for site in block.writers)
    block.loops = tuple({loop: None for site in users for loop in site.body.loops if block.first_use <= loop.node_step})
    block.last_use = max([site.node_step for site in users] + [loop.last_node_step for loop in block.loops])
    labels = {text(member.site.node, "_batch_label") for member in block.members}
    branches = block.owner.body.branches
    for site in users:
        while branches != site.body.branches[: len(branches)]:
            branches = branches[:-1]
    if branches or labels != {""}:
        block.context = Context(labels.pop() if len(labels) == 1 else "", branches)
