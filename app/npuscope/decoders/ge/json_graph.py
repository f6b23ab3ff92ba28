"""Our own small JSON form of a graph, for people who write a planner or a compiler pass."""

from dataclasses import replace
from typing import Annotated

import msgspec

from npuscope.decoders.ge.bounds import Count, Int64, NodeBudget, check_depth, check_dims
from npuscope.errors import BadInput
from npuscope.schema.data_types import UNDEFINED, data_type_named
from npuscope.schema.graph import Graph, Model, Node, Port, Tensor
from npuscope.schema.tensor_formats import RESERVED, format_named
from npuscope.schema.tensor_sizes import raw_size_of

Name = Annotated[str, msgspec.Meta(min_length=1)]
Scalar = Int64 | float | bool | str
Attributes = dict[str, Scalar | list[Scalar | list[Scalar]] | dict[str, Scalar | list[Scalar]]]

_UNUSED_INPUT = Tensor(UNDEFINED, RESERVED, (), 0)
_CONSTANT = "Const"


class _Strict(msgspec.Struct, forbid_unknown_fields=True):
    pass


class _Output(_Strict):
    offset: Int64 | None = None
    size: Count | None = None
    shape: tuple[Int64, ...] | None = None
    data_type: str | None = None
    format: str = "ND"
    name: str | None = None
    reuses_input: Count | None = None
    attributes: Attributes = {}


class _Input(_Strict):
    source: Name = msgspec.field(name="from")
    offset: Int64 | None = None
    name: str | None = None
    attributes: Attributes = {}


class _Workspace(_Strict):
    offset: Int64
    size: Count


class _Node(_Strict):
    name: Name
    type: Name = "Op"
    stream: Annotated[int, msgspec.Meta(ge=-1, lt=1 << 31)] = 0
    inputs: list[Name | _Input | None] = []
    after: list[Name] = []
    outputs: list[_Output] = []
    workspaces: list[_Workspace] = []
    attributes: Attributes = {}
    subgraphs: list["_Graph"] = []


class _Graph(_Strict):
    nodes: Annotated[list[_Node], msgspec.Meta(min_length=1)]
    name: Name = "graph"
    attributes: Attributes = {}


class _Document(_Graph):
    memory_size: Count | None = None


def read_json_graph(text: str, budget: NodeBudget) -> Model:
    try:
        document = msgspec.json.decode(text, type=_Document)
    except msgspec.DecodeError as error:
        raise BadInput(f"The JSON graph is not valid: {error}. See docs/formats/json-graph.md.") from None
    builder = _Builder(budget)
    root = builder.graph(document, "$", depth=0)
    if builder.has_offsets and builder.first_unplaced:
        raise _invalid(builder.first_unplaced, "Give this output an `offset` as the others have, or give none at all")
    declared = {} if document.memory_size is None else {"memory_size": document.memory_size}
    return Model(document.name, "json", root, attrs=document.attributes | declared)


def _invalid(path: str, problem: str) -> BadInput:
    return BadInput(f"The JSON graph is not valid: {problem} - at `{path}`. See docs/formats/json-graph.md.")


