from npuscope.checks.check import NodeCheck, on_nodes
from npuscope.memory_plan.kinds import is_concat
from npuscope.memory_plan.results import Finding
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Site


def _inspect(site: Site, scope: Scope) -> Finding | None:
    count = len(site.outputs)
    if count == 1:
        return None
    ports = [output.ref() for output in site.outputs]
    return Finding(message=f"the concat has {count} outputs, expected 1", expected=1, actual=count, ports=ports)


CHECK = NodeCheck(
    code="concat-output-count",
    stage="structure",
    subject="concat",
    summary="A concat does not have exactly one output.",
    explanation="""
        The inputs of a concat are parts of one buffer, which is its output. With no output, or several, nothing says
        which buffer that is.
    """,
    remedy="Give the node one output, or compile it as a kernel that copies.",
    lone_operator="runs",
    applies=on_nodes(is_concat),
    inspect=_inspect,
    kind="concat",
    side="output",
)
