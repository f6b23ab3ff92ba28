from npuscope.checks import offset_valid
from npuscope.checks.check import NodeCheck
from npuscope.memory_plan.aliasing import aliased_inputs, required_offsets
from npuscope.memory_plan.kinds import DATA_TYPES, NET_OUTPUT, has_custom_offset
from npuscope.memory_plan.results import Finding
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Input, Output, Site


def _applies(site: Site) -> bool:
    node = site.node
    if node.type in DATA_TYPES or node.type == NET_OUTPUT:
        return False
    return bool(aliased_inputs(site)) or has_custom_offset(node)


def _inspect(site: Site, scope: Scope) -> Finding | None:
    for port, slot, expected in required_offsets(site):
        output = Output(site, port)
        if output.offset not in (expected, None):
            return Finding(
                message=f"output {port} lives in the memory of input {slot}, but is at {output.offset}, not {expected}",
                expected=expected,
                actual=output.offset,
                ports=[output.ref(), Input(site, slot).ref(site.input_offsets[slot])],
            )
    return None


CHECK = NodeCheck(
    code="ref-offset",
    stage="offsets",
    subject="node whose output aliases an input",
    summary="An output that is declared to be its input's memory lies somewhere else.",
    explanation="""
        Reference operators, in-place kernels, Reshape, While, concats and splits produce an output without moving any
        bytes. That output must have its input's offset, or consumers read memory that nobody wrote. With
        `_custom_input_output_offset`, the listed position of the consumer is added, or that of the producer subtracted.
    """,
    remedy="Give the output its input's offset, or stop declaring it an alias.",
    difference="off by {}",
    lone_operator="runs",
    applies=_applies,
    inspect=_inspect,
    side="output",
    after=offset_valid.CHECK,
)
