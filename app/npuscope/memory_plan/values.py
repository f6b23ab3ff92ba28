"""Values: what the kernels write inside one block, and who reads it.

The tensors of a block share memory by design, but that does not make every write safe. Each output that a kernel writes
is a value. Views, concats, splits and subgraph edges write nothing, so their readers read the values behind them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from npuscope.memory_plan import kinds
from npuscope.memory_plan.aliasing import aliased_inputs, subgraph_edges
from npuscope.memory_plan.atomics import OUTPUTS, cleaners
from npuscope.memory_plan.attributes import flag, integer, integers, or_none, text
from npuscope.memory_plan.blocks import Block, Member, context_of
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Output, Site
from npuscope.schema.graph import Node, Tensor
from npuscope.schema.tensor_sizes import raw_size


@dataclass(slots=True, eq=False)
class Value(Block):
    """Bytes that one kernel writes. Where a split divides them among readers, each range is a value of its own."""

    doubt: str | None = None
    """Why this value may not exist, or not be read, in an execution where it seems to collide."""


class _Row(NamedTuple):
    """The first row of a tensor that is interleaved with others, as in a concat along an inner axis."""

    size: int
    is_declared: bool
    """False if only the shapes suggest the interleaving."""


def is_atomic(member: Member) -> bool:
    """Whether a cleaned member is what its own kernel accumulates into, and not an input of a later kernel."""
    return member.side == "workspace" or member.port in integers(member.site.node, OUTPUTS)


def is_reference(output: Output) -> bool:
    """Whether the output updates a tensor that other nodes may be meant to see updated."""
    return flag(output.site.node, "reference") or bool(text(output.tensor, kinds.VARIABLE_SOURCE))


class Values:
    """Finds the values of the blocks of one scope."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self._budget = scope, scope.budget
        self._aliased_inputs = cache(aliased_inputs)
        self._rows: dict[Output, _Row] = {}
        for site in scope.layout_sites:
            self._find_interleaved(site)
        self._across_subgraphs: dict[Output, list[Output]] = {}
        for body in scope.bodies[1:]:
            for site in body.sites:
                for source, target in subgraph_edges(site, body.parent) if body.parent else ():
                    self._across_subgraphs.setdefault(source, []).append(target)
        self._ports_by_slot: dict[Site, dict[int, list[int]]] = {}

    def contested(self, block: Block, cleaned: Sequence[Block]) -> list[Value]:
        """The values of the block that share a byte with another. `cleaned` has the ranges of its own cleaners."""
        written = [self._written_range(member) for member in block.members if self._is_written(_output(member))]
        written += [found.members[0] for found in cleaned]
        return [value for member in _overlapping(written) for value in self._values(member)]

    def gap(self, block: Block) -> str | None:
        """What cannot be proved of the block's values. Of interleaved tensors, only the first rows are compared."""
        outputs = [_output(member) for member in block.members] if self._rows else []
        interleaved = [output for output in outputs if output in self._rows]
        for output in interleaved:
            if not self._rows[output].is_declared:
                return f"{output.name} may be interleaved with other tensors in a way that the file does not state"
        for output in outputs if interleaved else ():
            if output.port in self._aliased_inputs(output.site) and kinds.runs_kernel(output.site.node):
                return f"{output.name} is written in place among interleaved tensors, of which one row is compared"
        return None

    def _find_interleaved(self, site: Site) -> None:
        """Records the parts of a concat or split that are not contiguous, and the tensors that such parts alias."""
        node, rows = site.node, self._rows
        if kinds.is_split(node) and site.sources and (whole := site.sources[0]):
            rows.update((part, row) for part in site.outputs if (row := _first_row(node, part.tensor, whole.tensor)))
        if kinds.is_concat(node) and node.outputs:
            pending = [(part, _first_row(node, part.tensor, node.outputs[0])) for part in site.sources if part]
            seen = set()
            for output, row in pending:
                if row and output not in seen:
                    seen.add(output)
                    rows[output] = min(row, rows.get(output, row))
                    producer, slot = output.site, self._aliased_inputs(output.site).get(output.port, -1)
                    sources = producer.sources if kinds.is_concat(producer.node) else producer.sources[slot : slot + 1]
                    self._budget.spend(len(sources))
                    pending += ((source, row) for source in sources if source)

    def _is_written(self, output: Output) -> bool:
        """Whether a kernel, or the model's caller, writes this output."""
        site = output.site
        if site.node.type in kinds.DATA_TYPES:
            return not site.body.parent
        if site.bodies or site.node.type in kinds.MERGE_TYPES:
            return False
        return kinds.runs_kernel(site.node) or output.port not in self._aliased_inputs(site)

    def _written_range(self, member: Member) -> Member:
        """Without its padding, which holds no data."""
        output, size = _output(member), member.end - member.start
        if output in self._rows:
            size = min(size, self._rows[output].size)
        elif self._scope.model.form != "json":
            size = min(size, raw_size(output.tensor) or size)
        return member._replace(end=member.start + size)

    def _values(self, member: Member) -> Iterator[Value]:
        site = member.site
        if member.side == "workspace":
            yield Value([member], member.start, member.end, [site], [], context=context_of(site))
            return
        output = _output(member)
        views = self._views(output, member.start, member.end)
        own_cleaners = cleaners(site) if is_atomic(member) and member.port not in self._aliased_inputs(site) else []
        for start, end in pairwise(sorted({bound for _, low, high in views for bound in (low, high)})):
            value = Value([member], start, end, [site, *own_cleaners], [], context=context_of(site), overwriters=set())
            value.is_input = site.node.type in kinds.DATA_TYPES
            self._budget.spend(len(views))
            for view, low, high in views:
                if low <= start and end <= high:
                    self._add_readers(value, view)
            yield value

    def _views(self, output: Output, start: int, end: int) -> list[tuple[Output, int, int]]:
        """The output and every tensor through which it is read, each with the range of its bytes that shows there."""
        found = [(output, start, end)]
        seen = set(found)
        for view, low, high in found:
            following = list(self._across_subgraphs.get(view, ()))
            for reader, slot in view.readers:
                if not (reader.bodies or kinds.runs_kernel(reader.node)):
                    following += (Output(reader, port) for port in self._ports_from(reader, slot))
            self._budget.spend(len(view.readers) + len(following))
            for target in following:
                first, last = self._visible_range(target) or (low, high)
                shown = target, max(low, first), min(high, last)
                if shown[1] < shown[2] and shown not in seen:
                    seen.add(shown)
                    found.append(shown)
        return found

    def _visible_range(self, view: Output) -> tuple[int, int] | None:
        """The bytes of a view that shows only a part of its input."""
        node = view.site.node
        if view.offset is None or not (kinds.is_split(node) or kinds.has_custom_offset(node)):
            return None
        size = self._rows[view].size if view in self._rows else raw_size(view.tensor)
        return view.offset, view.offset + (view.tensor.stored_size if size is None else size)

    def _ports_from(self, site: Site, slot: int) -> Sequence[int]:
        """The outputs that show, or overwrite, this input."""
        if site not in self._ports_by_slot:
            ports = self._ports_by_slot[site] = {}
            for port, aliased in self._aliased_inputs(site).items():
                ports.setdefault(aliased, []).append(port)
        if site.node.type in kinds.MERGE_TYPES:
            return range(len(site.readers))[:1]
        return self._ports_by_slot[site].get(0 if kinds.is_concat(site.node) else slot, ())

    def _add_readers(self, value: Value, view: Output) -> None:
        self._budget.spend(len(view.readers))
        for reader, slot in view.readers:
            node, parent = reader.node, reader.body.parent
            if kinds.runs_kernel(node):
                value.readers.append(reader)
                value.overwriters |= {(reader, port) for port in self._ports_from(reader, slot)}
            elif kinds.is_concat(node):
                value.readers.append(reader)  # It needs all its parts whole, even if nothing reads it.
            elif node.type in kinds.MERGE_TYPES:
                value.doubt = f"the file does not say that only one input of {node.name} is written"
            elif node.type == kinds.NET_OUTPUT and not parent:
                value.is_output = True
            elif node.type == kinds.NET_OUTPUT and parent and parent.node.type in kinds.LOOP_TYPES:
                value.loops += (parent,) if parent not in value.loops else ()  # The next iteration reads it.
            elif node.type == kinds.NET_OUTPUT and len(reader.body.branches) > len(value.context.branches):
                value.doubt = f"{value.members[0].name} is a result of only some branches of an If or Case"


def _output(member: Member) -> Output:
    return Output(member.site, member.port)


def _overlapping(members: list[Member]) -> Iterator[Member]:
    members = sorted(members, key=lambda member: member.start)
    reach = 0
    for member, following in zip(members, [*members[1:], None], strict=False):
        if member.start < reach or (following and following.start < member.end):
            yield member
        reach = max(reach, member.end)


def _first_row(node: Node, part: Tensor, whole: Tensor) -> _Row | None:
    """None for a contiguous part."""
    declared = integer(node, kinds.DIM) or 0
    sizes = zip(part.shape, whole.shape, strict=True) if len(part.shape) == len(whole.shape) else ()
    axis = max([declared, *(axis for axis, (mine, its) in enumerate(sizes) if mine != its)])
    size = or_none(kinds.slice_size, part, axis) if axis else None
    if size is None or size == raw_size(part):
        return None
    return _Row(size, size == or_none(kinds.slice_size, part, declared))
