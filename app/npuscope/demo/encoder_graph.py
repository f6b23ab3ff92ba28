"""The demo's compiled graph, with a first-fit memory plan and one planted fault."""

from math import prod

from npuscope.demo.capture.work import PlanRow
from npuscope.demo.encoder import Operation, last_readers
from npuscope.demo.plans import Placed, PlanBuilder, at
from npuscope.memory_plan.strides import round_up
from npuscope.schema.graph import Model, Port
from npuscope.schema.tensor_sizes import usual_stored_size

OVERWRITES, OVERWRITTEN = "encoder/layer_3/mlp/down", "encoder/layer_3/attention/residual"
"""The fault: the first is given the memory of the second, which the layer's last Add has yet to read."""


def compiled(operations: list[Operation]) -> Model:
    offsets, memory_size = _first_fit(operations)
    offsets[OVERWRITES] = offsets[OVERWRITTEN]
    plan = PlanBuilder("synthetic_encoder")
    ports: dict[str, Port] = {}
    for operation in operations:
        name, reads = operation.name, [ports[read] for read in operation.reads]
        if operation.weight:
            reads.append(plan.add(f"{name}/weight", _half(0, operation.weight), type="Const", stream=-1))
        scratch = [(offsets[f"{name} workspace"], operation.workspace_bytes)] if operation.workspace_bytes else []
        output = _half(offsets[name], operation.shape)
        ports[name] = plan.add(name, output, type=operation.type, reads=reads, workspaces=scratch)
    plan.add("output", type="NetOutput", reads=[ports[operations[-1].name]])
    model = plan.model(memory_size)
    model.attrs = {**model.attrs, "soc_version": "synthetic", "stream_num": 1}
    return model


def static_plan(model: Model) -> list[PlanRow]:
    """What the compiler would report of that graph."""
    nodes = model.root.nodes
    ends = {port.node: position for position, node in enumerate(nodes) for port in node.producers if port}
    rows = []
    for position, node in enumerate(nodes):
        end = None if ends.get(position) == len(nodes) - 1 else ends.get(position)
        rows += [PlanRow(node.name, out.stored_size, position, end) for out in node.outputs if node.type != "Const"]
        rows += [PlanRow(node.name, size, position, position) for size in node.workspace_sizes]
    return rows


def _half(offset: int, shape: tuple[int, ...]) -> Placed:
    return at(offset, *shape, data_type="DT_FLOAT16", stored_size=usual_stored_size(2 * prod(shape)))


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
