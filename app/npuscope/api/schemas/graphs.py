"""Compiled graphs, their nodes and their tensors."""

from typing import Any

from pydantic import BaseModel, Field

from npuscope.memory_plan.kinds import SpecialKind
from npuscope.schema.graph import Form

Attributes = dict[str, Any]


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


class GraphPort(TensorDescription):
    name: str
    node: int | None = Field(description="The id of the node that holds or produces it.")
    offset: int | None
    size: int | None = Field(description="The bytes that an .om2 package declares. Other containers declare none.")


class Graph(BaseModel):
    id: int
    name: str
    model: str
    file: str
    form: Form
    node_count: int | None = Field(description="Null for an .om2 package that lacks its graph.")
    memory_size: int | None = Field(description="The arena size that the model declares. Null for subgraphs and dumps.")
    dynamic: bool | None = Field(description="Whether memory is allocated at run time, so that offsets mean nothing.")
    sizes_are_estimates: bool = Field(description="True for atc JSON, which records no sizes or workspaces.")
    parent_graph: int | None
    parent_node: int | None = Field(description="The node of the parent graph that calls this one.")
    pool: int | None = Field(description="Its arena, in `/memory`. A static subgraph shares its parent's.")
    attributes: Attributes = Field(description="The model's chip, compiler version, memory totals and stream counts.")
    inputs: list[GraphPort]
    outputs: list[GraphPort]
    unreached_graphs: list[str] = Field(description="Graphs in the file that no node calls. They are not checked.")


class Input(TensorDescription):
    port: int
    name: str | None
    offset: int | None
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


class Node(Operator):
    id: int
    graph: int
    step: int = Field(description="Its place on the node axis of the graph's pool.")


class Workspace(BaseModel):
    offset: int | None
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


class NodeTask(BaseModel):
    id: int
    rank: int | None
    device_id: int | None
    stream_id: int | None
    start_ns: int
    duration_ns: int


class NodeDetails(OperatorDetails, Node):
    producers: list[Edge]
    consumers: list[Edge]
    subgraphs: list[int]
    tasks: list[NodeTask] = Field(description="The first 100 tasks of the same name, if the upload holds a capture.")
    task_count: int
