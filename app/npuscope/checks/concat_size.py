from npuscope.checks import concat_offset
from npuscope.checks.check import NodeCheck, Unproved, port_table
from npuscope.checks.layout import all_sources, nested, outside_buffer, outside_first_row
from npuscope.memory_plan.kinds import is_concat
from npuscope.memory_plan.results import Finding
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Output, Site
from npuscope.schema.tensor_sizes import raw_size


def _is_outermost(site: Site) -> bool:
    return is_concat(site.node) and not any(is_concat(reader.node) for found in site.readers for reader, _ in found)


def _inner(concat: Site) -> list[Site]:
    return [source.site for source in all_sources(concat) if is_concat(source.site.node)]


def _inspect(site: Site, scope: Scope) -> Finding | None:
    unsized = None
    for path in nested(site, _inner):
        concat = path[-1]
        scope.budget.spend(len(concat.sources))
        for part in reversed(all_sources(concat)):
            finding = outside_first_row(concat.node, part, Output(concat, 0)) if concat.readers else None
            if not (finding or is_concat(part.site.node)):
                if (size := raw_size(part.tensor)) is None:
                    unsized = part
                else:
                    finding = outside_buffer(part, size, Output(site, 0))
            if finding:
                finding.tables += [port_table(inner, "input", "concat") for inner in path[1:]]
                return finding
    if unsized:
        raise Unproved(f"the size of {unsized.name} is unknown")
    return None


CHECK = NodeCheck(
    code="concat-size",
    stage="layout",
    subject="concat",
    summary="An input of a concat lies outside its output.",
    explanation="""
        Every input, followed down through nested concats, must lie within the stored size of the outermost concat's
        output. Otherwise its producer overwrites whatever lies there. Along an inner axis, each input's first row must
        also lie within the output's first row. `expected` is the bound that is crossed, and `actual` the end or the
        start of the input.
    """,
    remedy="Correct the shape or stored size of the concat's output, or the shape of the input.",
    difference="{} outside",
    needs_sizes=True,
    applies=_is_outermost,
    inspect=_inspect,
    kind="concat",
    side="input",
    after=concat_offset.CHECK,
)
