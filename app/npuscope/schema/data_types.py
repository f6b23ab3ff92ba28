"""Tensor element types. Descriptors store the wire number; attributes and runtime tensors use GE's own."""

from typing import NamedTuple


class DataType(NamedTuple):
    name: str
    wire_number: int
    ge_number: int
    bits: int | None


UNDEFINED = "DT_UNDEFINED"

DATA_TYPES = (
    DataType(UNDEFINED, 0, 28, None),
    DataType("DT_FLOAT", 1, 0, 32),
    DataType("DT_FLOAT16", 2, 1, 16),
    DataType("DT_INT8", 3, 2, 8),
    DataType("DT_UINT8", 4, 4, 8),
    DataType("DT_INT16", 5, 6, 16),
    DataType("DT_UINT16", 6, 7, 16),
    DataType("DT_INT32", 7, 3, 32),
    DataType("DT_INT64", 8, 9, 64),
    DataType("DT_UINT32", 9, 8, 32),
    DataType("DT_UINT64", 10, 10, 64),
    DataType("DT_BOOL", 11, 12, 8),
    DataType("DT_DOUBLE", 12, 11, 64),
    DataType("DT_STRING", 13, 13, 128),  # the header of each element, without its text
    DataType("DT_DUAL_SUB_INT8", 14, 14, 8),
    DataType("DT_DUAL_SUB_UINT8", 15, 15, 8),
    DataType("DT_COMPLEX64", 16, 16, 64),
    DataType("DT_COMPLEX128", 17, 17, 128),
    DataType("DT_QINT8", 18, 18, 8),
    DataType("DT_QINT16", 19, 19, 16),
    DataType("DT_QINT32", 20, 20, 32),
    DataType("DT_QUINT8", 21, 21, 8),
    DataType("DT_QUINT16", 22, 22, 16),
    DataType("DT_RESOURCE", 23, 23, 64),
    DataType("DT_STRING_REF", 24, 24, 128),
    DataType("DT_DUAL", 25, 25, 40),
    DataType("DT_VARIANT", 26, 26, 64),
    DataType("DT_BF16", 27, 27, 16),
    DataType("DT_INT4", 28, 29, 4),
    DataType("DT_UINT1", 29, 30, 1),
    DataType("DT_INT2", 30, 31, 2),
    DataType("DT_UINT2", 31, 32, 2),
    DataType("DT_COMPLEX32", 32, 33, 32),
    DataType("DT_HIFLOAT8", 33, 34, 8),
    DataType("DT_FLOAT8_E5M2", 34, 35, 8),
    DataType("DT_FLOAT8_E4M3FN", 35, 36, 8),
    DataType("DT_FLOAT8_E8M0", 36, 37, 8),
    DataType("DT_FLOAT6_E3M2", 37, 38, 6),
    DataType("DT_FLOAT6_E2M3", 38, 39, 6),
    DataType("DT_FLOAT4_E2M1", 39, 40, 4),
    DataType("DT_FLOAT4_E1M2", 40, 41, 4),
    DataType("DT_HIFLOAT4", 41, 42, 4),
)

BITS = {kind.name: kind.bits for kind in DATA_TYPES}
BY_WIRE_NUMBER = {kind.wire_number: kind.name for kind in DATA_TYPES}
BY_GE_NUMBER = {kind.ge_number: kind.name for kind in DATA_TYPES}


def data_type_named(text: str) -> str | None:
    """DT_FLOAT16 for "DT_FLOAT16" or "float16"; None if there is no such type."""
    name = "DT_" + text.upper().removeprefix("DT_")
    name = {"DT_FLOAT32": "DT_FLOAT", "DT_FLOAT64": "DT_DOUBLE", "DT_BFLOAT16": "DT_BF16"}.get(name, name)
    return name if name in BITS else None
