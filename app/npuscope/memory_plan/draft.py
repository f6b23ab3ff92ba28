"""A draft of an arena, in which blocks can be exchanged for others to see what a change to the model would save."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from npuscope.memory_plan.blocks import Arena, Block, set_lifetime
from npuscope.memory_plan.sites import Output, Site


class Edit(NamedTuple):
    """One change to a model, as the blocks that it removes and adds. The first one removed is its subject."""

    kind: str
    removed: Sequence[Block]
    added: Sequence[Block]
    new_size: int
    """What the subject then takes at the peak."""
    target: str | None = None
    """The data type or node that the remedy names."""


def changed(
    block: Block, size: int | None = None, writers: list[Site] | None = None, readers: list[Site] | None = None
) -> Block:
    """A copy of the block with another size or other users."""
    result = replace(
        block,
        end=block.end if size is None else block.start + size,
        writers=block.writers if writers is None else writers,
        readers=block.readers if readers is None else readers,
    )
    set_lifetime(result)
    return result


class Holders:
    """Finds the blocks that a node reads and writes."""

    def __init__(self, arena: Arena) -> None:
        self._outputs: dict[Output, Block] = {}
        self._workspaces: dict[Site, list[Block]] = {}
        for block in arena.blocks:
            for member in block.members:
                if member.side == "output":
                    self._outputs[Output(member.site, member.port)] = block
                else:
                    self._workspaces.setdefault(member.site, []).append(block)

    def of(self, output: Output | None) -> Block | None:
        return self._outputs.get(output) if output else None

    def inputs(self, site: Site) -> list[Block]:
        return list(dict.fromkeys(filter(None, map(self.of, site.sources))))

    def outputs(self, site: Site) -> list[Block]:
        return list(dict.fromkeys(filter(None, map(self.of, site.outputs))))

    def workspaces(self, site: Site) -> list[Block]:
        return self._workspaces.get(site, [])


class Draft:
    """The blocks of an arena after some edits, and the bytes that are live at each node step."""

    def __init__(self, arena: Arena) -> None:
        self._arena = arena
        self._blocks = dict.fromkeys(arena.blocks)
        self.firsts, self.stops = np.array([self._steps(block) for block in arena.blocks]).T
        self.sizes = np.array([block.length for block in arena.blocks])
        steps = np.zeros(arena.last_node_step + 2, np.int64)
        np.add.at(steps, self.firsts, self.sizes)
        np.add.at(steps, self.stops, -self.sizes)
        self.live_bytes = steps.cumsum()

    def copy(self) -> "Draft":
        other = copy(self)
        other._blocks, other.live_bytes = dict(self._blocks), self.live_bytes.copy()
        return other

    def lowers(self, edit: Edit, peak_at: int, least: int) -> bool:
        """Whether the edit takes `least` bytes off the peak, and raises no other node step to that height."""
        if len({block for block in edit.removed if block in self._blocks}) < len(edit.removed):
            return False
        change = np.zeros_like(self.live_bytes)
        for steps, size in self._changes(edit):
            change[steps] += size
        raised = change > 0
        highest = (self.live_bytes[raised] + change[raised]).max(initial=0)
        return bool(change[peak_at] <= -least and highest < self.live_bytes[peak_at])

    def apply(self, edit: Edit) -> None:
        for steps, size in self._changes(edit):
            self.live_bytes[steps] += size
        for block in edit.removed:
            del self._blocks[block]
        self._blocks.update(dict.fromkeys(edit.added))

    def _changes(self, edit: Edit) -> Iterator[tuple[slice, int]]:
        for sign, blocks in ((-1, edit.removed), (1, edit.added)):
            yield from ((slice(*self._steps(block)), sign * block.length) for block in blocks)

    def _steps(self, block: Block) -> tuple[int, int]:
        return (0, self._arena.last_node_step + 1) if block.pinned else (block.first_use, block.last_use + 1)


def edited(arena: Arena, edits: Sequence[Edit]) -> Arena:
    removed = {block for edit in edits for block in edit.removed}
    blocks = [*arena.blocks, *(block for edit in edits for block in edit.added)]
    return replace(arena, blocks=[block for block in blocks if block not in removed])
