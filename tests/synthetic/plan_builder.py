"""Builds small synthetic graphs with a memory plan."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from npuscope.schema.graph import Attrs, Form, Graph, Model, Node, Port, Tensor
from npuscope.schema.tensor_sizes import raw_size_of, usual_stored_size


class Placed(NamedTuple):
    tensor: Tensor
    offset: int | None


def at(offset: int | None, *shape: int, **fields: Any) -> Placed:
    """A float32 output with the usual stored size. `fields` are those of `Tensor`."""
    return Placed(replace(_tensor(shape), **fields) if fields else _tensor(shape), offset)


@cache
def _tensor(shape: tuple[int, ...]) -> Tensor:
    return Tensor("DT_FLOAT", "ND", shape, usual_stored_size(raw_size_of(shape, "DT_FLOAT", "ND") or 0))


class PlanBuilder:
    """Builds a graph node by node. Each input takes the descriptor and offset of its producer."""

    def __init__(self, name: str = "synthetic_plan", attrs: Attrs | None = None) -> None:
        self.graph = Graph(name, attrs=attrs or {})

    def add(
        self,
        name: str,
        *outputs: Placed,
        type: str = "Op",
        reads: Sequence[Port] = (),
        after: Sequence[Port] = (),
        stream: int = 0,
        workspaces: Sequence[tuple[int, int]] = (),
        attrs: Attrs | None = None,
        subgraphs: Sequence["PlanBuilder"] = (),
    ) -> Port:
        """Returns the node's output 0. A workspace is an offset and a size."""
        nodes = self.graph.nodes
        inputs = [nodes[node].outputs[port] for node, port in reads]
        nodes.append(
            Node(
                name,
                type,
                id=len(nodes),
                stream_id=stream,
                producers=list(reads),
                control_inputs=[port.node for port in after],
                inputs=[t if t.reuse_input_index is None else replace(t, reuse_input_index=None) for t in inputs],
                outputs=[output.tensor for output in outputs],
                input_offsets=[
                    offset for node, port in reads for offset in nodes[node].output_offsets[port : port + 1]
                ],
                output_offsets=[output.offset for output in outputs if output.offset is not None],
                workspace_offsets=[offset for offset, _ in workspaces],
                workspace_sizes=[size for _, size in workspaces],
                subgraphs=[subgraph.graph for subgraph in subgraphs],
                attrs=attrs or {},
            )
        )
        return Port(len(nodes) - 1, 0)

    def event(self, event_id: int, sender: int, receiver: int) -> None:
        """Makes one stream wait for everything that another has run so far."""
        position = len(self.graph.nodes)
        self.add(f"send_{position}", type="Send", stream=sender, attrs={"event_id": event_id})
        self.add(f"recv_{position}", type="Recv", stream=receiver, attrs={"event_id": event_id})

    def results(self, *reads: Port) -> None:
        """Ends a subgraph: its results become the parent's outputs, in order."""
        node = self.node(self.add(f"{self.graph.name}_results", type="NetOutput", reads=reads))
        node.inputs = [replace(tensor, attrs={"_parent_node_index": port}) for port, tensor in enumerate(node.inputs)]

    def node(self, port: Port) -> Node:
        return self.graph.nodes[port.node]

    def model(self, memory_size: int = 0, form: Form = "om") -> Model:
        estimates = form == "atc_json"
        return Model(self.graph.name, form, self.graph, {"memory_size": memory_size}, sizes_are_estimates=estimates)
