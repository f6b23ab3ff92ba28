"""Work is counted here, not timed."""

import pytest

from npuscope.checks import overlap
from npuscope.checks.check import LISTED_FINDINGS
from npuscope.checks.verify import verify
from npuscope.memory_plan import collisions, order, units
from npuscope.memory_plan.order import Order
from npuscope.memory_plan.replan import Replanner
from tests.checks.support import assert_passes, result
from tests.synthetic.plan_builder import PlanBuilder, at
from tests.synthetic.plans import sound_plan


@pytest.mark.parametrize("streams", [1, 2, 8])
def test_generated_plans_are_sound_and_reuse_memory(streams):
    model = sound_plan(2000, streams, seed=streams)
    verdict = verify(model)
    assert verdict.findings == []
    passed = {found.code for found in verdict.checks if found.outcome == "passed"}
    assert passed >= {"overlap", "arena-bounds", "atomic-clean", "concat-size", "continuous-input", "ref-offset"}
    assert sum(block.length for block in verdict.scopes[0].arenas[0].blocks) > 3 * model.memory_size


def test_generated_plans_need_their_events():
    model = sound_plan(2000)
    for node in model.root.nodes:
        node.type = "NoOp" if node.type == "Send" else node.type
    assert result(model, "overlap").outcome == "failed"


def chains(count, length, stream_of, label=lambda chain: {}):
    plan = PlanBuilder()
    for chain in range(count):
        reads = []
        for link in range(length):
            placed = at(512 * (link % 2), 100)
            reads = [
                plan.add(f"n{chain}_{link}", placed, reads=reads, stream=stream_of(chain, link), attrs=label(chain))
            ]
    return plan


@pytest.mark.parametrize(
    "make",
    [
        lambda: chains(1, 3000, lambda chain, link: 0),
        lambda: chains(1, 3000, lambda chain, link: link),
        lambda: chains(3, 1000, lambda chain, link: chain, lambda chain: {"_batch_label": f"Batch_{chain}"}),
    ],
    ids=["one stream", "a stream for each node", "batch branches"],
)
def test_heavy_reuse_costs_a_comparison_a_block(make, monkeypatch):
    calls, before = [], Order.before
    monkeypatch.setattr(Order, "before", lambda *arguments: calls.append(1) or before(*arguments))
    monkeypatch.setattr(order, "CLOCK_ENTRIES", 0)
    assert_passes(make(), "overlap")
    assert len(calls) <= 2 * 3000


def test_replanning_heavy_reuse_looks_only_nearby(monkeypatch):
    monkeypatch.setattr(units, "COMPARISONS", 0)
    monkeypatch.setattr(units, "COMPARISONS_PER_UNIT", 4)
    (scope,) = verify(chains(1, 3000, lambda chain, link: 0).model(4096)).scopes
    assert Replanner(scope, scope.arenas[0]).headroom == 3072


def test_findings_beyond_the_listed_are_counted():
    verdict = verify(chains(100, 1, lambda chain, link: chain).model())
    counted = next(found for found in verdict.checks if found.code == "overlap")
    assert (len(verdict.findings), counted.finding_count, counted.omitted) == (LISTED_FINDINGS, 4950, 3950)
    assert counted.reason == "3,950 of 4,950 findings are not listed"


def test_counting_stops_where_everything_overlaps(monkeypatch):
    monkeypatch.setattr(overlap, "COUNTED_PAIRS", 5000)
    verdict = verify(chains(3000, 1, lambda chain, link: chain).model())
    counted = next(found for found in verdict.checks if found.code == "overlap")
    assert (counted.outcome, counted.finding_count) == ("failed", 5000)
    assert "there are more" in counted.reason
    assert Replanner(verdict.scopes[0], verdict.scopes[0].arenas[0]).headroom is None


@pytest.mark.parametrize(("module", "budget"), [(order, "CLOCK_ENTRIES"), (collisions, "COMPARISONS")])
def test_a_spent_budget_is_never_a_pass(module, budget, monkeypatch):
    monkeypatch.setattr(module, budget, 10)
    monkeypatch.setattr(module, next(name for name in vars(module) if name.startswith(f"{budget}_PER")), 0)
    stopped = result(sound_plan(500), "overlap")
    assert (stopped.outcome, stopped.obstructed) == ("not_run", True)
