"""The bytes of synthetic compiled graphs: ge_ir.proto's messages and the .om container.

Both are stated here a second time on purpose. A writer that borrowed the decoder's would share its mistakes.
"""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

MODEL_DEF, WEIGHTS = 0, 1
HEADER_BYTES = 256

_VALUES = {"s": 2, "i": 3, "f": 4, "b": 5}
_NUMBERS = {
    "ModelDef": {"name": 1, "graph": 7, "attr": 11},
    "GraphDef": {"name": 1, "op": 6, "attr": 11},
    "OpDef": {
        "name": 1, "type": 2, "input": 5, "attr": 10, "has_out_attr": 20, "id": 21, "stream_id": 22, "input_i": 28,
        "output_i": 29, "workspace": 30, "workspace_bytes": 31, "input_desc": 33, "output_desc": 34,
        "subgraph_name": 35,
    },
    "TensorDescriptor": {
        "name": 1, "dtype": 2, "shape": 3, "layout": 4, "attr": 5, "size": 10, "reuse_input": 12,
        "reuse_input_index": 17, "data_offset": 18,
    },
    "ShapeDef": {"dim": 1},
    "Attr": {"key": 1, "value": 2},
    "AttrDef": {"list": 1, **_VALUES, "func": 10, "list_list_int": 14},
    "ListValue": _VALUES,
    "NamedAttrs": {"attr": 2},
    "IntRows": {"list_list_i": 1},
    "IntRow": {"list_i": 1},
}  # fmt: skip
_MESSAGE_IN = {
    "graph": "GraphDef", "op": "OpDef", "attr": "Attr", "value": "AttrDef", "input_desc": "TensorDescriptor",
    "output_desc": "TensorDescriptor", "shape": "ShapeDef", "list": "ListValue", "func": "NamedAttrs",
    "list_list_int": "IntRows", "list_list_i": "IntRow",
}  # fmt: skip
_DATA_TYPES = {
    "DT_UNDEFINED": 0, "DT_FLOAT": 1, "DT_FLOAT16": 2, "DT_INT8": 3, "DT_UINT8": 4, "DT_INT16": 5, "DT_UINT16": 6,
    "DT_INT32": 7, "DT_INT64": 8, "DT_UINT32": 9, "DT_UINT64": 10, "DT_BOOL": 11, "DT_DOUBLE": 12, "DT_STRING": 13,
    "DT_BF16": 27, "DT_INT4": 28,
}  # fmt: skip


def encode(message: str, members: Mapping[str, Any]) -> bytes:
    """A message from its members by name. A member that is a message is a dict, or is already encoded."""
    return b"".join(
        _field(_NUMBERS[message][name], name, item)
        for name, value in members.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    )


def _field(number: int, name: str, value: Any) -> bytes:
    if name == "f":
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    if name == "dtype" or isinstance(value, int):
        return _varint(number << 3) + _varint(_DATA_TYPES[value] if name == "dtype" else value)
    if isinstance(value, dict):
        value = encode(_MESSAGE_IN[name], value)
    content: bytes = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    value %= 1 << 64
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def om_header(body_bytes: int, model_count: int = 1, *, wide: bool = True) -> bytes:
    """`wide` picks the newer, 64-bit length, which also says that the partition tables are wide."""
    header = bytearray(struct.pack("<4sII", b"IMOD", HEADER_BYTES, 0x2000_0000).ljust(HEADER_BYTES, b"\0"))
    struct.pack_into("<I", header, 156, model_count)
    struct.pack_into("<Q" if wide else "<I", header, 184 if wide else 76, body_bytes)
    return bytes(header)


def partition_table(partitions: Sequence[tuple[int, int]], *, wide: bool = True) -> bytes:
    """From each partition's type and size."""
    table, offset = struct.pack("<I4x" if wide else "<I", len(partitions)), 0
    for kind, size in partitions:
        table += struct.pack("<I4xQQ" if wide else "<III", kind, offset, size)
        offset += size
    return table
