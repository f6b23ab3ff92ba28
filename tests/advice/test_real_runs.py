"""The share that each rule measures on real runs, and the rules that must stay silent there."""

import pytest

import npuscope
from npuscope.advice import measuring
from npuscope.advice.registry import all_rules, run_rule, run_rules
from npuscope.advice.text import as_text
from npuscope.services.diagnosis import get_diagnosis
from tests.corpus import CORPUS, needs_corpus

pytestmark = needs_corpus

NOT_RUN = None
COLUMNS = "torch-text-two-ranks", "torch-db-two-ranks", "torch-text-level0", "torch-db-level0", "llm-csv-only"
# In percent: the range over the four ranks of the first two runs, then each of the others.
SHARES = {
    "host-bound": ((22, 26), 30, 28, NOT_RUN),
    "tiny-kernels": ((1.8, 2.1), 2.2, 2.3, 5.2),
    "sync-stall": (0, 0, 0, NOT_RUN),
    "data-loader": ((2.2, 2.5), 2.7, 2.7, NOT_RUN),
    "blocking-copy": ((3.2, 5.0), NOT_RUN, 3.9, NOT_RUN),
    "op-compile": ((3.2, 5.6), NOT_RUN, 2.7, NOT_RUN),
    "layout-conversion": ((17.1, 17.4), 17.2, 17.2, 0),
    "fp32-cube": (32, NOT_RUN, NOT_RUN, 0),
    "casts": (0.1, 0, 0, 2.6),
    "device-copies": ((6.4, 6.6), 6.5, 6.4, 3.3),
    "low-cube-use": ((18, 19), NOT_RUN, NOT_RUN, 3.8),
    "idle-cores": ((4.9, 5.0), NOT_RUN, NOT_RUN, 0),
    "slow-vector": ((5.4, 6.0), NOT_RUN, NOT_RUN, 3.9),
}


def stored(path):
    with npuscope.open(CORPUS / path) as profile:
        return profile.stored


def fired(profile, *topics):
    results = run_rules(profile).items()
    return {code: one.findings[0] for code, one in results if one.findings and all_rules()[code].topic in topics}


@pytest.mark.parametrize("name", COLUMNS)
def test_the_table_of_shares(name, monkeypatch):
    profile = stored(f"exports/{name}")
    expected = {code: row[max(COLUMNS.index(name) - 1, 0)] for code, row in SHARES.items()}
    ranges = {
        code: one if isinstance(one, tuple) else (one, one) for code, one in expected.items() if one is not NOT_RUN
    }
    assert fired(profile, "host", "kernels").keys() == {code for code, (low, _) in ranges.items() if low >= 3}
    for code in expected.keys() - ranges.keys():
        assert (run_rules(profile)[code].outcome, bool(run_rules(profile)[code].switch)) == ("not_run", True), code

    weigh = measuring.Judge.weigh
    monkeypatch.setattr(measuring.Judge, "weigh", lambda judge, costs, *_: weigh(judge, costs, 0))
    for code, (low, high) in ranges.items():
        findings = run_rule(profile, all_rules()[code]).findings
        shares = [100 * device.share for found in findings for device in found.evidence.devices] or [0]
        # The table is rounded, and its step ends with the last kernel, up to 3% before the period does.
        rounding = 0.5 if high >= 10 and isinstance(high, int) else 0.06
        shorter = 0.97 if all_rules()[code].topic == "host" else 1
        assert all(low * shorter - rounding <= share <= high + rounding for share in shares), (code, shares)


def test_five_synchronising_calls_leave_the_device_idle():
    found = fired(stored("exports/msprof-torch-add"), "host")
    assert {code: round(100 * one.evidence.share, 1) for code, one in found.items()} == {
        "sync-stall": 23.6,
        "host-bound": 24.4,
    }
    assert found["sync-stall"].evidence.count == 5


def test_decoding_with_and_without_a_blocking_copy():
    found = fired(stored("inference/sglang-decode.json.gz"), "host")
    assert {code: round(100 * one.evidence.share) for code, one in found.items()} == {
        "blocking-copy": 98,
        "host-bound": 98,
    }
    # The copy waits for kernels that were launched at once and started 463 ms later. Not waiting gains little.
    assert found["blocking-copy"].saving_ns < 1_000_000
    assert fired(stored("inference/vllm-decode.json.gz"), "host") == {}


