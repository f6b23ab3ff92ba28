"""The kinds of node that the memory rules treat specially, and the attributes that mark them."""

from typing import Literal

from npuscope.memory_plan.attributes import flag
from npuscope.schema.graph import Node

NO_PADDING_INPUT = "_no_padding_continuous_input"
NO_PADDING_OUTPUT = "_no_padding_continuous_output"
OUTPUT_REUSES_INPUT = "_output_reuse_input"
DIM = "_reuse_input_on_dim_index"
FUSION = "_output_offset_for_buffer_fusion"
OUTPUT_POSITIONS = "_output_offset_list_for_continuous"
INPUT_POSITIONS = "_input_offset_list_for_continuous"
PARENT_PORT = "_parent_node_index"
VARIABLE_SOURCE = "ref_var_src_var_name"

NET_OUTPUT = "NetOutput"
DATA_TYPES = frozenset({"Data", "AippData", "AnnData", "RefData"})
CONSTANT_TYPES = frozenset({"Const", "Constant", "FileConstant", "ConstPlaceHolder"})
VARIABLE_TYPES = frozenset({"Variable", "VariableV2"})
CLEANER_TYPES = frozenset({"MemSet", "AtomicAddrClean"})
LOOP_TYPES = frozenset({"While", "_While", "StatelessWhile"})
VIEW_TYPES = frozenset({"Reshape", "Squeeze", "Unsqueeze", "ExpandDims", "Flatten", "Bitcast", "ReFormat"})
CHOICE_TYPES = frozenset({"If", "_If", "StatelessIf", "Case", "_Case", "StatelessCase"})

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


def uses_buffer_pool(node: Node) -> bool:
    return "_buffer_pool_id" in node.attrs and "_buffer_pool_size" in node.attrs


def special_kinds(node: Node) -> list[SpecialKind]:
    """The layouts that the node demands of its tensors. A buffer pool lays its nodes out by rules of its own."""
    demands: dict[SpecialKind, bool] = {
        "continuous_input": has_continuous_input(node),
        "continuous_output": has_continuous_output(node),
        "concat": is_concat(node),
        "split": is_split(node),
    }
    return [] if uses_buffer_pool(node) else [kind for kind, demanded in demands.items() if demanded]
