"""The words that logic keys on. Each means the same in every format, and none is shown as a title."""

from enum import StrEnum

COMPUTE, COMMUNICATION, OTHER = TASK_KINDS = ("compute", "communication", "other")

COLLECTIVE_CORE = "COMMUNICATION"
"""The `task_type` of a collective."""

FRAMEWORK_OPERATOR, PYTHON_FRAME, ENQUEUE, DEQUEUE = "cpu_op", "python_function", "enqueue", "dequeue"
"""Categories of host slices, as Chrome traces spell them."""

EVALUATION = "autograd::engine::evaluate_function"
"""How the name of the slice around each backward node begins."""

GPU_CALLS = ("cuda_runtime", "cuda_driver", "Runtime", "xpu_runtime")
"""The categories of Kineto's runtime calls."""


LAUNCH, OPERATOR, TASK_QUEUE, FORWARD_TO_BACKWARD = "launch", "operator", "async_task_queue", "fwdbwd"
"""Kinds of arrow."""

CAPTURE, MARKER, REPETITION = "capture", "marker", "repetition"
"""What a step is known from."""

PREFILL, DECODE, MIXED = "prefill", "decode", "mixed"
"""What a step of inference does."""

CALL_STACK, INPUT_SHAPES, INPUT_TYPES = "Call stack", "Input Dims", "Input type"
SEQUENCE_NUMBER = "Sequence number"
"""Keys of a framework operator's `args`, as Chrome traces spell them."""

PYTORCH, GRAPH_ENGINE, WORKSPACE = "PTA", "GE", "WORKSPACE"
"""Allocators, as the vendor's memory records name them. Any other name is a framework's own allocator."""
HOST = "Host"
"""The allocator of the host's memory, which belongs to no device."""

MEMORY_EVENT = "[memory]"
"""The instant that Kineto records at each allocation and free."""

MEMORY_KINDS = ("optimizer_state", "gradients", "activations", "parameters", "other", "unknown", "temporary")
"""What a block holds, as inferred from its call stack."""


class Listing(StrEnum):
    """What a file lists a device task as. A plain task log lists it as nothing."""

    KERNEL = "kernel"
    COLLECTIVE = "collective"
    KERNEL_OR_COLLECTIVE = "kernel_or_collective"
    NEITHER = "neither"


class Content(StrEnum):
    """What a format can provide, besides the tracks of a role."""

    SETTINGS = "settings"
    CAPTURE_STATE = "capture state"
    ENVIRONMENT = "environment"
    TASKS = "device tasks"
    KERNEL_STEPS = "kernel steps"
    KERNEL_DETAILS = "kernel details"
    STEPS = "steps"
    TRANSFERS = "transfers"
    FRAMEWORK_POOL = "framework pool"
    ENGINE_POOL = "graph engine pool"
    WORKSPACE_POOL = "workspace pool"
    SNAPSHOT = "allocator snapshot"
    STATIC_PLANS = "static plans"
    GRAPHS = "graphs"


class Role(StrEnum):
    """What a track holds. A track of an unknown program has no role."""

    FRAMEWORK = "framework"
    CANN = "cann"
    USER_RANGES = "user_ranges"
    GARBAGE_COLLECTION = "garbage_collection"
    TASKS = "tasks"
    COLLECTIVES = "collectives"
    DEVICE_MEMORY = "device_memory"
    PROCESS_MEMORY = "process_memory"
    MODULE_MEMORY = "module_memory"
    MEMORY_PART = "memory_part"
    ALLOCATOR_TOTAL = "allocator_total"


HEADINGS = {
    Role.FRAMEWORK: "Python",
    Role.CANN: "CANN",
    Role.USER_RANGES: "User ranges",
    Role.GARBAGE_COLLECTION: "Python GC",
    Role.MODULE_MEMORY: "Module memory",
    **dict.fromkeys((Role.DEVICE_MEMORY, Role.PROCESS_MEMORY, Role.MEMORY_PART, Role.ALLOCATOR_TOTAL), "Memory"),
}
"""The title above the tracks of a role."""
