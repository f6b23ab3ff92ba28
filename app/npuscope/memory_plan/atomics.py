"""Kernels that accumulate into memory, and the cleaners that fill it for them beforehand."""

from collections.abc import Mapping, Sequence

from npuscope.memory_plan.attributes import flag, integers, wrong_type
from npuscope.memory_plan.kinds import CLEANER_TYPES
from npuscope.memory_plan.sites import Site
from npuscope.schema.graph import Node

INPUTS, OUTPUTS, WORKSPACES = "atomic_input_index", "atomic_output_index", "sub_node_workspace_info"


def needs_cleaning(node: Node) -> bool:
    attrs = node.attrs
    marked = flag(node, "is_atomic_node") or INPUTS in attrs or OUTPUTS in attrs or bool(attrs.get(WORKSPACES))
    return marked and not flag(node, "need_gentask_atomic") and node.type not in CLEANER_TYPES


def cleaners(site: Site) -> list[Site]:
    return [control for control in site.controls if control.node.type in CLEANER_TYPES]


def cleaned_starts_and_sizes(cleaner: Node) -> tuple[Sequence[int], Sequence[int]]:
    """atc JSON has no workspaces, but repeats a cleaner's in attributes."""
    return (
        cleaner.workspace_offsets or integers(cleaner, "automic_add_addr_start"),
        cleaner.workspace_sizes or integers(cleaner, "automic_add_mem_size"),
    )


def atomic_inputs(site: Site) -> list[int]:
    slots = list(integers(site.node, INPUTS))
    return [slot for slot, source in enumerate(site.sources) if source] if slots == [-1] else slots


def atomic_workspaces(node: Node) -> list[tuple[int, int]]:
    """The index and size of each workspace that must be cleaned."""
    stated = node.attrs.get(WORKSPACES) or {}
    rows = list(stated.values()) if isinstance(stated, Mapping) else [None]
    pairs: list[tuple[int, int]] = []
    for row in rows:
        if not isinstance(row, list | tuple) or len(row) % 2 or not all(isinstance(number, int) for number in row):
            raise wrong_type(node, WORKSPACES, "named lists of index and size pairs")
        pairs += zip(row[::2], row[1::2], strict=True)
    return pairs
