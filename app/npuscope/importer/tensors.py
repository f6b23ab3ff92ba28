"""The tensors that take memory in a compiled model: the members of each block, the weights and the variables."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from npuscope.memory_plan.blocks import Arena, Block
from npuscope.memory_plan.kinds import CONSTANT_TYPES, VARIABLE_TYPES
from npuscope.memory_plan.locations import Locations
from npuscope.memory_plan.results import Side
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Site
from npuscope.schema import tables
from npuscope.schema.graph import Tensor
from npuscope.schema.json_values import exact
from npuscope.schema.tables import TENSORS
from npuscope.schema.tensor_sizes import raw_size, unpadded_size

_ROWS_AT_ONCE = 4096
_NO_DESCRIPTOR = (None, None, None, None)


def tensor_tables(scope: Scope, arenas: Sequence[Arena], locations: Locations, first_graph: int) -> Iterator[pa.Table]:
    """The members of blocks come first, in the order of their arenas and blocks. In batches, to bound the memory."""
    rows = _Rows(scope, first_graph)
    found = chain(*map(rows.members, arenas), rows.weights_and_variables(locations))
    while batch := list(islice(found, _ROWS_AT_ONCE)):
        yield tables.build(TENSORS, dict(zip(TENSORS.names, map(list, zip(*batch, strict=True)), strict=True)))


class _Rows:
    def __init__(self, scope: Scope, first_graph: int) -> None:
        self._scope, self._first_graph = scope, first_graph
        self._described: dict[int, tuple[Any, ...]] = {}

    def members(self, arena: Arena) -> Iterator[tuple[Any, ...]]:
        for block in arena.blocks:
            role = _role(block)
            for member in block.members:
                place = (arena.id, block.id, arena.space.code, member.start, member.end - member.start)
                yield (member.name, role, *place, *self._port(member.site, member.side, member.port))

    def weights_and_variables(self, locations: Locations) -> Iterator[tuple[Any, ...]]:
        """Those of a subgraph that is also a model of its own are left to that model."""
        for site in (site for site in self._scope.sites if not site.body.is_copy):
            if site.node.type in CONSTANT_TYPES or site.node.type in VARIABLE_TYPES:
                role = "weight" if site.node.type in CONSTANT_TYPES else "variable"
                for output in site.outputs:
                    size = output.tensor.stored_size if output.tensor.stored_size > 0 else raw_size(output.tensor)
                    where = locations.output(output)
                    place = (None, None, where.space, exact(where.offset), exact(size))
                    yield (output.name, role, *place, *self._port(site, "output", output.port))

    def _port(self, site: Site, side: Side, port: int) -> tuple[Any, ...]:
        graphs = (self._first_graph + self._scope.top.position, self._first_graph + site.body.position)
        if side == "workspace":
            return (*graphs, site.index, site.node.type, None, *_NO_DESCRIPTOR)
        reader = site.readers[port][0].site.node.name if site.readers[port] else None
        return (*graphs, site.index, site.node.type, reader, *self._describe(site.node.outputs[port]))

    def _describe(self, tensor: Tensor) -> tuple[Any, ...]:
        if id(tensor) not in self._described:
            raw, data = raw_size(tensor), unpadded_size(tensor)
            padding = None if raw is None or data is None else exact(max(raw - data, 0))
            self._described[id(tensor)] = (tensor.data_type, tensor.format, ",".join(map(str, tensor.shape)), padding)
        return self._described[id(tensor)]


def _role(block: Block) -> str:
    if block.members[0].side == "workspace":
        return "workspace"
    return "input" if block.is_input else "output" if block.is_output else "intermediate"
