from npuscope.checks.check import NodeCheck, on_nodes
from npuscope.memory_plan.kinds import is_split
from npuscope.memory_plan.results import Finding
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Input, Site


def _inspect(site: Site, scope: Scope) -> Finding | None:
    slots = [slot for slot, tensor in enumerate(site.node.inputs) if tensor.is_valid]
    if len(slots) == 1:
        return None
    ports = [Input(site, slot).ref(site.input_offsets[slot]) for slot in slots]
    return Finding(message=f"the split has {len(slots)} inputs, expected 1", expected=1, actual=len(slots), ports=ports)


CHECK = NodeCheck(
    code="split-input-count",
    stage="structure",
    subject="split",
    summary="A split does not have exactly one input.",
    explanation="""
        The outputs of a split are parts of one buffer, which is its input. With no input, or several, nothing says
        which buffer that is. An unused optional input does not count.
    """,
    remedy="Give the node one input, or compile it as a kernel that copies.",
    lone_operator="runs",
    applies=on_nodes(is_split),
    inspect=_inspect,
    kind="split",
    side="input",
)
