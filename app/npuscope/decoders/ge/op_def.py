"""One OpDef to one node, without its edges."""

import sys
from functools import partial
from typing import Any

from npuscope.decoders.ge.attributes import AttributeReader
from npuscope.decoders.ge.bounds import NodeBudget
from npuscope.decoders.ge.descriptors import read_tensor
from npuscope.decoders.ge.memo import Memo
from npuscope.decoders.ge.schema import as_text, parse
from npuscope.errors import BadInput, LimitExceeded
from npuscope.limits import Limits
from npuscope.schema.graph import Graph, Model, Node

_BOOKKEEPING = (
    "_opt_input",
    "_ir_attr_names",
    "_ir_inputs_key",
    "_ir_inputs_value",
    "_ir_outputs_key",
    "_ir_outputs_value",
)


class NodeReader:
    """Reads the nodes of one model. Equal descriptors and port names are shared between them."""

    def __init__(self, attributes: AttributeReader, estimate_sizes: bool = False) -> None:
        self._attributes = attributes
        self._tensors = Memo(partial(read_tensor, attributes, estimate_sizes), lambda: attributes.budget.repeated_text)
        self._port_names: dict[tuple[Any, ...], dict[str, int]] = {}

    def read(self, op: Any) -> Node:
        attrs = self._attributes.read(op.attr)
        for name in _BOOKKEEPING:
            attrs.pop(name, None)
        inputs = [self._tensors[data] for data in op.input_desc[:]]
        return Node(
            name=as_text(op.name),
            type=sys.intern(as_text(op.type)),
            id=op.id,
            stream_id=op.stream_id,
            producers=[None] * len(inputs),
            inputs=inputs,
            outputs=[self._tensors[data] for data in op.output_desc[:]],
            input_offsets=op.input_i[:],
            output_offsets=op.output_i[:],
            workspace_offsets=op.workspace[:],
            workspace_sizes=op.workspace_bytes[:],
            input_names=self._ports(attrs.pop("_input_name_key", None), attrs.pop("_input_name_value", None)),
            output_names=self._ports(attrs.pop("_output_name_key", None), attrs.pop("_output_name_value", None)),
            attrs=attrs,
        )

    def _ports(self, names: Any, indexes: Any) -> dict[str, int]:
        if not (isinstance(names, list) and isinstance(indexes, list) and len(names) == len(indexes)):
            names = indexes = []
        ports = {
            name: index for name, index in zip(names, indexes, strict=True) if type(name) is str and type(index) is int
        }
        return self._port_names.setdefault(tuple(ports.items()), ports)


def read_lone_op(data: bytes) -> Model:
    """A model of one node. Rubbish is often valid protobuf, so the result must also look like an operator."""
    remedy = "Send the bytes of one serialized ge.proto.OpDef."
    attributes = AttributeReader(None, NodeBudget(Limits()))
    try:
        op = parse("OpDef", data)
        node = NodeReader(attributes).read(op)
    except LimitExceeded:
        raise
    except BadInput:
        raise BadInput(f"This is not an OpDef: it is not valid protobuf. {remedy}") from None
    if not (node.type and node.type.isprintable() and node.type.encode() == op.type):
        raise BadInput(f"This is not an OpDef: it has no readable operator type. {remedy}")
    edges = [as_text(edge) for edge in op.input]
    subgraphs = [as_text(name) for name in op.subgraph_name if name]
    return Model(
        node.name,
        "op",
        Graph(node.name, [node]),
        attrs_are_readable=not attributes.met_compressed_names,
        unresolved_edges=edges,
        unresolved_subgraphs=subgraphs,
    )
