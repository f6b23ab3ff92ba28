"""Shorthand for the tests of the checks."""

from npuscope.checks.verify import verify
from tests.synthetic.plan_builder import PlanBuilder


def model_of(plan):
    return plan.model() if isinstance(plan, PlanBuilder) else plan


def findings(plan):
    return verify(model_of(plan)).findings


def only(plan, code):
    """The plan's one finding, which must have this code."""
    found = findings(plan)
    assert [finding.code for finding in found] == [code]
    return found[0]


def result(plan, code, graph=0):
    return next(found for found in verify(model_of(plan)).checks if (found.graph, found.code) == (graph, code))


def assert_passes(plan, code):
    assert findings(plan) == []
    assert result(plan, code).outcome == "passed"


def arena(plan):
    return verify(model_of(plan)).scopes[0].arenas[0]


def members(plan):
    return [[member.name for member in block.members] for block in arena(plan).blocks]
