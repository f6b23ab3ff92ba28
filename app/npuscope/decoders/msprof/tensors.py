"""Tensor descriptions as text. Each different tensor, and each different list of them, is spelled once."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, text
from npuscope.columns.joins import Column, distinct
from npuscope.decoders.msprof import enums, layouts
from npuscope.decoders.msprof.layouts import NONE32, Records


def tensor_columns(tensors: Records, owners: Ints, owner_count: int) -> dict[str, pa.Array]:
    """The six tensor columns, one row per owner. An owner's tensors keep their order."""
    size = layouts.TENSOR.itemsize
    encoded = pa.Array.from_buffers(pa.binary(size), len(tensors), [None, pa.py_buffer(tensors.view(np.uint8))])
    encoded = encoded.dictionary_encode()
    different = np.frombuffer(encoded.dictionary.buffers()[1] or b"", layouts.TENSOR, len(encoded.dictionary))
    spelled = {
        "formats": _spelled(different["format"], _format_name),
        "data_types": _spelled(different["data_type"], lambda value: enums.DATA_TYPES.get(value, str(value))),
        "shapes": _shapes(different["shape"]),
    }
    order = np.argsort(owners, kind="stable")
    codes, owners = encoded.indices.to_numpy()[order], owners[order]
    columns = {}
    for role, side in enumerate(("input", "output")):
        chosen = (different["is_output"] == role)[codes]
        counts = np.bincount(owners[chosen], minlength=owner_count)
        lists, places = _different_lists(codes[chosen], counts)
        for name, labels in spelled.items():
            joined = pc.binary_join(pa.ListArray.from_arrays(lists.offsets, labels.take(lists.values)), ";")
            columns[f"{side}_{name}"] = text(np.where(counts > 0, places, -1), joined)
    return columns


def _offsets(counts: Column) -> Ints:
    return np.append(0, np.cumsum(counts))


def _different_lists(codes: Column, counts: Ints) -> tuple[pa.ListArray, Column]:
    buffers = [None, pa.py_buffer(_offsets(counts) * codes.itemsize), pa.py_buffer(codes)]
    encoded = pa.Array.from_buffers(pa.large_binary(), len(counts), buffers).dictionary_encode()
    offsets = _offsets(pc.binary_length(encoded.dictionary).to_numpy() // codes.itemsize)
    values = np.frombuffer(encoded.dictionary.buffers()[2] or b"", codes.dtype, offsets[-1])
    return pa.ListArray.from_arrays(offsets, values), encoded.indices.to_numpy()


def _spelled(values: Column, name: Callable[[int], str]) -> pa.Array:
    different, places = distinct(values)
    return pa.array(map(name, different.tolist()), pa.string()).take(places)


def _format_name(value: int) -> str:
    if value == NONE32:
        return "UNDEFINED"
    name, sub_format = enums.FORMATS.get(value & 0xFF, str(value & 0xFF)), value >> 8 & 0xFFFF
    return f"{name}:{sub_format}" if sub_format else name


def _shapes(dimensions: Column) -> pa.Array:
    """Dimensions end at the first zero."""
    present = np.logical_and.accumulate(dimensions != 0, axis=1)
    digits = pa.array(dimensions[present]).cast(pa.string())
    return pc.binary_join(pa.ListArray.from_arrays(_offsets(present.sum(axis=1)), digits), ",")
