"""Encodes protobuf. Text and JSON containers are turned into binary, so that one reader serves them all."""

import struct
from functools import lru_cache
from typing import Any

from npuscope.decoders.ge.schema import MESSAGES, Field
from npuscope.errors import BadInput
from npuscope.schema.data_types import DATA_TYPES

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
