from npuscope.checks.check import NodeCheck, on_nodes
from npuscope.checks.layout import all_sources, by_stride, padded_stride
from npuscope.memory_plan.kinds import FUSION, continuous_input_stride, has_continuous_input
from npuscope.memory_plan.results import Finding
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Site


def _inspect(site: Site, scope: Scope) -> Finding | None:
    sources = all_sources(site)
    stride = padded_stride(scope, sources, lambda source: continuous_input_stride(source.site.node, source.port))
    return by_stride(site, "input", sources, stride)


CHECK = NodeCheck(
    code="continuous-input",
    stage="layout",
    subject="node with continuous inputs",
    summary="The inputs of a node that reads them as one buffer do not lie side by side.",
    explanation=f"""
        A node with `continuous_input`, such as a collective, is given only the address of its first input. Each later
        input must start where the one before ends: after its stored size rounded up to 512, or after the stride that
        its producer states in `{FUSION}`.
    """,
    remedy="Move the producer's output to the expected offset, or copy it there with an Identity node.",
    difference="off by {}",
    needs_sizes=True,
    lone_operator="warns",
    applies=on_nodes(has_continuous_input),
    inspect=_inspect,
    kind="continuous_input",
    side="input",
)
