"""Divides a model into scopes: the graphs that share one memory plan, or one graph that has none."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from npuscope.memory_plan.aliasing import connected_groups, packed_outputs, shared_pairs
from npuscope.memory_plan.attributes import flag
from npuscope.memory_plan.blocks import Arena, find_arenas
from npuscope.memory_plan.collisions import Budget
from npuscope.memory_plan.kinds import CONSTANT_TYPES, LAYOUT_MARKS
from npuscope.memory_plan.order import Order
from npuscope.memory_plan.sites import Body, Output, Site, add_placeholder_producers, called_body, connect, walk
from npuscope.memory_plan.spaces import Space
from npuscope.schema.graph import Graph, Model, Node

DYNAMIC = "the graph has dynamic shapes, so its memory is allocated at run time"
NO_OFFSETS = "the graph has no offsets, so its memory is planned by a later compiler stage, or at run time"
COMPILED_SEPARATELY = "the subgraph is checked as a model of its own, later in the same file"
_FFTS_MARKS = frozenset({"_ffts_sub_graph", "_ffts_plus_sub_graph"})


@dataclass(eq=False)
class Scope:
    model: Model
    bodies: list[Body]
    sites: list[Site] = field(default_factory=list)
    """In the order of node steps."""
    unplanned: str | None = None
    """Why the scope has no memory plan to check, or None if it has one."""

    @property
    def top(self) -> Body:
        return self.bodies[0]

    @property
    def is_lone_operator(self) -> bool:
        return self.model.form == "op"

    @cached_property
    def arenas(self) -> list[Arena]:
        return find_arenas(self.sites, self.groups, self.packed_outputs, self._declared_size)

    @cached_property
    def groups(self) -> list[list[Output]]:
        """Every output, grouped with those that it shares memory with by design."""
        outputs = (output for site in self.sites for output in site.outputs)
        return list(connected_groups(outputs, shared_pairs(self.sites)))

    @cached_property
    def budget(self) -> Budget:
        return Budget(sum(len(site.readers) + len(site.node.workspace_sizes) for site in self.sites))

    @cached_property
    def order(self) -> Order:
        return Order(self.top, self.sites)

    @cached_property
    def layout_sites(self) -> list[Site]:
        """The few nodes that may require tensors to lie side by side."""
        return [site for site in self.sites if not site.node.attrs.keys().isdisjoint(LAYOUT_MARKS)]

    @cached_property
    def packed_outputs(self) -> set[Output]:
        return packed_outputs(self.layout_sites)

    @cached_property
    def first_ffts_node_step(self) -> int | None:
        calls = (site for site in self.sites if site.node.type == "PartitionedCall")
        return next((call.node_step for call in calls if not _FFTS_MARKS.isdisjoint(call.node.attrs)), None)

    def forget_analysis(self) -> None:
        """Frees the largest of the properties above. They are worked out again if they are needed."""
        for name in ("arenas", "groups", "order"):
            vars(self).pop(name, None)

    def release(self) -> None:
        """Cuts the cycles between its nodes, so that they are freed without a walk of the garbage collector."""
        for site in self.sites:
            site.sources, site.readers, site.bodies = [], [], ()
        for body in self.bodies:
            body.sites = []

    def _declared_size(self, space: Space) -> int | None:
        owner = self.model if self.top.graph is self.model.root else self.top.graph
        size = owner.attrs.get(space.size_attribute)
        return size if isinstance(size, int) and size > 0 else None


def find_scopes(model: Model, file_models: Sequence[Model] = ()) -> list[Scope]:
    separate = {other.root.name for other in file_models if other is not model}
    positions = {graph: position for position, graph in enumerate(model.graphs())}
    scopes = []
    tops = [(model.root, _is_dynamic(model.root))]
    for graph, dynamic in tops:
        scope = Scope(model, [Body(graph, positions[graph])])
        for body in scope.bodies:
            connect(body)
            for site in (site for site in body.sites if site.node.subgraphs):
                for branch, subgraph in enumerate(site.node.subgraphs):
                    if dynamic or _is_dynamic(subgraph):
                        tops.append((subgraph, _is_dynamic(subgraph) or not _calls_static_graphs(site.node)))
                    else:
                        scope.bodies.append(called_body(site, branch, positions[subgraph]))
                        site.bodies += (scope.bodies[-1],)
        _number_nodes(scope)
        if scope.is_lone_operator:
            for site in scope.sites:
                add_placeholder_producers(site)
                dynamic |= flag(site.node, "_is_unknown_shape")
        scope.unplanned = DYNAMIC if dynamic else None if _has_offsets(scope) else NO_OFFSETS
        for body in scope.bodies:
            is_separate = body.graph is not model.root and body.graph.name in separate
            body.is_copy = is_separate or bool(body.parent and body.parent.body.is_copy)
        if scope.top.is_copy and not scope.unplanned:
            scope.unplanned = COMPILED_SEPARATELY
        scopes.append(scope)
    return scopes


def _is_dynamic(graph: Graph) -> bool:
    return flag(graph, "_graph_unknown_flag") or flag(graph, "_dynamic_shape_partitioned")


def _calls_static_graphs(parent: Node) -> bool:
    return "_is_unknown_shape" in parent.attrs and not flag(parent, "_is_unknown_shape")


def _number_nodes(scope: Scope) -> None:
    for site, leaving in walk(scope.top):
        if not leaving:
            site.node_step = len(scope.sites)
            scope.sites.append(site)
        site.last_node_step = len(scope.sites) - 1


def _has_offsets(scope: Scope) -> bool:
    # A root without offsets has no memory plan, even if its subgraphs were compiled separately.
    sites = scope.top.sites if any(site.readers for site in scope.top.sites) else scope.sites
    nodes = [site.node for site in sites if site.node.type not in CONSTANT_TYPES]
    if scope.model.form not in ("dump", "air"):
        return any(node.output_offsets or node.input_offsets or node.workspace_offsets for node in nodes)
    # These are also written before planning, when a few nodes, or all, may hold placeholders.
    producers = [node for node in nodes if node.outputs]
    placed = [node.output_offsets for node in producers if node.output_offsets]
    return 2 * len(placed) > len(producers) and any(max(offsets) > 0 for offsets in placed)
