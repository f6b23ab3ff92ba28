"""What a check is, and how it reports. Each check has a module of its own beside this one."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from npuscope.memory_plan.aliasing import listed_position
from npuscope.memory_plan.attributes import Malformed, entry, integer, or_none
from npuscope.memory_plan.kinds import (
    CONSTANT_TYPES,
    DIM,
    FUSION,
    OUTPUT_POSITIONS,
    VARIABLE_TYPES,
    SpecialKind,
    aligned_size,
    uses_buffer_pool,
)
from npuscope.memory_plan.locations import outside_arenas
from npuscope.memory_plan.results import CheckResult, Finding, Outcome, PortRow, PortTable
from npuscope.memory_plan.scopes import Scope
from npuscope.memory_plan.sites import Output, Site
from npuscope.schema.graph import Node, Tensor
from npuscope.schema.json_values import exact
from npuscope.schema.tensor_sizes import raw_size

LISTED_FINDINGS = 1000
"""For each check and scope. The rest are counted."""

NOT_PROVED = "not proved"
_ESTIMATES = f"{NOT_PROVED} for padding and workspaces, which this file does not record"

Stage = Literal["structure", "offsets", "layout", "graph"]
"""`structure` needs no offsets, `layout` covers tensors that lie side by side, and `graph` compares nodes."""

Failures = defaultdict[Site, list["Check"]]


class Unproved(Exception):
    """The file does not hold what would decide a check on one node."""


class Tally:
    """The counts and findings of one check in one scope, graph by graph."""

    def __init__(self, check: "Check", scope: Scope, failures: Failures) -> None:
        self.check, self.scope, self.failures = check, scope, failures
        self.findings: list[Finding] = []
        self._examined: Counter[int] = Counter()
        self._found: Counter[int] = Counter()
        self._listed: Counter[int] = Counter()
        self._skipped: dict[int, str] = {}
        self._unproved: dict[int, dict[str, None]] = {}
        self._obstacle: str | None = None

    def examine(self, site: Site) -> None:
        self._examined[site.body.position] += 1

    def report(self, site: Site, describe: Callable[[], Finding]) -> None:
        """Counts a finding. `describe` is called only if the finding is also listed."""
        self._found[site.body.position] += 1
        if self.check not in self.failures[site]:
            self.failures[site].append(self.check)
        if len(self.findings) >= LISTED_FINDINGS:
            return
        finding = describe()
        finding.code, finding.graph, finding.node_index = self.check.code, site.body.position, site.index
        finding.node, finding.node_type = site.node.name, site.node.type
        finding.graph_name = site.body.graph.name
        if self.check.difference and finding.expected is not None and finding.actual is not None:
            finding.off_by_bytes = count = abs(finding.actual - finding.expected)
            finding.message += f" ({self.check.difference.format(f'{count} byte' + 's' * (count != 1))})"
        if self.check.needs_sizes and self.scope.model.sizes_are_estimates:
            finding.severity = "warning"
            finding.message += " (sizes are estimates, as this file stores none)"
        if self.check.lone_operator == "warns" and self.scope.is_lone_operator:
            finding.severity = "warning"
            finding.message += " (judged by the operator's own inputs, as its producers are unknown)"
        self._listed[site.body.position] += 1
        self.findings.append(exact(finding))

    def skip(self, site: Site, reason: str) -> None:
        self._skipped.setdefault(site.body.position, reason)

    def leave_unproved(self, site: Site, reason: str) -> None:
        self._unproved.setdefault(site.body.position, {})[reason] = None

    def skip_all(self, reason: str) -> None:
        self._skipped = {body.position: reason for body in self.scope.bodies}

    def obstruct(self, reason: str) -> None:
        self._obstacle = reason

    def result(self, graph: int) -> CheckResult:
        examined, found, omitted = self._examined[graph], self._found[graph], self._found[graph] - self._listed[graph]
        gap = self._obstacle or self._skipped.get(graph)
        if unproved := self._unproved.get(graph):
            more = f" (and {len(unproved) - 1:,} more)" if len(unproved) > 1 else ""
            gap = "; ".join(filter(None, [gap, f"{NOT_PROVED}: {next(iter(unproved))}{more}"]))
        outcome: Outcome = "failed" if found else "not_run" if gap else "passed" if examined else "not_applicable"
        reasons = [
            f"{omitted:,} of {found:,} findings are not listed" if omitted else None,
            gap,
            _ESTIMATES
            if outcome == "passed" and self.check.needs_sizes and self.scope.model.sizes_are_estimates
            else None,
            f"the graph has no {self.check.subject}" if outcome == "not_applicable" else None,
        ]
        reason = "; ".join(filter(None, reasons)) or None
        return CheckResult(graph, self.check.code, outcome, examined, reason, found, omitted, bool(self._obstacle))


@dataclass(frozen=True, eq=False, kw_only=True)
class Check:
    code: str
    stage: Stage
    subject: str
    """What `examined` counts, in the singular."""
    summary: str
    explanation: str
    remedy: str
    difference: str | None = None
    """Words for the bytes between `expected` and `actual`, such as "off by {}". None if those are not bytes."""
    needs_sizes: bool = False
    """Its findings are warnings where sizes are estimates."""
    needs_attributes: bool = True
    lone_operator: Literal["runs", "warns", "not_run"] = "not_run"

    def run(self, scope: Scope, tally: Tally) -> None:
        raise NotImplementedError


@dataclass(frozen=True, eq=False, kw_only=True)
class GraphCheck(Check):
    inspect: Callable[[Scope, Tally], None]
    stage: Stage = "graph"

    def run(self, scope: Scope, tally: Tally) -> None:
        self.inspect(scope, tally)


@dataclass(frozen=True, eq=False, kw_only=True)
class NodeCheck(Check):
    """Looks at one node at a time, and keeps the first finding of each."""

    applies: Callable[[Site], bool]
    inspect: Callable[[Site, Scope], Finding | None]
    kind: SpecialKind | None = None
    side: Literal["input", "output"]
    after: Check | None = None
    """Nodes that failed that check are skipped."""

    def run(self, scope: Scope, tally: Tally) -> None:
        first_ffts = scope.first_ffts_node_step if self.stage == "layout" else None
        for site in scope.layout_sites if self.kind else scope.sites:
            try:
                if not self.applies(site) or (self.stage == "layout" and uses_buffer_pool(site.node)):
                    continue
                if reason := self._reason_to_skip(site, tally, first_ffts):
                    tally.skip(site, reason)
                    continue
                finding = self.inspect(site, scope)
            except Unproved as gap:
                tally.leave_unproved(site, str(gap))
                finding = None
            except Malformed as error:
                finding = Finding(message=str(error))
            tally.examine(site)
            if finding:
                tally.report(site, partial(self._with_table, site, finding))

    def _reason_to_skip(self, site: Site, tally: Tally, first_ffts: int | None) -> str | None:
        if first_ffts is not None and site.node_step >= first_ffts:
            return "nodes from an FFTS subgraph onward are laid out by rules that are not public"
        for failed in tally.failures.get(site, ()):
            if failed is self.after or (failed.stage == "structure" and self.stage in ("offsets", "layout")):
                return f"{site.node.name} failed {failed.code}"
        return None

    def _with_table(self, site: Site, finding: Finding) -> Finding:
        finding.tables.insert(0, port_table(site, self.side, self.kind))
        return finding


def on_nodes(predicate: Callable[[Node], bool]) -> Callable[[Site], bool]:
    return lambda site: predicate(site.node)


def port_table(site: Site, side: Literal["input", "output"], kind: SpecialKind | None) -> PortTable:
    """All inputs or all outputs of a node. Values that a malformed node lacks are left empty."""
    inputs, outputs = (
        (_input_row(site, slot, kind) for slot in range(len(site.sources))),
        map(_output_row, site.outputs),
    )
    rows, opposite = (inputs, outputs) if side == "input" else (outputs, inputs)
    node = site.node
    return PortTable(
        node.name, node.id, node.type, kind, side, or_none(integer, node, DIM), next(opposite, None), [*rows]
    )


def _input_row(site: Site, slot: int, kind: SpecialKind | None) -> PortRow:
    """The layout of a special node goes by where its producers write. Other tables show where the node reads."""
    if (source := site.sources[slot]) is None:
        return PortRow(slot)
    producer = source.site.node
    row = _row(slot, source.offset if kind else site.input_offsets[slot], source.tensor)
    if producer.type in CONSTANT_TYPES or producer.type in VARIABLE_TYPES:
        space, offset = outside_arenas(source, [source])
        row = replace(row, space=space, offset=offset if space == "weights" and not kind else row.offset)
    return replace(
        row,
        producer_offset=None if kind or producer.type in CONSTANT_TYPES else source.offset,
        producer=producer.name,
        producer_port=source.port,
        fusion_stride=or_none(entry, producer, FUSION, source.port),
        listed_position=or_none(entry, producer, OUTPUT_POSITIONS, source.port),
    )


def _output_row(output: Output) -> PortRow:
    row = _row(output.port, output.offset, output.tensor)
    return replace(row, listed_position=or_none(listed_position, output), unread=not output.readers)


def _row(port: int, offset: int | None, tensor: Tensor) -> PortRow:
    stored = tensor.stored_size
    return PortRow(
        port,
        offset=offset,
        stored_size=stored if stored > 0 else None,
        aligned_size=or_none(aligned_size, stored),
        raw_size=raw_size(tensor),
        shape=list(tensor.shape),
        data_type=tensor.data_type,
    )
