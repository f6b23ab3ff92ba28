from app.checks.check import NodeCheck, on_nodes
from app.checks.kinds import has_continuous_output
from app.checks.layout import by_stride, padded_stride
from app.checks.results import Finding
from app.checks.scopes import Scope
from app.checks.sites import Site
from app.checks.strides import aligned_size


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
    needs_sizes=True,
    lone_operator="runs",
    applies=on_nodes(has_continuous_output),
    inspect=_inspect,
    kind="continuous_output",
    side="output",
)
