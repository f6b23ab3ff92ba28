"""Writes synthetic .om files, and the bare protobuf forms."""

import os
from collections.abc import Sequence
from pathlib import Path

from npuscope.demo.graph_bytes import HEADER_BYTES, MODEL_DEF, WEIGHTS, encode, om_header, partition_table
from npuscope.schema.graph import Graph, Model, Node
from tests.synthetic.graph_messages import Messages


def write_om(
    path: Path, models: Sequence[Model], weight_bytes: int = 0, *, wide: bool = True, compress: bool = True
) -> None:
    """`wide` picks the newer partition table. Each model's weights are a hole in the file, ahead of its graph."""
    with path.open("wb") as file:
        file.seek(HEADER_BYTES)
        for model in models:
            graph = model_def(model, compress)
            file.write(partition_table([(WEIGHTS, weight_bytes), (MODEL_DEF, len(graph))], wide=wide))
            file.seek(weight_bytes, os.SEEK_CUR)
            file.write(graph)
        body = file.tell() - HEADER_BYTES
        file.seek(0)
        file.write(om_header(body, len(models), wide=wide))


def model_def(model: Model, compress: bool = False) -> bytes:
    """A bare ModelDef, which is all that an .air file holds."""
    return bytes(Messages(compress, encode).model(model))


def op_def(node: Node, graph: Graph) -> bytes:
    return bytes(Messages(finish=encode).node(node, graph))
