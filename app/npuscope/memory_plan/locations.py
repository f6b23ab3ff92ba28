"""Where each tensor lies: one offset, and the address space that it counts in."""

from collections.abc import Sequence
from typing import NamedTuple

from npuscope.memory_plan.attributes import or_none
from npuscope.memory_plan.blocks import is_weight_or_variable
from npuscope.memory_plan.results import SpaceCode
from npuscope.memory_plan.scopes import DYNAMIC, NO_OFFSETS, Scope
from npuscope.memory_plan.sites import Output, Site
from npuscope.memory_plan.spaces import (
    HOST_MEMORY,
    ON_CHIP_MEMORY,
    output_memory_type,
    output_space,
    workspace_memory_type,
    workspace_space,
)


class Location(NamedTuple):
    space: SpaceCode | None
    offset: int | None


NOWHERE = Location(None, None)
REMEMBERED = 4096
"""Most outputs are read soon after they are written."""


class Locations:
    """The locations of one scope's tensors. Without a memory plan, the offsets in a file are only placeholders."""

    def __init__(self, scope: Scope) -> None:
        self._is_planned = scope.unplanned not in (DYNAMIC, NO_OFFSETS)
        self._is_lone_operator = scope.is_lone_operator
        self._outside: dict[Output, Location] = {}
        self._located: dict[Output, Location] = {}
        alone = ([output] for site in scope.sites for output in site.outputs)
        for group in () if self._is_lone_operator else or_none(lambda: scope.groups) or alone:
            if or_none(is_weight_or_variable, group):
                self._outside.update((output, outside_arenas(output, group)) for output in group)

    def output(self, output: Output) -> Location:
        if (found := self._located.get(output)) is None:
            if len(self._located) >= REMEMBERED:
                self._located.clear()
            found = self._located[output] = self._locate(output)
        return found

    def _locate(self, output: Output) -> Location:
        if self._is_lone_operator:
            return Location(None, output.offset)
        if found := self._outside.get(output):
            return found if self._is_planned or found.offset else Location(found.space, None)
        space = or_none(_space_of_output, output)
        return Location(space, output.offset) if self._is_planned else NOWHERE

    def input(self, site: Site, slot: int) -> Location:
        """Where the node reads. In a faulty plan, that is not where the producer writes."""
        if (source := site.sources[slot]) is None:
            return NOWHERE
        found = self.output(source)
        is_in_plan = self._is_lone_operator or (self._is_planned and source not in self._outside)
        return Location(found.space, site.input_offsets[slot]) if is_in_plan else found

    def workspace(self, site: Site, index: int) -> Location:
        offset = site.node.workspace_offsets[index]
        if self._is_lone_operator:
            return Location(None, offset)
        space = or_none(_space_of_workspace, site, index)
        return Location(space, offset) if self._is_planned else NOWHERE


def outside_arenas(output: Output, group: Sequence[Output]) -> Location:
    """The location of a weight or variable. `group` has the outputs that share its memory."""
    weight = next((member for member in group if member.site.node.type == "Const"), None)
    if weight is None:
        return Location("variables", output.offset)
    # A Const states 0. Its readers have the position, in one or both of two fields, by the compiler's version.
    for reader, slot in weight.readers[:1]:
        stated, read_at = reader.node.inputs[slot].data_offset, reader.input_offsets[slot]
        return Location("weights", stated or read_at)
    return Location("weights", None)


def _space_of_output(output: Output) -> SpaceCode | None:
    space = output_space(output)
    return space.code if space else _outside_device_memory(output_memory_type(output))


def _space_of_workspace(site: Site, index: int) -> SpaceCode | None:
    space = workspace_space(site.node, index)
    return space.code if space else _outside_device_memory(workspace_memory_type(site.node, index))


def _outside_device_memory(memory_type: int) -> SpaceCode | None:
    return "on_chip" if memory_type in ON_CHIP_MEMORY else "host" if memory_type in HOST_MEMORY else None
