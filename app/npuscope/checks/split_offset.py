from npuscope.checks.check import NodeCheck, on_nodes
from npuscope.checks.layout import by_list, by_stride
from npuscope.memory_plan.aliasing import listed_position
from npuscope.memory_plan.kinds import DIM, INPUT_POSITIONS, is_split, split_stride
from npuscope.memory_plan.results import Finding
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Site


def _inspect(site: Site, scope: Scope) -> Finding | None:
    outputs = site.outputs
    listed = [listed_position(output) for output in outputs]
    if all(position is None for position in listed):
        return by_stride(site, "output", outputs, lambda output: split_stride(site.node, output.port))
    positions = {port: position or 0 for port, position in enumerate(listed) if port == 0 or outputs[port].readers}
    return by_list(site, "output", outputs, positions)


CHECK = NodeCheck(
    code="split-offset",
    stage="layout",
    subject="split",
    summary="An output of a split is not where its part of the input lies.",
    explanation=f"""
        A split runs no kernel, so each consumer must read from exactly the right place. If any consumer has
        `{INPUT_POSITIONS}`, every output that is read lies at its listed position from a common base (the *list* form).
        Otherwise each output follows the one before with no padding (the *stride* form), after its raw size with every
        dimension before `{DIM}` taken as 1.
    """,
    remedy="Move the output to the expected offset, or compile the split as a kernel that copies.",
    difference="off by {}",
    lone_operator="runs",
    applies=on_nodes(is_split),
    inspect=_inspect,
    kind="split",
    side="output",
)
