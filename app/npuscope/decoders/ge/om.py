"""The .om container: a header, then for each model a table of partitions and their payloads."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

from npuscope.decoders.ge.bounds import check_size
from npuscope.errors import BadInput
from npuscope.limits import Limits

# Magic, header size, version, length, encrypted, model type, model count, 64-bit length.
HEADER = struct.Struct("<4sII64xIBxB73xI24xQ64x")
NARROW_COUNT, NARROW_ENTRY = struct.Struct("<I"), struct.Struct("<III")
WIDE_COUNT, WIDE_ENTRY = struct.Struct("<I4x"), struct.Struct("<I4xQQ")
MODEL_DEF = 0
VERSION_WITH_MODEL_COUNT = 0x20000000

_MOST_PARTITIONS = 4096
_READABLE_TYPES = (0, 1)
_TYPE_NAMES = {2: "a tiny model", 3: "a flow model", 4: "a lite model", 5: "a bundle"}
_COPY_AGAIN = "Copy the file again, in binary mode."


def model_defs(stream: BinaryIO, size: int, limits: Limits) -> Iterator[bytes]:
    """Each model's ModelDef. Every other partition, the weights among them, is skipped without being read."""
    _, _, version, length, encrypted, model_type, model_count, wide_length = _unpack(HEADER, stream)
    # The length comes first: in a file that has lost bytes, the other fields hold nonsense.
    declared, actual = wide_length or length, size - HEADER.size
    if declared != actual:
        raise BadInput(
            f"The .om file is damaged: its length does not match. The header declares {declared:,} bytes after it, "
            f"but there are {actual:,}. {_COPY_AGAIN}"
        )
    if encrypted:
        raise BadInput("The .om file is encrypted. Build it again without encryption.")
    if model_type not in _READABLE_TYPES:
        what = _TYPE_NAMES.get(model_type, "of an unknown kind")
        raise BadInput(
            f"The .om file is {what} (model type {model_type}), which is unsupported. "
            "Upload the models inside it as ordinary .om files or ge_proto dumps."
        )
    total = 0
    for _ in range(max(model_count, 1) if version >= VERSION_WITH_MODEL_COUNT else 1):
        start, graph_size, end = _locate_graph(stream, wide=bool(wide_length))
        if end > size:
            raise BadInput(f"The .om file is damaged: a partition runs past its end. {_COPY_AGAIN}")
        total += graph_size
        check_size("The graph in the .om file", total, limits.graph_bytes, "graph_bytes")
        stream.seek(start)
        yield stream.read(graph_size)
        stream.seek(end)
    if _holds_a_model(stream, size, wide=bool(wide_length)):
        raise BadInput(f"The .om file is damaged: it holds more models than its header declares. {_COPY_AGAIN}")


def _holds_a_model(stream: BinaryIO, size: int, wide: bool) -> bool:
    try:
        _, graph_size, end = _locate_graph(stream, wide)
    except BadInput:
        return False
    return graph_size > 0 and end <= size


def _locate_graph(stream: BinaryIO, wide: bool) -> tuple[int, int, int]:
    """The start and size of the ModelDef, and the end of the last partition. GE ignores the stored offsets too."""
    (count,) = _unpack(WIDE_COUNT if wide else NARROW_COUNT, stream)
    if not 1 <= count <= _MOST_PARTITIONS:
        raise BadInput(f"The .om file is damaged: it claims {count:,} partitions. {_COPY_AGAIN}")
    entries = [_unpack(WIDE_ENTRY if wide else NARROW_ENTRY, stream) for _ in range(count)]
    kinds, _, sizes = zip(*entries, strict=True)
    if MODEL_DEF not in kinds:
        raise BadInput("The .om file has no graph partition. Upload a model that atc built for an Ascend chip.")
    index, payloads = kinds.index(MODEL_DEF), stream.tell()
    return payloads + sum(sizes[:index]), sizes[index], payloads + sum(sizes)


def _unpack(layout: struct.Struct, stream: BinaryIO) -> tuple[int, ...]:
    data = stream.read(layout.size)
    if len(data) < layout.size:
        raise BadInput(f"The .om file is cut short: it ends inside its header or a partition table. {_COPY_AGAIN}")
    return layout.unpack(data)
