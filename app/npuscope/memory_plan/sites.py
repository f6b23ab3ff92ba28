"""Nodes with their context: their producers and readers, their node step, and the subgraphs around them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from npuscope.memory_plan.attributes import Malformed
from npuscope.memory_plan.kinds import CHOICE_TYPES, LOOP_TYPES
from npuscope.memory_plan.results import NodeRef, PortRef
from npuscope.schema.graph import Graph, Node, Tensor


class Output(NamedTuple):
    site: "Site"
    port: int

    @property
    def tensor(self) -> Tensor:
        return self.site.node.outputs[self.port]

    @property
    def offset(self) -> int | None:
        offsets = self.site.node.output_offsets
        return offsets[self.port] if self.port < len(offsets) else None

    @property
    def readers(self) -> list["Input"]:
        return self.site.readers[self.port]

    @property
    def name(self) -> str:
        return f"{self.site.node.name}:{self.port}"

    def required_offset(self) -> int:
        if (offset := self.offset) is None:
            raise Malformed(f"output {self.port} of {self.site.node.name} has no offset")
        return offset

    def ref(self, size: int | None = None) -> PortRef:
        size = self.tensor.stored_size if size is None else size
        return PortRef(self.site.node.name, "output", self.port, self.offset, size)


class Input(NamedTuple):
    site: "Site"
    slot: int

    def ref(self, offset: int | None, size: int | None = None) -> PortRef:
        return PortRef(self.site.node.name, "input", self.slot, offset, size)


@dataclass(slots=True, eq=False)
class Body:
    """One graph, and where it is called from."""

    graph: Graph
    position: int
    """In `Model.graphs()`."""
    parent: "Site | None" = None
    """None for the top graph of an arena."""
    branches: tuple[tuple["Site", int], ...] = ()
    """Each If or Case around the graph, outermost first, with the branch taken."""
    loops: tuple["Site", ...] = ()
    sites: list["Site"] = field(default_factory=list)
    is_copy: bool = False
    """Whether it is, or lies in, a subgraph that the file also holds as a model of its own."""


@dataclass(slots=True, eq=False, repr=False)
class Site:
    """One node, with its edges resolved in both directions."""

    node: Node
    body: Body
    index: int
    sources: list[Output | None]
    """One per input slot."""
    input_offsets: list[int | None]
    """One per input slot. The file stores one per connected slot."""
    readers: list[list[Input]]
    """One list per output."""
    bodies: tuple[Body, ...] = ()
    node_step: int = 0
    """Its number in file order, counting the nodes of a subgraph right after their parent."""
    last_node_step: int = 0
    """The last node step of its subgraphs, or its own."""

    @property
    def outputs(self) -> list[Output]:
        return [Output(self, port) for port in range(len(self.readers))]

    @property
    def controls(self) -> list["Site"]:
        return [self.body.sites[index] for index in self.node.control_inputs]

    def source(self, slot: int) -> Output:
        if not 0 <= slot < len(self.sources):
            raise Malformed(f"{self.node.name} has no input {slot}")
        if (source := self.sources[slot]) is None:
            raise Malformed(f"input {slot} of {self.node.name} is not connected")
        return source

    def ref(self) -> NodeRef:
        return NodeRef(self.node.name, self.node.type, self.node.stream_id, self.node_step)


def connect(body: Body) -> None:
    """Fills `body.sites`."""
    sites = body.sites
    sites += (
        Site(node, body, index, [], [], [[] for _ in node.outputs]) for index, node in enumerate(body.graph.nodes)
    )
    for site in sites:
        node = site.node
        if any(node.producers[len(node.inputs) :]):
            raise Malformed(f"Node {node.name} has more edges than inputs. Export the graph again.")
        if not all(0 <= index < len(sites) for index in node.control_inputs):
            raise Malformed(f"Node {node.name} waits for a node that does not exist. Export the graph again.")
        site.sources += [None] * len(node.inputs)
        for slot, edge in enumerate(node.producers):
            if edge is None:
                continue
            if not (0 <= edge.node < len(sites) and 0 <= edge.port < len(sites[edge.node].readers)):
                raise Malformed(f"Node {node.name} reads an output that does not exist. Export the graph again.")
            site.sources[slot] = Output(sites[edge.node], edge.port)
            sites[edge.node].readers[edge.port].append(Input(site, slot))
        _spread_input_offsets(site)


def add_placeholder_producers(site: Site) -> None:
    """Gives a lone operator one placeholder producer per valid input, from its own descriptors and offsets."""
    offsets = iter(site.node.input_offsets)
    for slot, tensor in enumerate(site.node.inputs):
        if tensor.is_valid:
            offset = next(offsets, None)
            node = Node(f"input {slot}", "", outputs=[replace(tensor, reuse_input_index=None)])
            node.output_offsets = [] if offset is None else [offset]
            site.sources[slot] = Output(Site(node, site.body, site.index, [], [], [[Input(site, slot)]]), 0)
    _spread_input_offsets(site)


def _spread_input_offsets(site: Site) -> None:
    offsets = iter(site.node.input_offsets)
    site.input_offsets = [None if source is None else next(offsets, None) for source in site.sources]


def called_body(parent: Site, branch: int, position: int) -> Body:
    around, kind = parent.body, parent.node.type
    branches = (*around.branches, (parent, branch)) if kind in CHOICE_TYPES else around.branches
    loops = (*around.loops, parent) if kind in LOOP_TYPES else around.loops
    return Body(parent.node.subgraphs[branch], position, parent, branches, loops)


def walk(top: Body, *, by_id: bool = False) -> Iterator[tuple[Site, bool]]:
    """Each node, with a parent's subgraphs right after it. A parent comes again, marked True, once they are done."""

    def reversed_sites(body: Body) -> list[tuple[Site, bool]]:
        sites = sorted(body.sites, key=lambda site: site.node.id) if by_id else body.sites
        return [(site, False) for site in reversed(sites)]

    pending = reversed_sites(top)
    while pending:
        site, leaving = pending.pop()
        yield site, leaving
        if site.bodies and not leaving:
            pending.append((site, True))
            for body in reversed(site.bodies):
                pending += reversed_sites(body)
