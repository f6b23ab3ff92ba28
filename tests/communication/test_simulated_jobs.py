"""Planted faults in simulated jobs, with skewed clocks and ranks left out."""

import random

import pytest

from tests.communication.jobs import ask, skew_of, slow_links, stragglers, uploaded
from tests.synthetic.distributed import Job

seeds = pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(one, marks=pytest.mark.long) for one in range(2, 20))]
)
algorithms = pytest.mark.parametrize("algorithm", ["mesh", "ring"])


def some(rng, ranks, form, most=3):
    return dict.fromkeys(rng.sample(sorted(ranks), rng.randint(1, most)), form)


@seeds
def test_any_rank_of_a_mesh_names_an_absent_straggler(seed):
    late = (rng := random.Random(seed)).randrange(8)
    job = Job(seed=seed, slow_ranks={late: rng.uniform(1.2, 3)})
    profile = uploaded(job, some(rng, set(range(8)) - {late}, "pieces"), metadata=seed % 2)
    (found,) = ask(profile, "stragglers")["items"]
    assert (found["rank"], found["captured"]) == (late, False)
    assert not any(step["slowest"] for step in ask(profile, "steps")["items"])


@seeds
def test_a_ring_names_an_absent_neighbour_and_never_a_rank_that_passes_the_delay_on(seed):
    late = (rng := random.Random(seed)).randrange(8)
    job = Job(algorithm="ring", seed=seed, slow_ranks={late: rng.uniform(2, 4)})
    beside = uploaded(job, {(late + rng.choice([-1, 1])) % 8: "pieces"})
    assert [(row["rank"], row["all_seen"]) for row in ask(beside, "stragglers")["items"]] == [(late, False)]
    far = uploaded(job, some(rng, {(late + distance) % 8 for distance in range(2, 7)}, "pieces"), metadata=seed % 2)
    assert (stragglers(far), ask(far, "stragglers")["verdict"]) == ([], "unknown")


@seeds
@algorithms
def test_a_captured_straggler_is_named_through_two_groups(seed, algorithm):
    """Its neighbours in the layer pass the delay on to their replicas."""
    late = (rng := random.Random(seed)).randrange(16)
    job = Job(4, 4, algorithm=algorithm, seed=seed, slow_ranks={late: rng.uniform(1.5, 3)})
    forms = dict.fromkeys(rng.sample(range(16), 13), "summary") | {
        late ^ 1: "times",
        late: rng.choice(["pieces", "summary"]),
    }
    profile = uploaded(job, forms)
    assert stragglers(profile) == [late]
    assert {step["rank"] for step in ask(profile, "steps")["items"] if step["slowest"]} == {late}
    assert {run.capture for run in profile.runs} == {0}


@seeds
@pytest.mark.parametrize("algorithm", ["mesh", "ring", "doubling"])
def test_a_balanced_job_names_nobody(seed, algorithm):
    rng, job = random.Random(seed), Job(8, 2, algorithm=algorithm, seed=seed, layers=6)
    whole = uploaded(job, "summary")
    assert (ask(whole, "stragglers")["message"], slow_links(whole)) == ("No rank stands out.", [])
    for clock in ask(whole, "clocks")["items"]:
        assert clock["offset_ns"] == pytest.approx(skew_of(job, clock["rank"]) - skew_of(job, 0), abs=100_000)
    part = uploaded(job, some(rng, range(16), "summary", 9) | some(rng, range(16), "pieces", 2))
    assert (stragglers(part), slow_links(part)) == ([], [])


@seeds
@algorithms
def test_a_slow_link_is_named_and_no_rank(seed, algorithm):
    source = (rng := random.Random(seed)).randrange(8)
    link = source, (source - (rng.randrange(1, 8) if algorithm == "mesh" else 1)) % 8
    job = Job(algorithm=algorithm, seed=seed, slow_links={link: rng.uniform(2, 6)})
    profile = uploaded(
        job, dict.fromkeys(rng.sample(range(8), 5), "summary") | {source: rng.choice(["pieces", "summary"])}
    )
    assert (slow_links(profile), stragglers(profile)) == ([link], [])


@seeds
@pytest.mark.parametrize(("stages", "form"), [(2, "summary"), (4, "pieces"), (4, "summary"), (8, "summary")])
def test_a_pipeline_names_its_slow_stage_and_a_balanced_one_none(seed, stages, form):
    slow = (rng := random.Random(seed)).randrange(stages)
    shape = {"width": 1, "stages": stages, "seed": seed, "batches": 8, "layers": 1, "batched_sends": seed % 2 == 0}
    profile = uploaded(Job(**shape, slow_ranks={slow: rng.uniform(1.5, 2.5)}), form)
    assert (stragglers(profile), ask(profile, "pipeline")["limiting_stage"]) == ([slow], slow)
    balanced = uploaded(job := Job(**shape), form)
    assert (stragglers(balanced), ask(balanced, "pipeline")["limiting_stage"]) == ([], None)
    part = uploaded(job, some(rng, range(stages), form, stages - 1))
    assert (stragglers(part), ask(part, "pipeline")["limiting_stage"]) == ([], None)


@algorithms
def test_waits_and_transfers_equal_brute_force(algorithm):
    job = Job(4, algorithm=algorithm, layer_ns=30_000, layer_bytes=80_000, jitter=0.3, slow_links={(1, 0): 5})
    found = ask(uploaded(job, {1: "pieces"}), "collective_calls")["items"]
    for call, row in zip(job.ranks[1].calls, found, strict=True):
        moving, waiting = (
            {at for piece in call.pieces if piece.name == name for at in range(piece.start, piece.end)}
            for name in ("Reduce_Inline", "Notify_Wait")
        )
        moved = sum(piece.bytes for piece in call.pieces)
        assert (row["transfer_ns"], row["wait_ns"], row["bytes"]) == (len(moving), len(waiting - moving), moved)


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("form", ["pieces", "summary"])
def test_sends_pair_with_their_own_receives(form, batched):
    job = Job(1, stages=4, batches=3, layers=1, jitter=0.3, batched_sends=batched)
    pairs = [one["ranks"] for one in ask(uploaded(job, form), "collectives")["items"] if one["role"] == "pp"]
    truth = [call for rank in job.ranks for call in rank.calls]
    paired = [[truth[call["id"]] for call in pair] for pair in pairs if len(pair) == 2]
    assert len(paired) >= 36 * (1 if form == "pieces" else 0.8)
    assert all(abs(one.end - other.end) < 2000 for one, other in paired)


@seeds
def test_a_fault_in_one_layer_is_not_put_on_its_neighbours_or_its_stage(seed):
    shape = {"width": 4, "replicas": 4, "stages": 2, "seed": seed, "batches": 2, "layers": 4, "steps": 1}
    late = random.Random(seed).randrange(32)
    behind_a_link = uploaded(Job(**shape, slow_links={(late, late ^ 1): 4}), "summary")
    assert (slow_links(behind_a_link), stragglers(behind_a_link)) == ([(late, late ^ 1)], [])
    behind_a_rank = uploaded(Job(**shape, slow_ranks={late: 2}), "summary")
    assert (stragglers(behind_a_rank), ask(behind_a_rank, "pipeline")["limiting_stage"]) == ([late], None)
