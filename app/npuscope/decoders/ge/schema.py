"""The protobuf messages of a compiled graph, as far as we use them. Classes are built here, so no protoc is needed."""

from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from npuscope.errors import BadInput


class Field(NamedTuple):
    number: int
    kind: str
    """`bytes`, `int`, `bool`, `float`, or the name of a message. Text is `bytes`, as it is not always UTF-8."""
    repeated: bool = False
    unparsed: bool = False
    """The parser hands these messages over as bytes, so that equal ones are converted once and shared."""


def _many(number: int, kind: str) -> Field:
    return Field(number, kind, repeated=True)


def _many_unparsed(number: int, kind: str) -> Field:
    return Field(number, kind, repeated=True, unparsed=True)


_NAME = Field(1, "bytes")

# A protobuf map is a list of key and value pairs on the wire, which is how `Attr` declares it.
MESSAGES: dict[str, dict[str, Field]] = {
    "ModelDef": {"name": _NAME, "graph": _many(7, "GraphDef"), "attr": _many_unparsed(11, "Attr")},
    "GraphDef": {"name": _NAME, "op": _many_unparsed(6, "OpDef"), "attr": _many_unparsed(11, "Attr")},
    "OpDef": {
        "name": _NAME,
        "type": Field(2, "bytes"),
        "input": _many(5, "bytes"),
        "attr": _many_unparsed(10, "Attr"),
        "has_out_attr": Field(20, "bool"),
        "id": Field(21, "int"),
        "stream_id": Field(22, "int"),
        "input_i": _many(28, "int"),
        "output_i": _many(29, "int"),
        "workspace": _many(30, "int"),
        "workspace_bytes": _many(31, "int"),
        "input_desc": _many_unparsed(33, "TensorDescriptor"),
        "output_desc": _many_unparsed(34, "TensorDescriptor"),
        "subgraph_name": _many(35, "bytes"),
    },
    "TensorDescriptor": {
        "name": _NAME,
        "dtype": Field(2, "int"),
        "shape": Field(3, "ShapeDef"),
        "layout": Field(4, "bytes"),
        "attr": _many_unparsed(5, "Attr"),
        "size": Field(10, "int"),
        "reuse_input": Field(12, "bool"),
        "reuse_input_index": Field(17, "int"),
        "data_offset": Field(18, "int"),
    },
    "ShapeDef": {"dim": _many(1, "int")},
    "TensorDef": {"desc": Field(1, "TensorDescriptor")},
    "NamedAttrs": {"name": _NAME, "attr": _many(2, "Attr")},
    "Attr": {"key": _NAME, "value": Field(2, "AttrDef")},
    "AttrDef": {
        "list": Field(1, "ListValue"),
        "s": Field(2, "bytes"),
        "i": Field(3, "int"),
        "f": Field(4, "float"),
        "b": Field(5, "bool"),
        "bt": Field(7, "bytes"),
        "func": Field(10, "NamedAttrs"),
        "td": Field(11, "TensorDescriptor"),
        "t": Field(12, "TensorDef"),
        "g": Field(13, "GraphDef"),
        "list_list_int": Field(14, "IntRows"),
        "dt": Field(15, "int"),
        "list_list_float": Field(16, "FloatRows"),
        "expression": Field(17, "bytes"),
    },
    "ListValue": {
        "s": _many(2, "bytes"),
        "i": _many(3, "int"),
        "f": _many(4, "float"),
        "b": _many(5, "bool"),
        "bt": _many(7, "bytes"),
        "td": _many(8, "TensorDescriptor"),
        "t": _many(9, "TensorDef"),
        "g": _many(10, "GraphDef"),
        "na": _many(11, "NamedAttrs"),
        "dt": _many(12, "int"),
    },
    "IntRows": {"list_list_i": _many(1, "IntRow")},
    "IntRow": {"list_i": _many(1, "int")},
    "FloatRows": {"list_list_f": _many(1, "FloatRow")},
    "FloatRow": {"list_f": _many(1, "float")},
}


def _message_classes() -> dict[str, Any]:
    proto = descriptor_pb2.FieldDescriptorProto
    scalars = {"bytes": proto.TYPE_BYTES, "int": proto.TYPE_INT64, "bool": proto.TYPE_BOOL, "float": proto.TYPE_FLOAT}
    file = descriptor_pb2.FileDescriptorProto(name="npuscope_graph.proto", syntax="proto3")
    for message_name, fields in MESSAGES.items():
        message = file.message_type.add(name=message_name)
        if message_name == "AttrDef":
            message.oneof_decl.add(name="choice")
        for name, field in fields.items():
            kind = "bytes" if field.unparsed else field.kind
            message.field.add(
                name=name,
                number=field.number,
                label=proto.LABEL_REPEATED if field.repeated else proto.LABEL_OPTIONAL,
                type=scalars.get(kind, proto.TYPE_MESSAGE),
                type_name=None if kind in scalars else f".{kind}",
                oneof_index=0 if message.oneof_decl else None,
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in MESSAGES}


_CLASSES = _message_classes()


def parse(message: str, data: bytes) -> Any:
    try:
        return _CLASSES[message].FromString(data)
    except DecodeError:
        raise BadInput(
            f"The graph is damaged: one {message} in it is not valid protobuf. Copy the file again, in binary mode."
        ) from None


def as_text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")
