from npuscope.checks import offset_valid
from npuscope.checks.check import NodeCheck, Unproved
from npuscope.memory_plan.aliasing import subgraph_edges
from npuscope.memory_plan.attributes import entry, integer
from npuscope.memory_plan.kinds import CONSTANT_TYPES, DATA_TYPES
from npuscope.memory_plan.results import Finding
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Input, Output, Site
from npuscope.memory_plan.spaces import ON_CHIP_MEMORY, output_memory_type


def _is_comparable(site: Site, slot: int, source: Output, scope: Scope) -> bool:
    """A constant's own offset is a meaningless 0. GE addresses model inputs and on-chip tensors by other means."""
    producer = source.site.node
    return not (
        producer.type in CONSTANT_TYPES
        or (producer.type in DATA_TYPES and scope.model.form != "json")
        or output_memory_type(source) in ON_CHIP_MEMORY
        or entry(site.node, "_input_memory_type", slot) in ON_CHIP_MEMORY
    )


def _misplaced_subgraph_edge(parent: Site) -> Finding | None:
    edges = (edge for body in parent.bodies for site in body.sites for edge in subgraph_edges(site, parent))
    for source, target in edges:
        if source.offset != target.offset and source.site.node.type not in CONSTANT_TYPES:
            return Finding(
                severity="warning",
                message=f"{target.name} is at {target.offset}, but stands for {source.name} at {source.offset}",
                expected=source.offset,
                actual=target.offset,
                ports=[target.ref(), source.ref()],
            )
    return None


def _applies(site: Site) -> bool:
    reads = bool(site.node.input_offsets) and any(site.sources) and site.node.type not in DATA_TYPES
    return reads or bool(site.bodies)


def _inspect(site: Site, scope: Scope) -> Finding | None:
    edges = zip(site.sources, site.input_offsets, strict=True) if site.node.input_offsets else ()
    for slot, (source, actual) in enumerate(edges):
        if source is None or (written := source.offset) is None or written < 0 or actual == written:
            continue
        expected = written + (integer(site.node.inputs[slot], "_inner_offset") or 0)
        if actual != expected and _is_comparable(site, slot, source, scope):
            read = "has no offset" if actual is None else f"reads from {actual}"
            return Finding(
                severity="warning",
                message=f"input {slot} {read}, but {source.name} is written to {expected}",
                expected=expected,
                actual=actual,
                ports=[Input(site, slot).ref(actual), source.ref()],
            )
    finding = _misplaced_subgraph_edge(site) if site.bodies else None
    if finding and scope.model.form != "json":
        # No real file has shown yet that GE always gives both sides of a subgraph's edge one offset.
        raise Unproved(f"{finding.message}, which the runtime may reconcile")
    return finding


CHECK = NodeCheck(
    code="edge-offset",
    stage="graph",
    subject="node with a connected input and input offsets",
    summary="A node reads an input from another offset than its producer writes to.",
    explanation="""
        Both ends of an edge record the tensor's offset, and they should agree, allowing for the input's
        `_inner_offset`. Constants, on-chip tensors and a compiled model's Data nodes are left out. This is a warning
        because the runtime patches some addresses when it loads a model. The other checks go by the producer's offset.
        In the table, `offset` is where the node reads and `producer_offset` where the producer writes. A tensor that
        enters or leaves a subgraph must also have one offset on both sides. In a compiled model, a difference there is
        reported as not proved.
    """,
    remedy="Make the two offsets agree. One of them was probably changed after planning.",
    difference="off by {}",
    applies=_applies,
    inspect=_inspect,
    side="input",
    after=offset_valid.CHECK,
)
