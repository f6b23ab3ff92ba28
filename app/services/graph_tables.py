"""Compiled models as tables: their graphs and nodes, and what the checks found."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import pyarrow as pa

from app.checks.scopes import DYNAMIC, find_scopes
from app.checks.sites import Body, Site
from app.model import tables
from app.model.columns import TEXT
from app.model.garbage import collector_paused
from app.model.graph import Model
from app.model.merge import stacked
from app.model.part import Part
from app.services.graph_details import graph_details
from app.services.node_descriptions import NodeDescriber, private_details
from app.services.plan_tables import plan_tables

# What is only ever read a row at a time is one MessagePack value, which holds any int64 or float.
GRAPHS = pa.schema(
    [
        ("name", TEXT),
        ("model", TEXT),
        ("file", TEXT),
        ("form", TEXT),
        ("node_count", pa.int64()),
        ("memory_size", pa.int64()),
        ("dynamic", pa.bool_()),
        ("sizes_are_estimates", pa.bool_()),
        ("parent_graph", pa.int32()),
        ("parent_node", pa.int32()),
        ("arena_graph", pa.int32()),  # the graph whose memory plan includes this one
        ("details", pa.large_binary()),
    ]
)

# In the order of the graphs, then of the file. A node's id is its position in its graph.
NODES = pa.schema(
    [
        ("graph", pa.int32()),
        ("name", TEXT),
        ("type", TEXT),
        ("topological_id", pa.int64()),
        ("stream_id", pa.int64()),
        ("step", pa.int64()),
        ("ports", pa.large_binary()),
        ("edges", pa.large_binary()),
        ("details", pa.large_binary()),
    ]
)

_NODES_AT_ONCE = 4096

_pack = msgspec.msgpack.encode


@collector_paused()
def graph_part(name: str, models: Sequence[Model]) -> Part:
    part = Part(name)
    pieces: dict[str, list[pa.Table]] = {"graphs": [], "nodes": [], "checks": [], "findings": []}
    first_graph = 0
    for model in models:
        checks, findings, pools = plan_tables(model, first_graph, models)
        graphs, nodes = _model_tables(name, model, first_graph)
        for table_name, table in zip(pieces, (graphs, nodes, checks, findings), strict=True):
            pieces[table_name].append(table)
        part.pools += pools
        first_graph += len(graphs)
    part.graph_tables = {table_name: stacked(found) for table_name, found in pieces.items()}
    return part


def _model_tables(file: str, model: Model, first_graph: int) -> tuple[pa.Table, pa.Table]:
    scopes = {body.position: (scope, body) for scope in find_scopes(model) for body in scope.bodies}
    parents = {
        subgraph: (first_graph + position, site.index)
        for position, (_, body) in scopes.items()
        for site in body.sites
        for subgraph in site.node.subgraphs
    }
    describer = NodeDescriber()
    graphs: list[dict[str, Any]] = []
    nodes: list[pa.Table] = []
    for position, (scope, body) in sorted(scopes.items()):
        parent_graph, parent_node = parents.get(body.graph, (None, None))
        graphs.append(
            {
                "name": body.graph.name,
                "model": model.name,
                "file": file,
                "form": model.form,
                "node_count": len(body.sites) if model.has_graph else None,
                "memory_size": None if position else model.memory_size,
                "dynamic": scope.unplanned == DYNAMIC if model.has_graph else None,
                "sizes_are_estimates": model.sizes_are_estimates,
                "parent_graph": parent_graph,
                "parent_node": parent_node,
                "arena_graph": first_graph + scope.top.position,
                "details": _pack(graph_details(model, body)),
            }
        )
        nodes += _node_tables(first_graph + position, body, describer)
    columns = {name: [graph[name] for graph in graphs] for name in GRAPHS.names}
    return tables.build(GRAPHS, columns), stacked(nodes or [NODES.empty_table()])


def _node_tables(graph: int, body: Body, describer: NodeDescriber) -> Iterator[pa.Table]:
    """In pieces, so that few rows are Python objects at a time."""
    waiting = defaultdict(list)
    for site in body.sites:
        for index in site.node.control_inputs:
            waiting[index].append(site.index)
    for start in range(0, len(body.sites), _NODES_AT_ONCE):
        sites = body.sites[start : start + _NODES_AT_ONCE]
        columns: dict[str, list[Any]] = {
            "graph": [graph] * len(sites),
            "name": [site.node.name for site in sites],
            "type": [site.node.type for site in sites],
            "topological_id": [site.node.id for site in sites],
            "stream_id": [None if site.node.stream_id == -1 else site.node.stream_id for site in sites],
            "step": [site.step for site in sites],
            "ports": [_pack(describer.ports(site)) for site in sites],
            "edges": [_pack(_edges(site, waiting.get(site.index, []))) for site in sites],
            "details": [_pack(private_details(site)) for site in sites],
        }
        yield tables.build(NODES, columns)


def _edges(site: Site, waiting: list[int]) -> dict[str, list[tuple[int | None, int, int | None]]]:
    """Each edge as this node's port, the other node, and that node's port. A control edge has no ports."""
    producers = [(slot, *edge) for slot, edge in enumerate(site.node.producers) if edge]
    consumers = [(port, reader.site.index, reader.slot) for port, found in enumerate(site.readers) for reader in found]
    return {
        "producers": [*producers, *((None, index, None) for index in site.node.control_inputs)],
        "consumers": [*consumers, *((None, index, None) for index in waiting)],
    }
