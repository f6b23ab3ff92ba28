from npuscope.checks import split_offset
from npuscope.checks.check import NodeCheck, port_table
from npuscope.checks.layout import nested, outside_buffer, outside_first_row
from npuscope.memory_plan.kinds import is_split, split_stride
from npuscope.memory_plan.results import Finding
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Site


def _is_outermost(site: Site) -> bool:
    return is_split(site.node) and not any(is_split(source.site.node) for source in site.sources[:1] if source)


def _inner(split: Site) -> list[Site]:
    return [reader for found in split.readers for reader, _ in found if is_split(reader.node)]


def _inspect(site: Site, scope: Scope) -> Finding | None:
    for path in nested(site, _inner):
        split = path[-1]
        scope.budget.spend(sum(1 + len(readers) for readers in split.readers))
        for part in reversed(split.outputs):
            is_last = part.port == len(split.readers) - 1
            if not (part.readers or is_last):
                continue
            finding = outside_first_row(split.node, part, split.source(0))
            if not (finding or (part.readers and all(is_split(reader.node) for reader, _ in part.readers))):
                finding = outside_buffer(part, split_stride(split.node, part.port), site.source(0))
            if finding:
                finding.tables += [port_table(inner, "output", "split") for inner in path[1:]]
                return finding
    return None


CHECK = NodeCheck(
    code="split-size",
    stage="layout",
    subject="split",
    summary="An output of a split lies outside its input.",
    explanation="""
        Every output that is read, and the last one, must lie within the stored size of the tensor that feeds the
        outermost split. Otherwise its consumers read whatever lies there. Along an inner axis, each output's first row
        must also lie within the input's first row. `expected` is the bound that is crossed, and `actual` the end or the
        start of the output.
    """,
    remedy="Correct the shape or stored size of the split's input, or the shapes of its outputs.",
    difference="{} outside",
    needs_sizes=True,
    applies=_is_outermost,
    inspect=_inspect,
    kind="split",
    side="output",
    after=split_offset.CHECK,
)
