"""Compiled models as tables: their graphs and nodes, and what the checks found."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import pyarrow as pa

from npuscope.checks.verify import verify
from npuscope.columns.arrays import stacked
from npuscope.importer.plans import arenas_of, plan_tables
from npuscope.importer.tensors import tensor_tables
from npuscope.memory_plan.descriptions import NodeDescriber, describe_tensor, public_attributes
from npuscope.memory_plan.kinds import DATA_TYPES, NET_OUTPUT
from npuscope.memory_plan.locations import Locations
from npuscope.memory_plan.scopes import DYNAMIC, Scope
from npuscope.memory_plan.sites import Body, Output, Site
from npuscope.runtime.garbage import collector_paused
from npuscope.schema import tables
from npuscope.schema.graph import Model, Tensor
from npuscope.schema.json_values import Row
from npuscope.schema.part import Part
from npuscope.schema.tables import GRAPHS, NODES, TENSORS

_NODES_AT_ONCE = 1024

_pack = msgspec.msgpack.encode


@collector_paused()
def graph_part(name: str, models: Sequence[Model], path: str | None = None) -> Part:
    part = Part(name)
    parts: dict[str, list[pa.Table]] = defaultdict(list, tensors=[TENSORS.empty_table()])
    first_graph = 0
    for model in models:
        verdict = verify(model, models, path or name)
        found, pools = plan_tables(verdict, first_graph)
        locations = {scope: Locations(scope) for scope in verdict.scopes}
        for scope in verdict.scopes:
            parts["tensors"] += tensor_tables(scope, arenas_of(scope), locations[scope], first_graph)
            scope.forget_analysis()
        graphs, nodes = _model_tables({"file": name, "path": path or name}, model, locations, first_graph)
        for table_name, table in {"graphs": graphs, "nodes": nodes, **found}.items():
            parts[table_name].append(table)
        part.pools += pools
        for scope in verdict.scopes:
            scope.release()
        first_graph += len(graphs)
    part.graph_tables = {table_name: stacked(found) for table_name, found in parts.items()}
    return part


def _model_tables(
    source: Row, model: Model, locations: dict[Scope, Locations], first_graph: int
) -> tuple[pa.Table, pa.Table]:
    scopes = {body.position: (scope, body) for scope in locations for body in scope.bodies}
    parents = {
        subgraph: (first_graph + position, site.index)
        for position, (_, body) in scopes.items()
        for site in body.sites
        for subgraph in site.node.subgraphs
    }
    describers = {scope: NodeDescriber(found) for scope, found in locations.items()}
    graphs: list[dict[str, Any]] = []
    nodes: list[pa.Table] = []
    for position, (scope, body) in sorted(scopes.items()):
        parent_graph, parent_node = parents.get(body.graph, (None, None))
        graphs.append(
            {
                "name": body.graph.name,
                "model": model.name,
                "label": body.graph.name,
                **source,
                "form": model.form,
                "node_count": len(body.sites) if model.has_graph else None,
                "memory_size": None if position else model.memory_size,
                "dynamic": scope.unplanned == DYNAMIC if model.has_graph else None,
                "sizes_are_estimates": model.sizes_are_estimates,
                "parent_graph": parent_graph,
                "parent_node": parent_node,
                "arena_graph": first_graph + scope.top.position,
                "details": _pack(graph_details(model, body, locations[scope])),
            }
        )
        nodes += _node_tables(first_graph + position, body, describers[scope])
    columns = {name: [graph[name] for graph in graphs] for name in GRAPHS.names}
    return tables.build(GRAPHS, columns), stacked(nodes or [NODES.empty_table()])


def _node_tables(graph: int, body: Body, describer: NodeDescriber) -> Iterator[pa.Table]:
    """In batches, so that few rows are Python objects at a time."""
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
            "step": [site.node_step for site in sites],
            "ports": [_pack(describer.ports(site)) for site in sites],
            "edges": [_pack(_edges(site, waiting.get(site.index, []))) for site in sites],
            "details": [_pack(describer.details(site)) for site in sites],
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


_SERVED_MODEL_ATTRIBUTES = (
    *("soc_version", "atc_version", "opp_version", "framework_type"),
    *("memory_size", "zero_copy_memory_size", "sub_memory_info", "weight_size", "variable_size"),
    *("p2p_memory_size", "session_scope_memory_size", "host_memory_size"),
    *("stream_num", "event_num", "notify_num", "label_num"),
)


def graph_details(model: Model, body: Body, locations: Locations) -> Row:
    is_root = body.graph is model.root
    served = {name: model.attrs[name] for name in _SERVED_MODEL_ATTRIBUTES if is_root and name in model.attrs}
    if is_root and model.declared_inputs is not None:
        inputs = [_declared_port(tensor) for tensor in model.declared_inputs]
        outputs = [_declared_port(tensor) for tensor in model.declared_outputs or ()]
    else:
        output_names = model.attrs.get("attr_model_out_nodes_name") if is_root else None
        inputs = [_graph_port(*port, locations) for port in _inputs(body)]
        outputs = [_graph_port(*port, locations) for port in _outputs(body, output_names)]
    return {
        "attributes": public_attributes(served),
        "inputs": inputs,
        "outputs": outputs,
        "unreached_graphs": model.unreached_graphs if is_root else [],
    }


def _declared_port(tensor: Tensor) -> Row:
    """An .om2 package counts 0 elements for an empty or unknown shape, and states the size separately."""
    described = describe_tensor(tensor)
    count = (described["element_count"] or 0) if tensor.shape else 0
    return described | {
        "name": tensor.name,
        "node": None,
        "space": None,
        "offset": None,
        "element_count": count,
        "size": tensor.stored_size,
    }


def _inputs(body: Body) -> list[tuple[str, Output]]:
    def index(site: Site) -> int:
        stated = site.node.attrs.get("index")
        return stated if isinstance(stated, int) else site.index

    sites = sorted((site for site in body.sites if site.node.type in DATA_TYPES and site.node.outputs), key=index)
    return [(site.node.name, Output(site, 0)) for site in sites]


def _outputs(body: Body, stated_names: object) -> list[tuple[str, Output]]:
    results = [
        # The oldest compilers convert the result once more, into an output of the NetOutput itself.
        (source, Output(site, slot) if slot < len(site.node.output_offsets[: len(site.node.outputs)]) else source)
        for site in body.sites
        if site.node.type == NET_OUTPUT
        for slot, source in enumerate(site.sources)
        if source
    ]
    names = [source.name for source, _ in results]
    if isinstance(stated_names, list) and len(stated_names) == len(names):
        names = [str(name) for name in stated_names]
    return [(name, result) for name, (_, result) in zip(names, results, strict=True)]


def _graph_port(name: str, output: Output, locations: Locations) -> Row:
    return describe_tensor(output.tensor) | {
        "name": name,
        "node": output.site.index,
        **locations.output(output)._asdict(),
        "size": None,
    }
