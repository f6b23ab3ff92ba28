import pytest

from npuscope.checks.verify import verify
from npuscope.memory_plan import collisions
from npuscope.memory_plan.replan import Replanner
from npuscope.memory_plan.scopes import find_scopes
from tests.checks.execution import Program
from tests.checks.simulation import ancestors, may_be_live_together, random_plan

SEEDS = range(300)


def test_order_equals_the_transitive_closure():
    for seed in SEEDS:
        model = random_plan(seed)
        (scope,) = find_scopes(model)
        order, running = scope.order, [site for site in scope.sites if site.node.stream_id >= 0]
        for site, expected in zip(scope.sites, ancestors(model.root.nodes), strict=True):
            found = {other.index for other in running if order.before(order.start(other), order.start(site))}
            assert found == expected & {other.index for other in running}, seed


@pytest.mark.parametrize("blocks_for_own_map", [1, 32])
def test_overlap_equals_a_simulation_of_bytes_and_order(blocks_for_own_map, monkeypatch):
    monkeypatch.setattr(collisions, "_BLOCKS_FOR_OWN_MAP", blocks_for_own_map)
    counts = []
    for seed in SEEDS:
        model = random_plan(seed)
        expected = [
            (sorted([a.name, b.name]), min(shared), max(shared) + 1)
            for a, b in may_be_live_together(model, by_label=True)
            if (shared := a.bytes & b.bytes)
        ]
        verdict, before = verify(model), ancestors(model.root.nodes)
        names = [block.members[0].name for block in verdict.scopes[0].arenas[0].blocks]
        between = [f for f in verdict.findings if f.blocks[0].lifetime != f.blocks[1].lifetime]
        found = [(sorted(names[b.lifetime] for b in f.blocks), f.shared.start, f.shared.end) for f in between]
        assert sorted(found) == sorted(expected), seed
        for finding in verdict.findings:
            user, writer = finding.unordered
            assert "model" in finding.message or user.step not in before[writer.step], seed
        counts.append(len(found))
    assert min(counts) == 0
    assert sum(counts) > 5000


def verdicts(moves, reuse=0.0):
    """For each seed, whether `overlap` fails and whether some execution reads a wrong byte."""
    for seed in range(600):
        program = Program(seed, moves.split(), reuse)
        found = verify(program.plan.model())
        assert {finding.code for finding in found.findings} <= {"overlap"}, seed
        assert not any(check.outcome == "not_run" for check in found.checks if check.code == "overlap"), seed
        yield seed, bool(found.findings), program.is_corrupt()


@pytest.mark.parametrize(
    ("moves", "reuse"), [("kernel read in_place in_place view concat split", 0), ("kernel read atomic", 0.2)]
)
def test_overlap_fails_exactly_when_an_execution_reads_a_wrong_byte(moves, reuse):
    found = list(verdicts(moves, reuse))
    assert [seed for seed, failed, corrupt in found if failed != corrupt] == []
    assert 100 < sum(corrupt for _, _, corrupt in found) < 500


def test_no_corrupt_plan_passes():
    """Between blocks the check is stricter than an execution, as a block holds all its bytes for its whole life."""
    found = list(verdicts("kernel read in_place view concat split atomic", reuse=0.2))
    assert [seed for seed, failed, corrupt in found if corrupt and not failed] == []
    assert 100 < sum(corrupt for _, _, corrupt in found) < 500


def test_replan_equals_a_plain_best_fit():
    for seed in SEEDS:
        model = random_plan(seed, node_count=60)
        (scope,) = find_scopes(model)
        planner = Replanner(scope, scope.arenas[0])
        together = {frozenset([a.name, b.name]) for a, b in may_be_live_together(model)}
        sizes = {unit.blocks[0].members[0].name: unit.size for unit in planner.movable}
        expected = {}
        for name in sorted(sizes, key=lambda name: -sizes[name]):
            gaps, top = [], 0
            for start, other in sorted((at, other) for other, at in expected.items() if {name, other} in together):
                if start - top >= sizes[name]:
                    gaps.append((start - top, top))
                top = max(top, start + sizes[other])
            expected[name] = min(gaps)[1] if gaps else top
        placed = {name: (end - size, end) for (name, size), end in zip(sizes.items(), planner.ends, strict=True)}
        assert {name: placed[name][0] for name in sizes} == expected, seed
        for one, other in (pair for pair in together if pair <= placed.keys()):
            assert placed[one][1] <= placed[other][0] or placed[other][1] <= placed[one][0], seed
