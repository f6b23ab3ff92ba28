import pytest

from tests.synthetic.snapshots import MIB, Allocator, training


def advice_on(client, allocator):
    return {one["code"]: one for one in client.ready(client.send_bytes(allocator.pickled())).items("/advice")}


@pytest.mark.parametrize(
    ("size", "device_free", "code", "saving"),
    [
        (30, 50, "oom-limit", None),
        (30, 20, "oom-fragmented", 15),
        (100, 20, "oom-held-by-others", 80),
        (200, 20, "oom-full", None),
    ],
)
def test_a_failure_is_judged_by_the_state_at_that_moment(client, size, device_free, code, saving):
    allocator = Allocator(pad=0)
    kept, released = allocator.allocate(5 * MIB, "net.py(1): forward"), allocator.allocate(100 * MIB)
    allocator.free(released)
    allocator.empty_cache()
    allocator.fail(size * MIB, device_free * MIB)
    allocator.free(kept)
    allocator.empty_cache()
    advice = advice_on(client, allocator)
    assert [name for name in advice if name.startswith("oom")] == [code]
    assert advice[code]["saving_bytes"] == (saving and saving * MIB)
    evidence = advice[code]["evidence"]
    assert evidence["figures"]["shortfall_bytes"] == (size - device_free - 15) * MIB
    assert evidence["figures"]["largest_free_bytes"] == 15 * MIB
    assert [(case["source"], case["bytes"]) for case in evidence["cases"]] == [("net.py(1): forward", 5 * MIB)]


@pytest.mark.parametrize(("size", "words"), [(35, "which is full"), (41, "would not fit even alone")])
def test_a_request_that_is_larger_than_the_device_is_told_apart(client, size, words):
    allocator = Allocator(pad=0)
    allocator.allocate(20 * MIB)
    allocator.fail(size * MIB, 20 * MIB, "net.py(7): forward")
    message = advice_on(client, allocator)["oom-full"]["message"]
    assert (words in message, "came from `net.py(7): forward`" in message) == (True, True)


@pytest.mark.parametrize(("device_free", "code"), [(0, "oom-fragmented"), (40, "oom-limit")])
@pytest.mark.parametrize(("held", "is_nearly_full"), [(100, False), (10_000, True)])
def test_a_nearly_full_device_is_not_promised_a_cure_by_a_setting(client, device_free, code, held, is_nearly_full):
    allocator = Allocator(pad=0)
    allocator.allocate(held * MIB)
    for _ in range(3):
        allocator.allocate(9 * MIB)
    allocator.fail(12 * MIB, device_free * MIB)
    verdict = advice_on(client, allocator)[code]
    assert ("nearly full" in verdict["message"], verdict["remedy"].startswith("Shrink")) == (is_nearly_full,) * 2
    assert ("held outside this allocator" in verdict["message"]) == (code == "oom-fragmented")


@pytest.mark.parametrize("adds_up", [True, False])
def test_verdicts_on_a_history_that_does_not_add_up_are_uncertain(client, adds_up):
    allocator = training(layers=1, fails=True)
    if not adds_up:
        allocator.entries.remove(next(entry for entry in allocator.entries if entry["action"] == "free_completed"))
    advice = advice_on(client, allocator)
    assert {"uncertain" in advice[code]["message"] for code in ("oom-full", "memory-growth")} == {not adds_up}


def test_two_dumps_of_one_rank_are_told_apart(client, tmp_path):
    for name, leak_bytes in (("rank0_Early.pickle", MIB), ("rank0_Late.pickle", 2 * MIB)):
        (tmp_path / name).write_bytes(training(3, 1, leak_bytes).pickled())
    (growth,) = client.upload(tmp_path).items("/advice", code="memory-growth")
    assert "steps on device 0 of rank0_Late.pickle" in growth["message"]
    assert growth["message"].endswith("It also grows on device 0 of rank0_Early.pickle.")


def test_only_the_last_ten_failures_are_judged_and_a_setting_that_is_on_is_not_advised(client):
    allocator = Allocator(expandable=True)
    allocator.allocate(5 * MIB)
    for _ in range(12):
        allocator.fail(2 * MIB, 0)
    profile = client.ready(client.send_bytes(allocator.pickled()))
    advice = profile.items("/advice")
    assert (len(profile.items("/memory/0/failures")), len(advice)) == (12, 10)
    assert all("on already" in one["remedy"] for one in advice)


def test_growth_names_the_line_that_leaks(client):
    growth = advice_on(client, training(steps=5, layers=1, leak_bytes=3 * MIB))["memory-growth"]
    assert growth["message"].startswith("Memory grows by 3.00 MiB a step, allocated at `train.py(43): train_step`.")
    assert (growth["saving_bytes"], growth["evidence"]["measured_bytes"]) == (6 * MIB, 15 * MIB)


@pytest.mark.parametrize(("steps", "leak_bytes", "outcome"), [(3, 0, "passed"), (2, MIB, "not_run")])
def test_growth_needs_a_leak_and_three_steps(client, steps, leak_bytes, outcome):
    rules = client.ready(client.send_bytes(training(steps, 1, leak_bytes).pickled())).items("/rules")
    assert {rule["code"]: rule["outcome"] for rule in rules}["memory-growth"] == outcome


def test_expandable_segments_save_what_the_allocator_would_not_reserve(client):
    plain, expandable = Allocator(pad=0), Allocator(pad=0, expandable=True)
    for allocator in (plain, expandable):
        for size in range(20, 60, 4):
            allocator.free(allocator.allocate(size * MIB))
    saved = sum(one.size for one in plain.segments) - sum(one.size for one in expandable.segments)
    assert advice_on(client, plain)["expandable-segments"]["saving_bytes"] == saved > 0
    assert advice_on(client, expandable) == {}


@pytest.mark.parametrize(
    ("sizes", "is_leak"),
    [([3, 5, 9], False), ([3, 5, 7], True), ([9, 2, 1, 3, 5, 9], False), ([1, 2, 4, 5, 8, 9], True)],
)
def test_a_batch_that_is_longer_twice_is_no_leak(client, sizes, is_leak):
    allocator, batch = Allocator(), None
    for size in sizes:
        if batch:
            allocator.free(batch)
        batch = allocator.allocate(size * MIB, "net.py(1): forward")
        allocator.free(allocator.allocate(512, "torch/optim/sgd.py(1): step"))
    assert ("memory-growth" in advice_on(client, allocator)) == is_leak


def test_an_optimizer_that_makes_its_state_bit_by_bit_is_no_leak(client):
    allocator = Allocator()
    allocator.allocate(512, "net.py(1): forward")
    for _ in range(4):
        allocator.allocate(MIB, "torch/optim/adam.py(1): _init_group")
        allocator.free(allocator.allocate(512, "loader.py(1): prefetch"))
    assert "memory-growth" not in advice_on(client, allocator)


@pytest.mark.parametrize("kept", [0, 1])
def test_a_snapshot_with_no_history_passes_no_rule(client, kept):
    allocator = training(1, 1)
    allocator.allocate(512)
    del allocator.entries[: len(allocator.entries) - kept]
    profile = client.ready(client.send_bytes(allocator.pickled()))
    assert {rule["outcome"] for rule in profile.items("/rules")} == {"not_run", "not_applicable"}
    assert (profile.get("/memory/0")["has_history"], "no-history" in profile.notes()) == (False, True)
    assert "peaks at" not in profile.get("/diagnosis")["headline"]
