"""Compiled graphs and their nodes."""

from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.memory_plan.kinds import SpecialKind
from npuscope.memory_plan.results import SpaceCode
from npuscope.schema.graph import Form
from npuscope.schema.json_values import Row, exact
from npuscope.schema.tables import GRAPHS, NODES, STORED
from npuscope.services.declarations import listing, question, row_of
from npuscope.services.paging import (
    Filter,
    Integer,
    NameFragment,
    Page,
    Query,
    Selection,
    Text,
    containing,
    equal_to,
    records,
)
from npuscope.services.tensors import first_pools, tensor_rows, tensors_of
from npuscope.storage.profile import Profile, pick, require_row

MOST_TASKS_SHOWN = 100

_GRAPH_COLUMNS = [name for name in GRAPHS.names if name not in ("arena_graph", "details")]
_NODE_COLUMNS = ["graph", "name", "type", "topological_id", "stream_id", "step"]
_TASK_COLUMNS = ["rank", "device_id", "stream_id", "start_ns", "duration_ns"]

_unpack = msgspec.msgpack.decode

Attributes = dict[str, Any]


class NodeFilter(Filter):
    name: NameFragment = None
    q: Text | None = Field(None, description="Part of the name or of the type, in any letter case.")
    type: Text | None = Field(None, description="The whole operator type, such as `Conv2D`.")
    stream_id: Integer | None = None


class PointQuery(Query):
    at: Integer | None = Field(None, description="A point on the pool's node axis. The default is the peak.")


class TensorDescription(BaseModel):
    data_type: str
    format: str
    sub_format: int | None
    shape: list[int | None] = Field(description="The storage shape. -1 is an unknown dim, and [-2] an unknown rank.")
    shape_range: list[list[int | None]] | None = Field(description="The least and greatest value of each dim.")
    origin_data_type: str | None = Field(description="Before the compiler chose a type, format and shape.")
    origin_format: str | None
    origin_shape: list[int | None] | None
    element_count: int | None
    raw_size: int | None = Field(description="The bytes that shape and type imply.")
    stored_size: int | None = Field(description="The bytes that the compiler recorded, usually with padding.")
    aligned_size: int | None = Field(description="The stored size rounded up to 512, as the planner reserves it.")


class Located(BaseModel):
    space: SpaceCode | None = Field(description="The address space that `offset` counts in.")
    offset: int | None = Field(description="Null where the graph has no memory plan.")


class GraphPort(Located, TensorDescription):
    name: str
    node: int | None = Field(description="The id of the node that holds or produces it.")
    size: int | None = Field(description="The bytes that an .om2 package declares. Other containers declare none.")


@row_of(GRAPHS, _GRAPH_COLUMNS)
class Graph(BaseModel):
    form: Form
    pool: int | None = Field(description="Its arena, in `/memory`. A static subgraph shares its parent's.")
    attributes: Attributes = Field(description="The model's chip, compiler version, memory totals and stream counts.")
    inputs: list[GraphPort]
    outputs: list[GraphPort]
    unreached_graphs: list[str] = Field(description="Graphs in the file that no node calls. They are not checked.")


class Input(Located, TensorDescription):
    port: int
    name: str | None
    stride: int | None = Field(description="The distance to the next tensor, on a side that a special kind lays out.")


class Output(Input):
    reuses_input: int | None = Field(description="The input whose memory it is declared to live in.")


class Operator(BaseModel):
    name: str
    type: str
    topological_id: int | None
    stream_id: int | None
    special_kinds: list[SpecialKind] = Field(description="The ways in which its tensors must lie side by side.")
    inputs: list[Input]
    outputs: list[Output]


@row_of(NODES, _NODE_COLUMNS)
class Node(Operator):
    """An operator in a graph."""


class Workspace(Located):
    size: int | None


class OperatorDetails(BaseModel):
    workspaces: list[Workspace]
    attributes: Attributes = Field(description="Build commands, paths and addresses are replaced by `<hidden>`.")
    input_attributes: list[Attributes]
    output_attributes: list[Attributes]


class Edge(BaseModel):
    port: int | None = Field(description="This node's input or output. Null on a control edge.")
    node: int
    node_name: str
    node_port: int | None


@row_of(STORED["tasks"], _TASK_COLUMNS)
class NodeTask(BaseModel):
    """A task that ran the node."""


class BlockId(BaseModel):
    pool: int
    lifetime: int


class NodeId(BaseModel):
    graph: int
    id: int
    name: str
    type: str


class NodeAt(BaseModel):
    at: int
    node: NodeId | None = Field(description="Null if the pool is no compiled arena, or has no such point.")


class NodeDetails(OperatorDetails, Node):
    blocks: list[BlockId] = Field(description="The blocks of its outputs and workspaces, then those of its inputs.")
    producers: list[Edge]
    consumers: list[Edge]
    subgraphs: list[int]
    tasks: list[NodeTask] = Field(description="The first 100 tasks of the same name, if the upload holds a capture.")
    task_count: int


