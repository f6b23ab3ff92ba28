"""The demo: a synthetic capture of two ranks, with the model's static memory plan and its compiled graph."""

from math import prod
from pathlib import Path

from npuscope.demo.capture.work import Allocation, Collective, Kernel, Tensor, Work
from npuscope.demo.capture.write import write_capture
from npuscope.demo.encoder import ALL_REDUCE, CUBE_TYPES, Operation, as_read_by, callers, encoder, last_readers
from npuscope.demo.encoder_graph import compiled, static_plan, write_model
from npuscope.limits import MIB

STEPS = 5
SLOWNESS = (1.0, 1.12)  # of each rank's kernels, so that one rank waits for the other
CUBE_FLOPS_PER_NS, VECTOR_BYTES_PER_NS, LINK_BYTES_PER_NS = 140_000, 350, 45
LOADING_NS = (150_000, 2_600_000)  # the planted slowdown: rank 1 loads its batches slowly
STREAM = 2  # of the collectives too, so that each waits for its input
MODULE_MEMORY = {"HCCL": 402 * MIB, "RUNTIME": 131 * MIB, "SLOG": 24 * MIB}


def write_demo(folder: Path) -> Path:
    operations = encoder()
    nodes, memory_size = compiled(operations)
    folder.mkdir(parents=True, exist_ok=True)
    write_model(folder / "synthetic_encoder.om", nodes, memory_size)
    ends = last_readers(operations)
    allocations = [
        Allocation(operation.output_bytes, position, ends[operation.name] - 1 if operation.name in ends else None)
        for position, operation in enumerate(operations[1:])
    ]
    for rank in range(len(SLOWNESS)):
        write_capture(
            folder / f"synthetic_rank{rank}_ascend_pt",
            encoder_work(operations, SLOWNESS[rank], max(LOADING_NS) - LOADING_NS[rank]),
            STEPS,
            static_plan=() if rank else static_plan(nodes),
            allocations=allocations,
            module_memory=MODULE_MEMORY,
            framework=True,
            rank=rank,
            device=rank,
            jitter=0.02,
            seed=rank,
            loading_ns=LOADING_NS[rank],
        )
    return folder


def encoder_work(operations: list[Operation], slowness: float, lead_ns: float = 0) -> list[Work]:
    """`lead_ns` is how much sooner than the other rank this one starts. It waits for that long in a collective."""
    shapes = {operation.name: operation.shape for operation in operations}
    work: list[Work] = []
    for operation in operations[1:]:
        stack = _call_stack(operation)
        if operation.type == ALL_REDUCE:
            duration = int(operation.output_bytes / LINK_BYTES_PER_NS + lead_ns)
            elements, ranks = prod(operation.shape), len(SLOWNESS)
            work.append(
                Collective(
                    stream=STREAM,
                    wait_ns=int(lead_ns),
                    duration_ns=duration,
                    elements=elements,
                    ranks=ranks,
                    operator=operation.torch_name,
                    call_stack=stack,
                    callers=callers(operation),
                )
            )
            lead_ns = 0
            continue
        inputs = [shapes[read] for read in operation.reads] + [operation.weight] * bool(operation.weight)
        on_cube = operation.type in CUBE_TYPES
        cube_ns = on_cube * 2 * prod(operation.shape) * inputs[0][-1] / CUBE_FLOPS_PER_NS
        usual_ns = 3000 + max(cube_ns, (2 * sum(map(prod, inputs)) + operation.output_bytes) / VECTOR_BYTES_PER_NS)
        lead_ns += usual_ns * (max(SLOWNESS) - slowness)
        work.append(
            Kernel(
                operation.name,
                operation.type,
                "AI_CORE" if on_cube else "AI_VECTOR_CORE",
                duration_ns=int(usual_ns * slowness),
                inputs=[Tensor(as_read_by(operation, shape)) for shape in inputs],
                outputs=[Tensor(operation.shape)],
                blocks=24 if on_cube else 48,
                gap_ns=1500,
                operator=operation.torch_name,
                call_stack=stack,
                callers=callers(operation),
            )
        )
    return work


def _call_stack(operation: Operation) -> str:
    module = operation.name.split("/")[-2]
    frames = [f"model/{module}.py({20 + len(operation.name)}): forward", "model/encoder.py(58): forward"]
    return ";\r\n".join([*frames, "serve.py(112): main"])
