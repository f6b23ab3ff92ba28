from npuscope.checks.check import NodeCheck, on_nodes
from npuscope.memory_plan.kinds import INPUT_POSITIONS, is_split
from npuscope.memory_plan.results import Finding
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Output, Site


def _is_listed(output: Output) -> bool | None:
    """None for an output that does not count: it is unread, or split further."""
    for reader, _ in output.readers:
        if is_split(reader.node):
            return None
        if INPUT_POSITIONS in reader.node.attrs:
            return True
    return False if output.readers else None


def _inspect(site: Site, scope: Scope) -> Finding | None:
    listed = [output for output in site.outputs if _is_listed(output)]
    unlisted = [output for output in site.outputs if _is_listed(output) is False]
    if not (listed and unlisted):
        return None
    return Finding(
        message=f"output {listed[0].port} is read with {INPUT_POSITIONS}, but output {unlisted[0].port} is not",
        expected=len(listed) + len(unlisted),
        actual=len(listed),
        ports=[listed[0].ref(), unlisted[0].ref()],
    )


CHECK = NodeCheck(
    code="split-attrs",
    stage="structure",
    subject="split",
    summary="The consumers of a split state their places in different ways.",
    explanation=f"""
        A split runs no kernel: its consumers read straight from its input. Leaving out outputs that are unread or
        split further, either every output has a consumer that states its position with `{INPUT_POSITIONS}`, or none
        has. `expected` is the number of outputs and `actual` the number with a position.
    """,
    remedy="Give the consumers of every output a position, or none of them.",
    applies=on_nodes(is_split),
    inspect=_inspect,
    kind="split",
    side="output",
)