@listing("/graphs", Page[Graph], tag="graphs")
def list_graphs(profile: Profile, query: Filter) -> Selection:
    """Each model's root graph, followed by its subgraphs."""
    graphs = profile.tables["graphs"]
    pools = first_pools(profile)

    def with_details(graph: Row) -> Row:
        pool, details = int(pools[graph["id"]]), graphs["details"][graph["id"]].as_py()
        return {**graph, "pool": None if pool < 0 else pool, **exact(_unpack(details))}

    return Selection(graphs.select(_GRAPH_COLUMNS), expand=with_details, download_expanded=True)


@question("/graphs/{graph}", Graph, tag="graphs")
def get_graph(profile: Profile, graph: int) -> Row:
    """One graph, with its inputs and outputs."""
    return list_graphs(profile, Filter()).item(graph, "graph")


@listing("/graphs/{graph}/nodes", Page[Node], tag="graphs")
def list_nodes(profile: Profile, graph: int, query: NodeFilter) -> Selection:
    """Nodes in the file's order, with their tensors, offsets, strides and sizes. Downloads leave the tensors out."""
    nodes = _nodes_of(profile, graph)

    def with_ports(node: Row) -> Row:
        return {**node, **exact(_unpack(nodes["ports"][node["id"]].as_py()))}

    conditions = query.conditions(nodes, skip=["q"])
    conditions += [containing(nodes["name"], query.q) | containing(nodes["type"], query.q)] if query.q else []
    return Selection(nodes.select(_NODE_COLUMNS), conditions, expand=with_ports)


@question("/graphs/{graph}/nodes/{node}", NodeDetails, tag="graphs")
def get_node(profile: Profile, graph: int, node: int) -> Row:
    """One node by its `id`, with its edges, workspaces and attributes, and the tasks that ran it."""
    nodes, graphs = _nodes_of(profile, graph), profile.tables["graphs"]
    record = list_nodes(profile, graph, NodeFilter()).item(node, f"node in graph {graph} with the id")
    for side, edges in _unpack(nodes["edges"][node].as_py()).items():
        record[side] = [
            {"port": port, "node": other, "node_name": nodes["name"][other].as_py(), "node_port": other_port}
            for port, other, other_port in edges
        ]
    called = np.flatnonzero(equal_to(graphs["parent_graph"], graph) & equal_to(graphs["parent_node"], node))
    tasks = profile.tables["tasks"]
    task_ids = np.flatnonzero(equal_to(tasks["name"], record["name"]))
    return {
        **record,
        **exact(_unpack(nodes["details"][node].as_py())),
        "blocks": blocks_used_by(profile, graph, node),
        "subgraphs": called.tolist(),
        "tasks": records(tasks.select(_TASK_COLUMNS), task_ids[:MOST_TASKS_SHOWN]),
        "task_count": len(task_ids),
    }


@question("/memory/{pool}/node", NodeAt, tag="graphs")
def get_node_at(profile: Profile, pool: int, query: PointQuery) -> Row:
    """The node at one point of an arena. It may lie in a subgraph."""
    stored = pick(profile.pools, pool, "memory pool")
    at = (stored.peak_at or 0) if query.at is None else query.at
    rows = np.flatnonzero(profile.numbers("nodes", "step") == at)
    rows = rows[profile.numbers("graphs", "arena_graph")[profile.numbers("nodes", "graph")[rows]] == stored.graph]
    for node in records(profile.tables["nodes"].select(["graph", "name", "type"]), rows):
        return {"at": at, "node": node | {"id": node["id"] - _node_rows(profile, node["graph"])[0]}}
    return {"at": at, "node": None}


def step_of(profile: Profile, graph: int, node: int) -> int:
    return int(profile.numbers("nodes", "step")[_node_rows(profile, graph)[0] + node])


def blocks_used_by(profile: Profile, graph: int, node: int) -> list[Row]:
    nodes, tensors = _nodes_of(profile, graph), tensors_of(profile)
    producers = _unpack(nodes["edges"][node].as_py())["producers"]
    rows = tensor_rows(profile, graph, node)
    for _, producer, port in producers:
        name = f"{nodes['name'][producer].as_py()}:{port}"
        rows += [row for row in tensor_rows(profile, graph, producer) if tensors["name"][row].as_py() == name]
    found = records(tensors.select(["pool", "lifetime"]), rows)
    blocks = dict.fromkeys((one["pool"], one["lifetime"]) for one in found if one["pool"] is not None)
    return [{"pool": pool, "lifetime": lifetime} for pool, lifetime in blocks]


def node_named(profile: Profile, name: str) -> Row | None:
    """The `graph` and `node` ids of the first node with exactly this name."""
    nodes = profile.tables["nodes"]
    rows = np.flatnonzero(equal_to(nodes["name"], name))
    if not len(rows):
        return None
    graph = nodes["graph"][rows[0]].as_py()
    return {"graph": graph, "node": int(rows[0]) - _node_rows(profile, graph)[0]}


def _nodes_of(profile: Profile, graph: int) -> pa.Table:
    require_row(profile.tables["graphs"], graph, "graph")
    first, stop = _node_rows(profile, graph)
    return profile.tables["nodes"].slice(first, stop - first)


def _node_rows(profile: Profile, graph: int) -> list[int]:
    bounds: list[int] = profile.numbers("nodes", "graph").searchsorted(np.array([graph, graph + 1], np.int32)).tolist()
    return bounds
