from npuscope.checks.check import NodeCheck, on_nodes
from npuscope.checks.layout import all_sources
from npuscope.memory_plan.kinds import FUSION, OUTPUT_POSITIONS, is_concat
from npuscope.memory_plan.results import Finding
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Site


def _inspect(site: Site, scope: Scope) -> Finding | None:
    sources = [source for source in all_sources(site) if not is_concat(source.site.node)]
    listed = [source for source in sources if OUTPUT_POSITIONS in source.site.node.attrs]
    unlisted = [source for source in sources if OUTPUT_POSITIONS not in source.site.node.attrs]
    for source in listed:
        if FUSION in source.site.node.attrs:
            message = f"producer {source.site.node.name} has both {OUTPUT_POSITIONS} and {FUSION}"
            return Finding(message=message, ports=[source.ref()])
    if not (listed and unlisted):
        return None
    return Finding(
        message=f"producer {listed[0].site.node.name} has {OUTPUT_POSITIONS}, but {unlisted[0].site.node.name} has not",
        expected=len(sources),
        actual=len(listed),
        ports=[listed[0].ref(), unlisted[0].ref()],
    )


CHECK = NodeCheck(
    code="concat-attrs",
    stage="structure",
    subject="concat",
    summary="The producers of a concat state their places in different ways.",
    explanation=f"""
        A concat runs no kernel: its producers write straight into its output. Every input must be connected. Leaving
        out producers that are concats themselves, either all state their position with `{OUTPUT_POSITIONS}` or none
        does, and none states both a position and a stride (`{FUSION}`). `expected` is the number of producers and
        `actual` the number that state a position.
    """,
    remedy="Give every producer a position, or none of them.",
    applies=on_nodes(is_concat),
    inspect=_inspect,
    kind="concat",
    side="input",
)
