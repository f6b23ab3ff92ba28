"""Reads a binary ModelDef as a model: its graphs, their edges, and which node calls which subgraph."""

from typing import Any

from npuscope.decoders.ge.attributes import DICTIONARY, AttributeReader
from npuscope.decoders.ge.bounds import NodeBudget, check_depth
from npuscope.decoders.ge.op_def import NodeReader
from npuscope.decoders.ge.wire import parse
from npuscope.errors import BadInput
from npuscope.schema.graph import NOTHING, Form, Graph, Model, Node, Port, Tensor
from npuscope.schema.text import to_text

_UNDESCRIBED = Tensor("DT_UNDEFINED", "ND", (), 0)


def read_model_def(data: bytes, form: Form, budget: NodeBudget) -> Model:
    message = parse("ModelDef", data)
    if not (message.graph and message.graph[0].op):
        raise BadInput("The file holds no graph nodes. Upload a model as the Ascend compiler (atc, GE) wrote it.")
    budget.spend(sum(len(graph.op) for graph in message.graph))
    attrs = AttributeReader({}, budget).read(message.attr)
    estimates = form == "atc_json"
    reader = _GraphReader(message.graph[1:], AttributeReader(attrs, budget), estimates)
    root = reader.read(message.graph[0], depth=0)
    root.name = without_folders(root.name)
    return Model(
        name=without_folders(to_text(message.name)) or root.name,
        form=form,
        root=root,
        attrs={name: value for name, value in attrs.items() if name not in DICTIONARY},
        sizes_are_estimates=estimates,
        unreached_graphs=[to_text(name) for name in reader.unreached],
    )


def without_folders(name: str) -> str:
    """Some models are named after their output path, which would show the user's folders."""
    return name.rpartition("/")[2]


class _GraphReader:
    def __init__(self, subgraphs: list[Any], attributes: AttributeReader, estimate_sizes: bool) -> None:
        self.unreached = {graph.name: graph for graph in subgraphs}
        self._reached: set[bytes] = set()
        self._attributes = attributes
        self._nodes = NodeReader(attributes, estimate_sizes)

    def read(self, message: Any, depth: int) -> Graph:
        check_depth(depth)
        self._reached.add(message.name)
        graph = Graph(to_text(message.name), attrs=self._attributes.read(message.attr))
        names, edges = [], []
        for data in message.op:
            op = parse("OpDef", data)
            node = self._nodes.read(op)
            if called := op.subgraph_name[:]:
                node.subgraphs = [self.read(self._claim(node, name), depth + 1) for name in called if name]
            graph.nodes.append(node)
            names.append(op.name)
            edges.append(op.input[:])
        _connect(graph.nodes, names, edges)
        return graph

    def _claim(self, caller: Node, name: bytes) -> Any:
        if name in self.unreached:
            return self.unreached.pop(name)
        problem = "contains itself or is called twice" if name in self._reached else "is not in the file"
        raise BadInput(
            f"Node {caller.name!r:.200} calls subgraph {to_text(name)!r:.200}, which {problem}. "
            "Upload the whole root graph as the compiler wrote it."
        )


def _connect(nodes: list[Node], names: list[bytes], edges: list[list[bytes]]) -> None:
    """Names are matched as bytes, because two names that are not UTF-8 may be displayed alike."""
    # Names may repeat. An edge then means the nearest earlier node of that name, or else the first.
    positions = {name: position for position, name in reversed(list(enumerate(names)))}
    for position, (node, node_edges) in enumerate(zip(nodes, edges, strict=True)):
        slot, controls = 0, []
        for edge in node_edges:
            name, colon, port = edge.rpartition(b":")
            if not colon:
                slot += 1
                continue
            producer = positions.get(name)
            if producer is None:
                raise _bad_edge(node, edge, "its graph has no such node")
            if port == b"-1":
                controls.append(producer)
                continue
            if not (port.isdigit() and len(port) < 10 and int(port) < len(nodes[producer].outputs)):
                raise _bad_edge(node, edge, "that node has no such output")
            while len(node.inputs) <= slot:
                node.inputs.append(_UNDESCRIBED)
                node.producers.append(None)
            node.producers[slot] = Port(producer, int(port))
            slot += 1
        node.control_inputs = controls or NOTHING
        positions[names[position]] = position


def _bad_edge(node: Node, edge: bytes, problem: str) -> BadInput:
    return BadInput(
        f"Node {node.name!r:.200} reads {to_text(edge)!r:.200}, but {problem}. Build or export the model again."
    )
