"""Address spaces. Offsets of different spaces use the same fields, and often the same numbers."""

from dataclasses import dataclass

from npuscope.memory_plan.attributes import entry, integer
from npuscope.memory_plan.results import SpaceCode
from npuscope.memory_plan.sites import Output
from npuscope.schema.graph import Node
from npuscope.schema.tensor_sizes import raw_size

DEVICE_MEMORY, PEER_TO_PEER_MEMORY = 2, 0x11
ON_CHIP_MEMORY = frozenset({0x8000, 0x10000, 0x20000})
HOST_MEMORY = frozenset({0x81, 0x90})


@dataclass(frozen=True, eq=False)
class Space:
    code: SpaceCode
    name: str
    size_attribute: str


FEATURE_MAP = Space("arena", "feature map", "memory_size")
PEER_TO_PEER = Space("peer_to_peer", "peer-to-peer", "p2p_memory_size")
SESSION = Space("long_lived_workspace", "long-lived workspace", "session_scope_memory_size")
SPACES = (FEATURE_MAP, PEER_TO_PEER, SESSION)


def output_memory_type(output: Output) -> int:
    stated = entry(output.site.node, "_output_memory_type", output.port)
    if stated is None:
        stated = integer(output.tensor, "_tensor_memory_type")
    return DEVICE_MEMORY if stated is None else stated


def output_size(output: Output) -> int:
    """The stored size. A dynamic tensor that is planned at its largest shape stores none, and takes that shape's."""
    tensor = output.tensor
    if tensor.stored_size == 0 and "_tensor_no_tiling_mem_type" in tensor.attrs:
        return raw_size(tensor) or 0
    return tensor.stored_size


def output_space(output: Output) -> Space | None:
    """None for an output that takes no memory of an arena."""
    tensor = output.tensor
    if (
        output_size(output) <= 0
        or output.site.node.type in ("MultiShape", "HorovodWait")
        or integer(tensor, "_memory_size_calc_type") == 1
        or integer(tensor, "_tensor_memory_scope") == 2
    ):
        return None
    return memory_space(output_memory_type(output))


def workspace_memory_type(node: Node, index: int) -> int:
    on_chip = entry(node, "tvm_workspace_type", index)
    if on_chip is not None and on_chip in ON_CHIP_MEMORY:
        return on_chip
    return entry(node, "_workspace_type", index) or DEVICE_MEMORY


def workspace_space(node: Node, index: int) -> Space | None:
    space = memory_space(workspace_memory_type(node, index))
    return SESSION if space is FEATURE_MAP and entry(node, "_workspace_memory_no_reuse_scope", index) == 1 else space


def memory_space(memory_type: int) -> Space | None:
    if memory_type in ON_CHIP_MEMORY or memory_type in HOST_MEMORY:
        return None
    return PEER_TO_PEER if memory_type == PEER_TO_PEER_MEMORY else FEATURE_MAP
