from app.checks.attributes import entry, integer
from app.checks.check import NodeCheck
from app.checks.kinds import CONSTANT_TYPES, DATA_TYPES
from app.checks.results import Finding
from app.checks.rules import offset_valid
from app.checks.scopes import Scope
from app.checks.sites import Input, Output, Site
from app.checks.spaces import ON_CHIP_MEMORY, output_memory_type


def _is_comparable(site: Site, slot: int, source: Output) -> bool:
    """A constant's own offset is a meaningless 0. Inputs and on-chip tensors are addressed by other means."""
    producer = source.site.node
    return not (
        producer.type in CONSTANT_TYPES
        or producer.type in DATA_TYPES
        or output_memory_type(source) in ON_CHIP_MEMORY
        or entry(site.node, "_input_memory_type", slot) in ON_CHIP_MEMORY
    )


def _inspect(site: Site, scope: Scope) -> Finding | None:
    for slot, (source, actual) in enumerate(zip(site.sources, site.input_offsets, strict=True)):
        if source is None or (written := source.offset) is None or written < 0 or actual == written:
            continue
        expected = written + (integer(site.node.inputs[slot], "_inner_offset") or 0)
        if actual != expected and _is_comparable(site, slot, source):
            read = "has no offset" if actual is None else f"reads from {actual}"
            return Finding(
                severity="warning",
                message=f"input {slot} {read}, but {source.name} is written to {expected}",
                expected=expected,
                actual=actual,
                ports=[Input(site, slot).ref(actual), source.ref()],
            )
    return None


CHECK = NodeCheck(
    code="edge-offset",
    stage="plan",
    subject="node with a connected input and input offsets",
    summary="A node reads an input from another offset than its producer writes to.",
    explanation="""
        Both ends of an edge record the tensor's offset, and they should agree, allowing for the input's
        `_inner_offset`. Constants, on-chip tensors and Data nodes are left out. This is a warning
        because the runtime patches some addresses when it loads a model. The other checks go by the producer's offset.
    """,
    remedy="Make the two offsets agree. One of them was probably changed after planning.",
    applies=lambda site: bool(site.node.input_offsets) and any(site.sources) and site.node.type not in DATA_TYPES,
    inspect=_inspect,
    side="input",
    after=offset_valid.CHECK,
)
