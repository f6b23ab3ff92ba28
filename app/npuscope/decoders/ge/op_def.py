"""Reads one OpDef as a node without its edges. If a fact has both a field and an attribute, the attribute wins."""

from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from npuscope.decoders.ge.attributes import UNKNOWN_TYPE, AttributeReader
from npuscope.decoders.ge.bounds import Memo, NodeBudget, check_dims
from npuscope.decoders.ge.wire import parse
from npuscope.errors import BadInput, LimitExceeded
from npuscope.limits import Limits
from npuscope.schema.data_types import BY_GE_NUMBER, BY_WIRE_NUMBER, data_type_named
from npuscope.schema.graph import NOTHING, Attrs, Graph, Model, Node, Tensor
from npuscope.schema.tensor_formats import RESERVED, split_format
from npuscope.schema.tensor_sizes import raw_size
from npuscope.schema.text import to_text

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
        self._types: Memo[bytes, str] = Memo(to_text)
        self._port_names: dict[tuple[Any, ...], dict[str, int]] = {(): {}}

    def read(self, op: Any) -> Node:
        attrs = self._attributes.read(op.attr)
        for name in _BOOKKEEPING:
            attrs.pop(name, None)
        inputs = [self._tensors[data] for data in op.input_desc[:]]
        return Node(
            name=to_text(op.name),
            type=self._types[op.type],
            id=op.id,
            stream_id=op.stream_id,
            producers=[None] * len(inputs),
            inputs=inputs,
            outputs=[self._tensors[data] for data in op.output_desc[:]],
            input_offsets=op.input_i[:],
            output_offsets=op.output_i[:],
            workspace_offsets=op.workspace[:] or NOTHING,
            workspace_sizes=op.workspace_bytes[:] or NOTHING,
            control_inputs=NOTHING,
            subgraphs=NOTHING,
            input_names=self._ports(attrs.pop("_input_name_key", None), attrs.pop("_input_name_value", None)),
            output_names=self._ports(attrs.pop("_output_name_key", None), attrs.pop("_output_name_value", None)),
            attrs=attrs,
        )

    def _ports(self, names: Any, indexes: Any) -> dict[str, int]:
        if not (isinstance(names, list) and isinstance(indexes, list) and len(names) == len(indexes)):
            return self._port_names[()]
        ports = {
            name: index for name, index in zip(names, indexes, strict=True) if type(name) is str and type(index) is int
        }
        return self._port_names.setdefault(tuple(ports.items()), ports)


def read_lone_op(data: bytes) -> Model:
    """A model of one node. Random bytes are often valid protobuf, so the result must also look like an operator."""
    remedy = "Send the bytes of one serialized ge.proto.OpDef."
    attributes = AttributeReader(None, NodeBudget(Limits()))
    try:
        op = parse("OpDef", data)
        node = NodeReader(attributes).read(op)
    except LimitExceeded:
        raise
    except BadInput:
        raise BadInput(f"This is not an OpDef: it is not valid protobuf. {remedy}") from None
    if not (node.type and node.type.isprintable() and "\N{REPLACEMENT CHARACTER}" not in node.type):
        raise BadInput(f"This is not an OpDef: it has no readable operator type. {remedy}")
    edges = [to_text(edge) for edge in op.input]
    subgraphs = [to_text(name) for name in op.subgraph_name if name]
    return Model(
        node.name,
        "op",
        Graph(node.name, [node]),
        attrs_are_readable=not attributes.met_compressed_names,
        unresolved_edges=edges,
        unresolved_subgraphs=subgraphs,
    )


Default = TypeVar("Default")

_OLD_NUMBER_OF_DUAL = 13


def read_tensor(attributes: AttributeReader, estimate_size: bool, data: bytes) -> Tensor:
    descriptor = parse("TensorDescriptor", data)
    check_dims(len(descriptor.shape.dim))
    attrs = attributes.read(descriptor.attr)
    format, sub_format = split_format(_integer(attrs, "format_for_int", to_text(descriptor.layout)))
    origin_format, _ = split_format(_integer(attrs, "origin_format_for_int", str(attrs.get("origin_format"))))
    reuses_input = _integer(attrs, "reuse_input", descriptor.reuse_input)
    tensor = Tensor(
        data_type=_data_type(attrs, descriptor.dtype),
        format=format or RESERVED,
        sub_format=sub_format,
        shape=tuple(descriptor.shape.dim),
        stored_size=_integer(attrs, "size", descriptor.size),
        name=to_text(descriptor.name),
        shape_range=shape_range(attrs.get("shape_range")),
        origin_shape=_dims(attrs.get("origin_shape")) if attrs.get("origin_shape_initialized", True) else None,
        origin_format=None if origin_format == RESERVED else origin_format,
        origin_data_type=data_type_named(str(attrs.get("origin_data_type"))),
        reuse_input_index=_integer(attrs, "reuse_input_index", descriptor.reuse_input_index) if reuses_input else None,
        data_offset=_integer(attrs, "data_offset", descriptor.data_offset),
        attrs=attrs,
    )
    if estimate_size and tensor.stored_size <= 0:
        size = raw_size(tensor)
        return replace(tensor, stored_size=-1 if size is None else size)
    return tensor


def shape_range(rows: Any) -> tuple[tuple[int, int], ...] | None:
    if not isinstance(rows, list):
        return None
    pairs = tuple((dims[0], dims[1]) for dims in map(_dims, rows) if dims and len(dims) == 2)
    return pairs if pairs and len(pairs) == len(rows) else None


def _dims(value: Any) -> tuple[int, ...] | None:
    return tuple(value) if isinstance(value, list) and all(type(dim) is int for dim in value) else None


def _integer(attrs: Attrs, name: str, otherwise: Default) -> int | Default:
    value = attrs.get(name)
    return int(value) if isinstance(value, int) else otherwise


def _data_type(attrs: Attrs, wire_number: int) -> str:
    old = attrs.get("__tensor_desc_data_type__")
    if isinstance(old, int):
        return "DT_DUAL" if old == _OLD_NUMBER_OF_DUAL else BY_GE_NUMBER.get(old, UNKNOWN_TYPE)
    return BY_WIRE_NUMBER.get(wire_number, UNKNOWN_TYPE)
