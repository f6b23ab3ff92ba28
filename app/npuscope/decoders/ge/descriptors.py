"""Tensor descriptors. Where a fact has both a field and an attribute, the attribute wins."""

from dataclasses import replace
from typing import Any, TypeVar

from npuscope.decoders.ge.attributes import UNKNOWN_TYPE, AttributeReader
from npuscope.decoders.ge.bounds import check_dims
from npuscope.decoders.ge.schema import as_text, parse
from npuscope.schema.data_types import BY_GE_NUMBER, BY_WIRE_NUMBER, data_type_named
from npuscope.schema.graph import Attrs, Tensor
from npuscope.schema.tensor_formats import RESERVED, split_format
from npuscope.schema.tensor_sizes import raw_size

Default = TypeVar("Default")

_OLD_NUMBER_OF_DUAL = 13


def read_tensor(attributes: AttributeReader, estimate_size: bool, data: bytes) -> Tensor:
    descriptor = parse("TensorDescriptor", data)
    check_dims(len(descriptor.shape.dim))
    attrs = attributes.read(descriptor.attr)
    format, sub_format = split_format(_integer(attrs, "format_for_int", as_text(descriptor.layout)))
    origin_format, _ = split_format(_integer(attrs, "origin_format_for_int", str(attrs.get("origin_format"))))
    reuses_input = _integer(attrs, "reuse_input", descriptor.reuse_input)
    tensor = Tensor(
        data_type=_data_type(attrs, descriptor.dtype),
        format=format or RESERVED,
        sub_format=sub_format,
        shape=tuple(descriptor.shape.dim),
        stored_size=_integer(attrs, "size", descriptor.size),
        name=as_text(descriptor.name),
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
