from collections.abc import Iterator

from npuscope.checks.check import NodeCheck
from npuscope.memory_plan.blocks import is_addressable
from npuscope.memory_plan.kinds import CONSTANT_TYPES, NET_OUTPUT
from npuscope.memory_plan.results import Finding, PortRef, Side
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Output, Site
from npuscope.memory_plan.spaces import output_space, workspace_space


def _offsets(site: Site) -> Iterator[tuple[Side, int, int | None, int]]:
    """Side, port, offset and size of everything that has an offset or needs one."""
    node = site.node
    slots = (slot for slot, source in enumerate(site.sources) if source)
    for position, offset in enumerate(node.input_offsets):
        yield "input", next(slots, position), offset, 0
    for port, offset in enumerate(node.output_offsets):
        yield "output", port, offset, node.outputs[port].stored_size if port < len(node.outputs) else 0
    for index, offset in enumerate(node.workspace_offsets):
        yield "workspace", index, offset, node.workspace_sizes[index] if index < len(node.workspace_sizes) else 0
    if node.type != NET_OUTPUT and node.type not in CONSTANT_TYPES:
        for port in range(len(node.output_offsets), len(node.outputs)):
            if output_space(Output(site, port)):
                yield "output", port, None, node.outputs[port].stored_size
    for index in range(len(node.workspace_offsets), len(node.workspace_sizes)):
        if node.workspace_sizes[index] > 0 and workspace_space(node, index):
            yield "workspace", index, None, node.workspace_sizes[index]


def _inspect(site: Site, scope: Scope) -> Finding | None:
    for side, port, offset, size in _offsets(site):
        if offset is None:
            problem = "has no offset"
        elif offset < 0:
            problem = f"is at {offset}, so it was never given memory"
        elif not is_addressable(offset, size):
            problem = f"ends at {offset + max(size, 0)}, beyond any device's memory"
        else:
            continue
        ref = PortRef(site.node.name, side, port, offset, size or None)
        return Finding(message=f"{side} {port} {problem}", actual=offset, ports=[ref])
    return None


CHECK = NodeCheck(
    code="offset-valid",
    stage="offsets",
    subject="node with a tensor or workspace",
    summary="A tensor or workspace has no usable offset.",
    explanation="""
        The planner leaves -1 where it assigned no memory, and a kernel that is launched with it touches memory that is
        not the model's. Any negative offset is reported, and so are a missing one and a tensor that ends beyond 2^53.
        Such a tensor is left out of the `overlap` and `arena-bounds` checks.
    """,
    remedy="Assign the tensor an offset, or give it a size of 0 if it needs no memory.",
    needs_attributes=False,
    lone_operator="runs",
    applies=lambda site: bool(site.sources or site.readers or site.node.workspace_sizes or site.node.workspace_offsets),
    inspect=_inspect,
    side="output",
)
