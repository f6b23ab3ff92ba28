"""A synthetic model of any size with a sound memory plan, for benchmarks and tests."""

import random
from typing import Any

from app.model.graph import Graph, Model, Node, Port, Tensor
from app.model.tensor_sizes import usual_stored_size

_TYPES = ("MatMulV2", "Add", "LayerNorm", "Gelu", "Transpose", "Softmax", "Cast", "Mul")
_WIDTH = 256
_MOST_ROWS = 63
_SLOT_BYTES = 32 * 1024
_SLOTS = 5
"""On each stream: the input, three outputs in rotation, and a workspace."""
_EVENT_EVERY = 50


def large_model(node_count: int, streams: int = 8, seed: int = 0) -> Model:
    """One chain of kernels on each stream, with residual edges, and now and then an event between two streams."""
    choices = random.Random(seed)
    tensors = [_tensor(rows) for rows in range(1, _MOST_ROWS + 1)]
    nodes: list[Node] = []

    def add(kind: str, stream: int, reads: list[int], **fields: Any) -> int:
        nodes.append(
            Node(
                f"layer_{len(nodes) // 100}/{kind}_{len(nodes)}",
                kind,
                id=len(nodes),
                stream_id=stream,
                producers=[Port(position, 0) for position in reads],
                inputs=[nodes[position].outputs[0] for position in reads],
                input_offsets=[nodes[position].output_offsets[0] for position in reads],
                **fields,
            )
        )
        return len(nodes) - 1

    def slot(stream: int, index: int) -> int:
        return (stream * _SLOTS + index) * _SLOT_BYTES

    chains = [
        [add("Data", stream, [], outputs=[tensors[0]], output_offsets=[slot(stream, 0)])] for stream in range(streams)
    ]
    while len(nodes) < node_count - 1:
        stream = choices.randrange(streams)
        chain = chains[stream]
        if len(nodes) % _EVENT_EVERY == 0 and len(nodes) < node_count - 3:
            event = {"event_id": len(nodes) // _EVENT_EVERY}
            add("Send", stream, [], control_inputs=chain[-1:], attrs=event)
            add("Recv", (stream + 1) % streams, [], attrs=event)
        kind = choices.choice(_TYPES)
        position = add(
            kind,
            stream,
            chain[-2:],
            outputs=[choices.choice(tensors)],
            output_offsets=[slot(stream, 1 + len(chain) % 3)],
            workspace_offsets=[slot(stream, 4)],
            workspace_sizes=[choices.choice((0, 0, 0, 4096))],
            output_names={"y": 0},
            attrs=_kernel_attrs(kind, len(nodes)),
        )
        chain.append(position)
    # The results get memory of their own, since a model's outputs are never shared.
    memory_size = slot(streams, 0)
    results = [chain[-1] for chain in chains]
    for position in results:
        nodes[position].output_offsets = [memory_size]
        memory_size += _SLOT_BYTES
    add("NetOutput", 0, results)
    attrs = {"memory_size": memory_size, "stream_num": streams, "soc_version": "synthetic"}
    return Model("synthetic_large", "om", Graph("synthetic_large", nodes), attrs)


def _tensor(rows: int) -> Tensor:
    shape = (rows, _WIDTH)
    size = usual_stored_size(rows * _WIDTH * 2)
    return Tensor("DT_FLOAT16", "ND", shape, size, origin_shape=shape, origin_format="ND", origin_data_type="DT_FLOAT")


def _kernel_attrs(kind: str, position: int) -> dict[str, Any]:
    """Like a compiler's: many that repeat from node to node, and a few that do not."""
    return {
        "_kernelname": f"te_{kind.lower()}_{position:064x}",
        "_op_read_write_index": position,
        "_engine_type": "AIcoreEngine",
        "tvm_blockdim": 1 + position % 24,
        "continuous_input": False,
        "continuous_output": False,
        "ub_atomic_params": [0, 0],
        **{f"_setting_{index}": index % 3 for index in range(12)},
    }
