"""The kinds of node that the memory rules treat specially, and the strides between their tensors.

A function that gives a size or a stride raises `Malformed` if the graph does not determine it.
"""

from typing import Literal

from npuscope.memory_plan.attributes import Malformed, flag, integer, required_entry
from npuscope.schema.graph import Node, Tensor
from npuscope.schema.tensor_sizes import raw_size_of

NO_PADDING_INPUT = "_no_padding_continuous_input"
NO_PADDING_OUTPUT = "_no_padding_continuous_output"
OUTPUT_REUSES_INPUT = "_output_reuse_input"
DIM = "_reuse_input_on_dim_index"
FUSION = "_output_offset_for_buffer_fusion"
OUTPUT_POSITIONS = "_output_offset_list_for_continuous"
INPUT_POSITIONS = "_input_offset_list_for_continuous"
PARENT_PORT = "_parent_node_index"
VARIABLE_SOURCE = "ref_var_src_var_name"
LAYOUT_MARKS = frozenset({"continuous_input", "continuous_output", NO_PADDING_INPUT, NO_PADDING_OUTPUT})

NET_OUTPUT = "NetOutput"
DATA_TYPES = frozenset({"Data", "AippData", "AnnData", "RefData"})
CONSTANT_TYPES = frozenset({"Const", "Constant", "FileConstant", "ConstPlaceHolder"})
VARIABLE_TYPES = frozenset({"Variable", "VariableV2"})
CLEANER_TYPES = frozenset({"MemSet", "AtomicAddrClean"})
LOOP_TYPES = frozenset({"While", "_While", "StatelessWhile"})
MERGE_TYPES = frozenset({"Merge", "StreamMerge"})
CHOICE_TYPES = frozenset({"If", "_If", "StatelessIf", "Case", "_Case", "StatelessCase"})
_VIEW_TYPES = frozenset({
    "Reshape", "Squeeze", "SqueezeV2", "SqueezeV3", "Unsqueeze", "UnsqueezeV2", "UnsqueezeV3", "ExpandDims", "Flatten",
    "FlattenV2", "Bitcast", "ReFormat", "UpdateTensorDesc", "PhonyConcat", "PhonySplit",
})  # fmt: skip
_TYPES_WITHOUT_KERNEL = frozenset({
    *DATA_TYPES, *CONSTANT_TYPES, *VARIABLE_TYPES, *LOOP_TYPES, *CHOICE_TYPES, *MERGE_TYPES, *_VIEW_TYPES, NET_OUTPUT,
    "NoOp", "ControlTrigger", "QueueData", "UnfedData", "OpTiling", "ConditionCalc",
})  # fmt: skip

SpecialKind = Literal["continuous_input", "continuous_output", "concat", "split"]


def has_continuous_input(node: Node) -> bool:
    return flag(node, "continuous_input") and len(node.inputs) > 1


def has_continuous_output(node: Node) -> bool:
    return flag(node, "continuous_output") and len(node.outputs) > 1


def is_concat(node: Node) -> bool:
    """Only the attribute counts: most nodes of type ConcatD are ordinary kernels that copy."""
    return flag(node, NO_PADDING_INPUT) and len(node.inputs) > 1


def is_split(node: Node) -> bool:
    return flag(node, NO_PADDING_OUTPUT) and len(node.outputs) > 1


def has_custom_offset(node: Node) -> bool:
    return flag(node, "_custom_input_output_offset") and flag(node, OUTPUT_REUSES_INPUT)


def is_view(node: Node) -> bool:
    """Whether attributes declare that every output shows the bytes of input 0."""
    return flag(node, OUTPUT_REUSES_INPUT) and (
        flag(node, NO_PADDING_INPUT) or flag(node, NO_PADDING_OUTPUT) or has_custom_offset(node)
    )


def runs_kernel(node: Node) -> bool:
    """Whether the node itself reads its inputs and writes its outputs. `reuse_input` on any other node marks a view."""
    return not (node.type in _TYPES_WITHOUT_KERNEL or node.subgraphs or flag(node, "_no_task") or is_view(node))


def is_kernel_without_stream(node: Node) -> bool:
    """Stream -1 is meant for nodes that run no kernel. A kernel that has it still uses its memory."""
    return node.stream_id < 0 and runs_kernel(node) and bool(node.inputs or node.outputs or node.workspace_sizes)


def uses_buffer_pool(node: Node) -> bool:
    return "_buffer_pool_id" in node.attrs and "_buffer_pool_size" in node.attrs


def special_kinds(node: Node) -> list[SpecialKind]:
    """The layouts that the node requires of its tensors. A node in a buffer pool follows the pool's rules instead."""
    if node.attrs.keys().isdisjoint(LAYOUT_MARKS):
        return []
    demands: dict[SpecialKind, bool] = {
        "continuous_input": has_continuous_input(node),
        "continuous_output": has_continuous_output(node),
        "concat": is_concat(node),
        "split": is_split(node),
    }
    return [] if uses_buffer_pool(node) else [kind for kind, demanded in demands.items() if demanded]


ALIGNMENT = 512
_FIRST_UNALIGNABLE = 2**63 - 1 - ALIGNMENT


def round_up(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def aligned_size(size: int) -> int:
    """A stored size as the planner reserves it."""
    if not 0 < size < _FIRST_UNALIGNABLE:
        raise Malformed(f"a stored size of {size} bytes cannot be aligned to {ALIGNMENT}")
    return round_up(size)


def slice_size(tensor: Tensor, dim: int) -> int:
    """The raw size once every dimension before `dim` is 1."""
    if not 0 <= dim < len(tensor.shape):
        raise Malformed(f"{DIM} is {dim}, which is no axis of shape {list(tensor.shape)}")
    size = raw_size_of((1,) * dim + tensor.shape[dim:], tensor.data_type, tensor.format)
    if size is None:
        raise Malformed(f"the size of {tensor.data_type} {tensor.format} {list(tensor.shape)} is unknown")
    return size


def continuous_input_stride(producer: Node, port: int) -> int:
    """From one input of a continuous-input node to the next."""
    if FUSION in producer.attrs:
        return required_entry(producer, FUSION, port)
    return aligned_size(producer.outputs[port].stored_size)


def concat_stride(concat: Node, producer: Node, port: int) -> int:
    """From one input of a concat to the next."""
    if FUSION in producer.attrs:
        return required_entry(producer, FUSION, port)
    return slice_size(producer.outputs[port], integer(concat, DIM) or 0)


def split_stride(split: Node, port: int) -> int:
    """From one output of a split to the next."""
    return slice_size(split.outputs[port], integer(split, DIM) or 0)
