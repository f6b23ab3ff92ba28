"""Runs every check on a model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from npuscope.checks.check import Check, Failures, Tally
from npuscope.checks.registry import CHECKS
from npuscope.errors import BadInput
from npuscope.memory_plan.results import CheckResult, Finding
from npuscope.memory_plan.scopes import Scope, find_scopes
from npuscope.runtime.garbage import collector_paused
from npuscope.schema.graph import Model


@dataclass
class Verdict:
    """`graph` is a position in `Model.graphs()`, and `pool` one among the arenas of the finding's scope."""

    scopes: list[Scope]
    checks: list[CheckResult] = field(default_factory=list)
    """One per graph and code."""
    findings: list[Finding] = field(default_factory=list)


@collector_paused()
def verify(model: Model, file_models: Sequence[Model] = (), file: str | None = None) -> Verdict:
    """Raises `BadInput` only for edges that lead nowhere. Any other fault is a finding, or a check that did not run.

    A dynamic .om holds each static subgraph twice. Given all the file's models, it is checked only once.
    """
    verdict = Verdict(find_scopes(model, file_models))
    for scope in verdict.scopes:
        failures: Failures = defaultdict(list)
        for check in CHECKS.values():
            tally = Tally(check, scope, failures)
            if not model.has_graph:
                tally.obstruct("the package does not include its graph")
            elif reason := _reason_not_to_run(check, scope):
                tally.skip_all(reason)
            else:
                try:
                    check.run(scope, tally)
                except BadInput as error:
                    tally.obstruct(str(error))
            verdict.checks += [tally.result(body.position) for body in scope.bodies]
            verdict.findings += tally.findings
    for finding in verdict.findings:
        finding.file = file
    verdict.checks.sort(key=lambda result: result.graph)
    verdict.findings.sort(key=lambda finding: finding.graph)
    return verdict


def _reason_not_to_run(check: Check, scope: Scope) -> str | None:
    if check.needs_attributes and not scope.model.attrs_are_readable:
        return "the attribute names are compressed, and only the operator's model can expand them"
    if scope.is_lone_operator and check.lone_operator == "not_run":
        return "it needs the whole graph, and this is a lone operator"
    return None if check.stage == "structure" else scope.unplanned
