"""How many bytes a tensor takes."""

from collections.abc import Sequence

from npuscope.schema.data_types import BITS
from npuscope.schema.graph import Tensor
from npuscope.schema.tensor_formats import SIZABLE

INT64_MAX = (1 << 63) - 1
_PADDING = 32


def element_count(shape: Sequence[int]) -> int | None:
    """1 for a scalar. The first dim that is not positive decides: 0 is empty, and a negative one is unknown (None).

    A count beyond int64 is None too.
    """
    count = 1
    for dim in shape:
        if dim <= 0:
            return None if dim else 0
        # Saturating keeps a shape with very many dims from building a huge integer.
        count = min(count * dim, INT64_MAX + 1)
    return count if count <= INT64_MAX else None


def packed_size(count: int | None, data_type: str) -> int | None:
    """The bytes of `count` elements with no padding. Sub-byte types round up to a whole byte."""
    bits = BITS.get(data_type)
    if count is None or bits is None:
        return None
    size = (count * bits + 7) // 8
    return size if size <= INT64_MAX else None


def raw_size_of(shape: Sequence[int], data_type: str, format: str) -> int | None:
    """The bytes that shape and type imply; None when unknown, unsizable or beyond int64."""
    count = element_count(shape)
    if count == 0:
        return 0
    return packed_size(count, data_type) if format in SIZABLE else None


def raw_size(tensor: Tensor) -> int | None:
    """As `raw_size_of`, but a dynamic tensor that is planned at its largest shape is sized at that shape."""
    shape: Sequence[int] | None = tensor.shape
    if tensor.attrs.get("_tensor_no_tiling_mem_type") and any(dim < 0 for dim in tensor.shape):
        shape = _largest_shape(tensor)
    return None if shape is None else raw_size_of(shape, tensor.data_type, tensor.format)


def unpadded_size(tensor: Tensor) -> int | None:
    """The bytes of its values, without the zeros that a blocked format such as NC1HWC0 adds to fill its blocks."""
    if tensor.origin_shape and tensor.origin_format not in (None, tensor.format):
        return packed_size(element_count(tensor.origin_shape), tensor.data_type)
    return raw_size(tensor)


def _largest_shape(tensor: Tensor) -> Sequence[int] | None:
    stated = tensor.attrs.get("_tensor_max_shape")
    if isinstance(stated, list) and stated:
        return stated if len(stated) == len(tensor.shape) and all(isinstance(dim, int) for dim in stated) else None
    if tensor.shape_range is None or len(tensor.shape_range) != len(tensor.shape):
        return None
    return [high if dim < 0 else dim for dim, (_, high) in zip(tensor.shape, tensor.shape_range, strict=True)]


def usual_stored_size(raw: int) -> int:
    """What the compiler usually stores for a tensor: the raw size rounded up to 32, and 32 more."""
    return -(-raw // _PADDING) * _PADDING + _PADDING