def test_two_casts_on_the_ai_cpu():
    evidence = fired(stored("exports/torch-trace-2024"), "kernels")["aicpu"].evidence
    assert (evidence.count, evidence.measured_ns) == (2, pytest.approx(188_000 + 139_000, abs=1000))


def test_the_loader_leads_until_it_is_fixed():
    with npuscope.open(CORPUS / "gpu/resnet50-workers-0.json.gz") as profile:
        assert profile.get("/diagnosis")["headline"].startswith("The device waits for the DataLoader")
    assert "data-loader" not in fired(stored("gpu/resnet50-workers-4.json.gz"), "host")


def test_waiting_for_a_rank_that_was_not_captured_does_not_hide_a_shared_fault():
    with npuscope.open(CORPUS / "exports/torch-db-two-ranks") as profile:
        advice = {one["code"]: one for one in profile.get("/diagnosis")["advice"]}
    assert advice["host-bound"]["saving_ns"] < 10_000
    assert 10_000_000 < advice["host-bound"]["shared_saving_ns"] <= advice["host-bound"]["measured_ns"]
    assert (advice["host-bound"]["is_minor"], advice["layout-conversion"]["is_minor"]) == (False, True)


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("exports/llm-csv-only", "waiting for other ranks is unknown); `pipeline-bubble` may explain"),
        ("cluster/pipeline-four-ranks", "step waiting for other ranks; the best fix found, `pipeline-bubble`"),
        ("inference/sglang-decode.json.gz", "ms, but fixing it would save only about"),
    ],
)
def test_the_headline_claims_no_more_than_the_files_show(path, words):
    with npuscope.open(CORPUS / path) as profile:
        assert words in profile.get("/diagnosis")["headline"]


def test_summaries_alone_say_what_was_not_judged():
    with npuscope.open(CORPUS / "cluster/pipeline-four-ranks/rank_1_ascend_pt") as profile:
        assert profile.get("/diagnosis")["limits"][0].startswith("No kernels were uploaded")


def test_no_finding_on_a_pipeline_promises_more_than_the_costs_that_it_shows():
    found = fired(stored("cluster/pipeline-four-ranks"), "kernels", "host")
    assert found["device-copies"].saving_ns <= found["device-copies"].evidence.measured_ns
    for one in found.values():
        costs = [device.measured_ns for device in one.evidence.devices if device.fires]
        shown = sum(costs) if "devices together" in one.message else one.evidence.measured_ns
        assert max(one.saving_ns, one.shared_saving_ns) <= shown, one.message


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("alexnet", {"allocator-calls", "host-bound"}),
        ("resnet50-workers-4", {"blocking-copy"}),
        ("resnet50-workers-0", set()),
    ],
)
def test_a_cost_that_is_mostly_one_stall_is_called_so(name, codes):
    findings = fired(stored(f"gpu/{name}.json.gz"), "host")
    assert findings
    assert {code for code, finding in findings.items() if "a single stall" in finding.message} == codes


def test_the_stragglers_share_is_of_the_step_that_the_account_shows():
    profile = stored("exports/torch-db-two-ranks")
    period, evidence = profile.tables["periods"].to_pylist()[0], fired(profile, "communication")["straggler"].evidence
    assert evidence.share == pytest.approx(evidence.measured_ns / (period["end_ns"] - period["start_ns"]))


def test_a_slower_loader_compares_as_more_free_time():
    fast, slow = (CORPUS / f"gpu/resnet50-workers-{workers}.json.gz" for workers in (4, 0))
    with npuscope.open(fast) as base, npuscope.open(slow) as candidate:
        changes = {row["name"]: row["candidate"] - row["base"] for row in base.compare(candidate)["totals"]}
    assert changes["Free"] == pytest.approx(changes["Step time"], rel=0.05)


def test_the_text_tells_ranks_apart_and_says_why_a_fix_can_save_nothing():
    text = as_text(get_diagnosis(stored("exports/torch-db-two-ranks")))
    assert [line[-9:] for line in text.splitlines() if "hcom_allReduce__210_0_1" in line] == ["on rank 0", "on rank 1"]
    assert "saves nothing\n  A fix saves nothing if" in text
    summed = as_text(get_diagnosis(stored("exports/torch-text-two-ranks")))
    assert [line[-7:] for line in summed.splitlines() if "- aten::copy_" in line] == [": train"] * 2
