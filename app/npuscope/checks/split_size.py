from npuscope.checks import split_offset
from npuscope.checks.check import NodeCheck, port_table
from npuscope.checks.layout import beyond_buffer, nested
from npuscope.memory_plan.kinds import is_split, split_stride
from npuscope.memory_plan.results import Finding
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Site


def _is_outermost(site: Site) -> bool:
    return is_split(site.node) and not any(is_split(source.site.node) for source in site.sources[:1] if source)


def _inner(split: Site) -> Site | None:
    return next((reader for reader, _ in split.readers[-1] if is_split(reader.node)), None)


def _inspect(site: Site, scope: Scope) -> Finding | None:
    path = list(nested(site, _inner))
    last = path[-1].outputs[-1]
    if finding := beyond_buffer(last, split_stride(last.site.node, last.port), site.source(0)):
        finding.tables += [port_table(inner, "output", "split") for inner in path[1:]]
    return finding


CHECK = NodeCheck(
    code="split-size",
    stage="layout",
    subject="split",
    summary="The last output of a split runs past the end of its input.",
    explanation="""
        The last output, followed on through nested splits, must end within the stored size of the tensor that feeds the
        outermost split. Otherwise its consumers read whatever lies next. `expected` is the end of the buffer and
        `actual` the end of the output.
    """,
    remedy="Correct the shape or stored size of the split's input, or the shapes of its outputs.",
    needs_sizes=True,
    applies=_is_outermost,
    inspect=_inspect,
    kind="split",
    side="output",
    after=split_offset.CHECK,
)
