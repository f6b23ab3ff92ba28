from npuscope.checks.check import NodeCheck, on_nodes
from npuscope.checks.layout import by_stride, padded_stride
from npuscope.memory_plan.kinds import aligned_size, has_continuous_output
from npuscope.memory_plan.results import Finding
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Site


def _inspect(site: Site, scope: Scope) -> Finding | None:
    stride = padded_stride(scope, site.outputs, lambda output: aligned_size(output.tensor.stored_size))
    return by_stride(site, "output", site.outputs, stride)


CHECK = NodeCheck(
    code="continuous-output",
    stage="layout",
    subject="node with continuous outputs",
    summary="The outputs of a node that writes them as one buffer do not lie side by side.",
    explanation="""
        A node with `continuous_output` is given only the address of its first output. Each later output must start
        after the stored size of the one before, rounded up to 512.
    """,
    remedy="Move the output to the expected offset.",
    difference="off by {}",
    needs_sizes=True,
    lone_operator="runs",
    applies=on_nodes(has_continuous_output),
    inspect=_inspect,
    kind="continuous_output",
    side="output",
)
