"""The demo's compiled graph, with a first-fit memory plan and one planted fault."""

from math import prod
from pathlib import Path
from typing import Any

from npuscope.demo.capture.work import PlanRow
from npuscope.demo.encoder import Operation, last_readers
from npuscope.demo.graph_bytes import MODEL_DEF, encode, om_header, partition_table
from npuscope.memory_plan.kinds import round_up
from npuscope.schema.tensor_sizes import usual_stored_size

OVERWRITES, OVERWRITTEN = "encoder/layer_3/mlp/down", "encoder/layer_3/attention/residual"
"""The fault: the first is given the memory of the second, which the layer's last Add has yet to read."""

OpDef = dict[str, Any]


def compiled(operations: list[Operation]) -> tuple[dict[str, OpDef], int]:
    """The graph's nodes by name, and the size of its arena."""
    offsets, memory_size = _first_fit(operations)
    offsets[OVERWRITES] = offsets[OVERWRITTEN]
    nodes: dict[str, OpDef] = {}

    def add(name: str, kind: str, reads: list[str], shape: tuple[int, ...] | None, **fields: Any) -> None:
        nodes[name] = {"name": name, "type": kind, "id": len(nodes), "input": [f"{read}:0" for read in reads], **fields}
        nodes[name] |= {f"input_{key}": [nodes[read][f"output_{key}"] for read in reads] for key in ("i", "desc")}
        if shape:
            size = usual_stored_size(2 * prod(shape))
            descriptor = {"dtype": "DT_FLOAT16", "shape": {"dim": list(shape)}, "layout": "ND", "size": size}
            nodes[name] |= {"output_i": offsets.get(name, 0), "output_desc": descriptor}

    for operation in operations:
        name, reads = operation.name, list(operation.reads)
        if operation.weight:
            reads.append(f"{name}/weight")
            add(reads[-1], "Const", [], operation.weight, stream_id=-1)
        scratch = {"workspace": offsets.get(f"{name} workspace"), "workspace_bytes": operation.workspace_bytes or None}
        add(name, operation.type, reads, operation.shape, **scratch)
    add("output", "NetOutput", [operations[-1].name], None)
    return nodes, memory_size


def write_model(path: Path, nodes: dict[str, OpDef], memory_size: int) -> None:
    """Writes an .om file that has a graph and no weights."""
    values = {"memory_size": {"i": memory_size}, "soc_version": {"s": "synthetic"}, "stream_num": {"i": 1}}
    attrs = [{"key": key, "value": value} for key, value in values.items()]
    graph = {"name": path.stem, "op": list(nodes.values())}
    model = encode("ModelDef", {"name": path.stem, "graph": graph, "attr": attrs})
    body = partition_table([(MODEL_DEF, len(model))]) + model
    path.write_bytes(om_header(len(body)) + body)


def static_plan(nodes: dict[str, OpDef]) -> list[PlanRow]:
    """The buffers of that graph, as the profiler would report them."""
    ends = {edge: node["id"] for node in nodes.values() for edge in node["input"]}
    ends |= dict.fromkeys(nodes["output"]["input"])
    rows = []
    for name, node in nodes.items():
        if node["type"] not in ("Const", "NetOutput"):
            rows.append(PlanRow(name, node["output_desc"]["size"], node["id"], ends.get(f"{name}:0")))
        if size := node.get("workspace_bytes"):
            rows.append(PlanRow(name, size, node["id"], node["id"]))
    return rows


def _first_fit(operations: list[Operation]) -> tuple[dict[str, int], int]:
    ends, last = last_readers(operations), len(operations)
    blocks = []
    for position, operation in enumerate(operations):
        pinned = position in (0, last - 1)
        span = (0, last) if pinned else (position, ends[operation.name])
        blocks.append((pinned, round_up(usual_stored_size(operation.output_bytes)), span, operation.name))
        if operation.workspace_bytes:
            blocks.append((False, operation.workspace_bytes, (position, position), f"{operation.name} workspace"))
    placed: list[tuple[int, int, tuple[int, int]]] = []
    offsets = {}
    for _, size, (first, end), name in sorted(blocks, key=lambda block: block[0]):
        offset = 0
        for low, high, (its_first, its_end) in sorted(placed):
            if its_first <= end and first <= its_end and low < offset + size:
                offset = max(offset, high)
        placed.append((offset, offset + size, (first, end)))
        offsets[name] = offset
    return offsets, max(high for _, high, _ in placed)
