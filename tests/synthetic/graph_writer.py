"""Writes synthetic .om files, and the bare protobuf forms."""

import os
from collections.abc import Sequence
from pathlib import Path

from npuscope.decoders.ge import om
from npuscope.decoders.ge.identify import OM_MAGIC
from npuscope.decoders.ge.wire import encode
from npuscope.schema.graph import Graph, Model, Node
from tests.synthetic.graph_messages import Messages

_WEIGHTS = 1


def write_om(
    path: Path, models: Sequence[Model], weight_bytes: int = 0, *, wide: bool = True, compress: bool = True
) -> None:
    """`wide` picks the newer partition table. Each model's weights are a hole in the file, ahead of its graph."""
    count, entry = (om.WIDE_COUNT, om.WIDE_ENTRY) if wide else (om.NARROW_COUNT, om.NARROW_ENTRY)
    with path.open("wb") as file:
        file.seek(om.HEADER.size)
        for model in models:
            graph = model_def(model, compress)
            file.write(count.pack(2))
            file.write(entry.pack(_WEIGHTS, 0, weight_bytes) + entry.pack(om.MODEL_DEF, weight_bytes, len(graph)))
            file.seek(weight_bytes, os.SEEK_CUR)
            file.write(graph)
        body = file.tell() - om.HEADER.size
        length, wide_length = (0, body) if wide else (body, 0)
        file.seek(0)
        file.write(
            om.HEADER.pack(
                OM_MAGIC, om.HEADER.size, om.VERSION_WITH_MODEL_COUNT, length, 0, 0, len(models), wide_length
            )
        )


def model_def(model: Model, compress: bool = False) -> bytes:
    """A bare ModelDef, which is all that an .air file holds."""
    return bytes(Messages(compress, encode).model(model))


def op_def(node: Node, graph: Graph) -> bytes:
    return bytes(Messages(finish=encode).node(node, graph))
