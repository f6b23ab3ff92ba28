from collections import Counter

from npuscope.checks.check import NodeCheck, on_nodes
from npuscope.checks.layout import all_sources, by_list, by_stride
from npuscope.memory_plan.attributes import required_entry
from npuscope.memory_plan.kinds import DIM, FUSION, OUTPUT_POSITIONS, concat_stride, is_concat
from npuscope.memory_plan.results import Finding
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Site


def _inspect(site: Site, scope: Scope) -> Finding | None:
    sources = all_sources(site)
    if sources[0].site.node.attrs.get(OUTPUT_POSITIONS):
        if twice := next((source for source, count in Counter(sources).items() if count > 1), None):
            return Finding(
                message=f"{twice.name} is several inputs, but can lie in only one place", ports=[twice.ref()]
            )
        positions = [required_entry(source.site.node, OUTPUT_POSITIONS, source.port) for source in sources]
        return by_list(site, "input", sources, dict(enumerate(positions)))
    return by_stride(site, "input", sources, lambda source: concat_stride(site.node, source.site.node, source.port))


CHECK = NodeCheck(
    code="concat-offset",
    stage="layout",
    subject="concat",
    summary="An input of a concat is not where the concatenated tensor needs it.",
    explanation=f"""
        A concat runs no kernel, so the result is right only if each producer writes to exactly the right place. If the
        first producer has `{OUTPUT_POSITIONS}`, every input lies at its listed position from a common base (the *list*
        form). Otherwise each input follows the one before with no padding (the *stride* form): after the stride in
        `{FUSION}`, or else after its raw size with every dimension before `{DIM}` taken as 1.
    """,
    remedy="Move the producer's output to the expected offset, or compile the concat as a kernel that copies.",
    difference="off by {}",
    lone_operator="warns",
    applies=on_nodes(is_concat),
    inspect=_inspect,
    kind="concat",
    side="input",
)