class _Builder:
    def __init__(self, budget: NodeBudget) -> None:
        self._budget = budget
        self.has_offsets = False
        self.first_unplaced: str | None = None

    def graph(self, spec: _Graph, path: str, depth: int) -> Graph:
        check_depth(depth)
        self._budget.spend(len(spec.nodes))
        graph = Graph(spec.name, attrs=spec.attributes)
        earlier: dict[str, int] = {}
        for position, node_spec in enumerate(spec.nodes):
            here = f"{path}.nodes[{position}]"
            if node_spec.name in earlier:
                raise _invalid(here, f"Another node is already named {node_spec.name!r:.200}")
            node = self._node(node_spec, position, here)
            _connect(node, node_spec, graph, earlier, here)
            node.subgraphs = [
                self.graph(subgraph, f"{here}.subgraphs[{index}]", depth + 1)
                for index, subgraph in enumerate(node_spec.subgraphs)
            ]
            graph.nodes.append(node)
            earlier[node.name] = position
        return graph

    def _node(self, spec: _Node, position: int, path: str) -> Node:
        node = Node(spec.name, spec.type, id=position, stream_id=spec.stream, attrs=spec.attributes)
        node.workspace_offsets = [workspace.offset for workspace in spec.workspaces]
        node.workspace_sizes = [workspace.size for workspace in spec.workspaces]
        node.output_names = {output.name: port for port, output in enumerate(spec.outputs) if output.name}
        for port, output in enumerate(spec.outputs):
            here = f"{path}.outputs[{port}]"
            if output.reuses_input is not None and output.reuses_input >= len(spec.inputs):
                raise _invalid(here, f"`reuses_input` is {output.reuses_input}, but the node has no such input")
            node.outputs.append(_tensor(output, here))
            if output.offset is not None:
                self.has_offsets = True
            elif spec.type != _CONSTANT:
                self.first_unplaced = self.first_unplaced or here
                continue
            node.output_offsets.append(output.offset or 0)
        return node


def _tensor(spec: _Output, path: str) -> Tensor:
    shape, default_type = spec.shape, "DT_FLOAT"
    if shape is None:
        if spec.size is None:
            raise _invalid(path, "An output needs a `size`, a `shape` or both")
        if spec.data_type is not None:
            raise _invalid(path, "An output with a `data_type` needs a `shape` too")
        shape, default_type = (spec.size,), "DT_UINT8"
    check_dims(len(shape))
    data_type, format = data_type_named(spec.data_type or default_type), format_named(spec.format)
    if data_type is None:
        raise _invalid(path, f"Unknown `data_type` {spec.data_type!r:.200}; use a name such as DT_FLOAT16")
    if format is None:
        raise _invalid(path, f"Unknown `format` {spec.format!r:.200}; use a name such as ND or FRACTAL_NZ")
    size = raw_size_of(shape, data_type, format) if spec.size is None else spec.size
    if size is None and spec.offset is not None:
        raise _invalid(path, "The size does not follow from this shape, type and format, so give a `size`")
    stored = -1 if size is None else size
    return Tensor(data_type, format, shape, stored, reuse_input_index=spec.reuses_input, attrs=spec.attributes)


def _connect(node: Node, spec: _Node, graph: Graph, earlier: dict[str, int], path: str) -> None:
    def position_of(name: str, here: str) -> int:
        if name not in earlier:
            raise _invalid(here, f"No earlier node of this graph is named {name!r:.200}; list nodes in running order")
        return earlier[name]

    node.control_inputs = [position_of(name, f"{path}.after[{index}]") for index, name in enumerate(spec.after)]
    input_names = {}
    for slot, entry in enumerate(spec.inputs):
        if entry is None:
            node.producers.append(None)
            node.inputs.append(_UNUSED_INPUT)
            continue
        here = f"{path}.inputs[{slot}]"
        edge = _Input(entry) if isinstance(entry, str) else entry
        name, _, digits = edge.source.rpartition(":")
        if edge.source in earlier or not (name and digits.isdecimal() and len(digits) < 10):
            name, digits = edge.source, "0"
        source = Port(position_of(name, here), int(digits))
        producer = graph.nodes[source.node]
        if source.port >= len(producer.outputs):
            raise _invalid(here, f"Node {name!r:.200} has no output {source.port}")
        node.producers.append(source)
        node.inputs.append(replace(producer.outputs[source.port], reuse_input_index=None, attrs=edge.attributes))
        if edge.offset is not None:
            node.input_offsets.append(edge.offset)
        elif source.port < len(producer.output_offsets):
            node.input_offsets.append(producer.output_offsets[source.port])
        if edge.name:
            input_names[edge.name] = slot
    node.input_names = input_names
