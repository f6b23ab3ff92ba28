from npuscope.checks import concat_offset
from npuscope.checks.check import NodeCheck, port_table
from npuscope.checks.layout import beyond_buffer, nested
from npuscope.memory_plan.attributes import Malformed
from npuscope.memory_plan.kinds import is_concat
from npuscope.memory_plan.results import Finding
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Output, Site
from npuscope.schema.tensor_sizes import raw_size


def _is_outermost(site: Site) -> bool:
    return is_concat(site.node) and not any(is_concat(reader.node) for found in site.readers for reader, _ in found)


def _last_source(concat: Site) -> Output:
    return concat.source(len(concat.sources) - 1)


def _inner(concat: Site) -> Site | None:
    producer = _last_source(concat).site
    return producer if is_concat(producer.node) else None


def _inspect(site: Site, scope: Scope) -> Finding | None:
    path = list(nested(site, _inner))
    last = _last_source(path[-1])
    if (size := raw_size(last.tensor)) is None:
        raise Malformed(f"the size of {last.name} is unknown")
    if finding := beyond_buffer(last, size, Output(site, 0)):
        finding.tables += [port_table(inner, "input", "concat") for inner in path[1:]]
    return finding


CHECK = NodeCheck(
    code="concat-size",
    stage="layout",
    subject="concat",
    summary="The last input of a concat runs past the end of its output.",
    explanation="""
        The last input, followed down through nested concats, must end within the stored size of the outermost concat's
        output. Otherwise its producer overwrites whatever lies next. `expected` is the end of the buffer and `actual`
        the end of the input.
    """,
    remedy="Correct the shape or stored size of the concat's output, or the shape of the input.",
    needs_sizes=True,
    applies=_is_outermost,
    inspect=_inspect,
    kind="concat",
    side="input",
    after=concat_offset.CHECK,
)
