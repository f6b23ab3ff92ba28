"""The protobuf messages of a compiled graph, with their parser and encoder. No protoc is needed.

Text and JSON containers are encoded as binary protobuf first, so that one reader serves them all.
"""

import struct
from functools import lru_cache
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from npuscope.errors import BadInput
from npuscope.schema.data_types import DATA_TYPES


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


_VARINT, _LENGTH_DELIMITED, _FIXED32 = 0, 2, 5
_WIRE_TYPES = {"int": _VARINT, "bool": _VARINT, "float": _FIXED32}
_TYPE_NUMBERS = {kind.name: kind.wire_number for kind in DATA_TYPES}
_UNKNOWN_TYPE = -1


@lru_cache(maxsize=4096)
def varint(value: int) -> bytes:
    value &= (1 << 64) - 1
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def tag(field: Field) -> bytes:
    return varint(field.number << 3 | _WIRE_TYPES.get(field.kind, _LENGTH_DELIMITED))


def encode_value(field: Field, value: Any) -> bytes:
    """One value with its tag. Numbers may be given as text, and a message as a dict or already encoded.

    Raises ValueError if the value does not suit the field.
    """
    if value is None:  # in a JSON list, null stands for a float that is not finite, or for an empty message
        value = "nan" if field.kind == "float" else {}
    if field.kind == "float" and isinstance(value, int | float | str):
        return tag(field) + struct.pack("f", float(value))
    if field.kind in ("int", "bool") and isinstance(value, int | str):
        return tag(field) + varint(_integer(value))
    if field.kind == "bytes" and isinstance(value, str):
        value = value.encode()
    elif field.kind in MESSAGES and isinstance(value, dict):
        value = encode(field.kind, value)
    if field.kind in _WIRE_TYPES or not isinstance(value, bytes):
        raise ValueError
    return tag(field) + varint(len(value)) + value


def _integer(value: int | str) -> int:
    if isinstance(value, str):
        if value.startswith("DT_"):
            return _TYPE_NUMBERS.get(value, _UNKNOWN_TYPE)
        value = value == "true" if value in ("true", "false") else int(value)
    if not -(1 << 63) <= value < 1 << 63:
        raise ValueError
    return value


def encode(message: str, members: dict[str, Any]) -> bytes:
    """A message from its members by field name. Nulls, and fields that our schema leaves out, are skipped."""
    fields = MESSAGES[message]
    pieces = []
    for name, value in members.items():
        if value is None or (field := fields.get(name)) is None:
            continue
        try:
            if field.repeated and isinstance(value, list):
                pieces += [encode_value(field, item) for item in value]
            else:
                pieces.append(encode_value(field, value))
        except (ValueError, OverflowError):
            raise BadInput(
                f"The graph is damaged: '{name}' in {message} is not a valid {field.kind}. Export it again."
            ) from None
    return b"".join(pieces)
