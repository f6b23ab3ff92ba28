"""The corpus's known answers about collectives, links, groups and stragglers."""

import csv
import shutil
from functools import cache

import pytest

from tests.corpus import CORPUS, needs_corpus

pytestmark = needs_corpus
SAMPLES = {
    "torch-db-two-ranks": CORPUS / "exports/torch-db-two-ranks",
    "torch-text-two-ranks": CORPUS / "exports/torch-text-two-ranks",
    "pipeline-four-ranks": CORPUS / "cluster/pipeline-four-ranks",
}


def expected(name, sample=None):
    with (CORPUS / f"expected/communication/{name}.csv").open() as stream:
        return [row for row in csv.DictReader(stream) if row.get("profile") == sample]


@pytest.fixture(scope="module")
def opened(client):
    return cache(lambda sample: client.upload(SAMPLES[sample]))


def copied(sample, folder, *left_out):
    ignore = shutil.ignore_patterns(*left_out)
    return shutil.copytree(SAMPLES[sample], folder / sample, ignore=ignore, copy_function=shutil.copyfile)


def check_collectives(profile, sample):
    found = {
        (call["rank"], call["name"]): (one, call) for one in profile.items("/collectives") for call in one["ranks"]
    }
    rows = expected("collectives", sample)
    assert len(found) == len(rows) > 0
    for row in rows:
        collective, call = found[int(row["rank"]), row["name"]]
        assert (call["group"], call["bytes"]) == (row["group"], int(row["bytes"]))
        assert collective["last_rank"] == int(row["last_rank"]), row
        for name in ("duration_ns", "transfer_ns", "wait_ns", "remaining_ns"):
            assert (collective | call)[name] == pytest.approx(int(row[name]), abs=1000), (name, row)


def check_links(profile, sample):
    found = {(one["source_rank"], one["target_rank"], one["transport"]): one for one in profile.items("/links")}
    rows = {
        (int(row["source_rank"]), int(row["target_rank"]), row["transport"]): row for row in expected("links", sample)
    }
    assert list(found) == sorted(rows)
    for place, row in rows.items():
        assert found[place]["bytes"] == int(row["bytes"])
        assert found[place]["transfer_ns"] == pytest.approx(int(row["transfer_ns"]), abs=10)
        assert not found[place]["slow"]


def check_stragglers(profile, sample):
    found = [(one["rank"], one["caused_wait_ns"], one["captured"]) for one in profile.items("/stragglers")]
    assert found == [
        (int(row["rank"]), pytest.approx(int(row["caused_wait_ns"]), abs=8000), row["captured"] == "true")
        for row in expected("stragglers", sample)
    ]


@pytest.mark.parametrize("check", [check_collectives, check_links, check_stragglers])
@pytest.mark.parametrize("sample", SAMPLES)
def test_expected_values(opened, sample, check):
    check(opened(sample), sample)


@pytest.mark.parametrize("sample", SAMPLES)
def test_groups(opened, sample):
    found = sorted((one["group"], one["role"] or "", one["ranks"]) for one in opened(sample).items("/groups"))
    rows = expected("groups", sample)
    assert found == [(row["group"], row["role"], list(map(int, row["ranks"].split()))) for row in rows]
    named = {(one["hash"], one["name"]) for one in opened(sample).items("/groups")}
    assert named >= {(row["hash"], row["name"]) for row in rows if row["name"]}
    assert "203.0.113" not in str(named)


def test_the_pipeline(opened):
    profile, rows = opened("pipeline-four-ranks"), expected("pipeline")
    reply, steps = profile.get("/pipeline"), profile.items("/steps")
    assert (reply["limiting_stage"], profile.info["complete"]) == (1, True)
    for row, found, step in zip(rows, reply["items"], steps, strict=True):
        for name, value in row.items():
            assert found[name] == pytest.approx(int(value), abs=2000 if name.endswith("_ns") else 0), name
        assert (step["rank"], step["bubble_ns"]) == (found["rank"], found["bubble_ns"])
    assert [step["slowest"] for step in steps] == [False, False, False, True]
    assert steps[3]["computing_ns"] == 401_131_700
    assert profile.items("/clocks", rank=2)[0]["offset_ns"] == pytest.approx(-25_300, abs=3000)


def test_an_absent_straggler_is_named_and_nobody_else(opened):
    profile = opened("torch-db-two-ranks")
    assert profile.get("/stragglers")["message"].startswith(
        "Rank 6 arrived last in 3 of 4 collectives. Rank 0 waited 97.65 ms for it, 74% of the step. Its profile is not"
    )
    assert [step["slowest"] for step in profile.items("/steps")] == [False, False]
    assert (
        profile.notes()["missing-ranks"]["message"] == "2 of at least 8 ranks are in this upload; 2 to 7 are missing."
    )
    assert profile.items("/clocks", rank=1)[0]["offset_ns"] == pytest.approx(14_500, abs=500)
    first = profile.items("/collectives")[0]
    assert (round(first["algorithm_bandwidth"], 1), round(first["bus_bandwidth"], 1)) == (52.2, 91.3)


@pytest.mark.parametrize("rank", [0, 1])
def test_either_rank_alone_names_it(client, rank):
    profile = client.upload(SAMPLES["torch-db-two-ranks"] / f"rank{rank}_ascend_pt")
    assert [(one["rank"], one["captured"]) for one in profile.items("/stragglers")] == [(6, False)]


@pytest.mark.parametrize("sample", list(SAMPLES)[:2])
def test_pieces_keep_their_names_and_give_the_vendors_sums(opened, sample):
    profile, rows = opened(sample), expected("vendor-times", sample)
    assert all(profile.get("/search", q=name)["total"] >= 56 for name in ("Reduce_Inline", "Notify_Wait"))
    for rank in (0, 1):
        own = [int(row["link_ns"]) for row in rows if row["rank"] == str(rank)]
        links = profile.items("/links", source_rank=rank)
        assert sum(link["transfer_ns"] for link in links) == pytest.approx(sum(own), abs=40)


@pytest.mark.parametrize("sample", list(SAMPLES)[:2])
def test_summaries_alone_cannot_show_an_absent_straggler(client, tmp_path, sample):
    profile = client.upload(copied(sample, tmp_path, "ascend_pytorch*", "trace_view.json", "kernel_*", "*mem*"))
    reply = profile.get("/stragglers")
    assert (reply["verdict"], reply["items"]) == ("unknown", [])
    check_links(profile, sample)
    calls = {(str(call["rank"]), call["name"]): call for call in profile.items("/collective-calls")}
    for row, exact in zip(
        *(
            sorted(expected(name, sample), key=lambda row: (row["rank"], row["name"]))
            for name in ("vendor-times", "collectives")
        ),
        strict=True,
    ):
        call = calls[row["rank"], row["name"]]
        assert (call["duration_ns"], call["bytes"]) == (
            pytest.approx(int(row["elapsed_ns"]), abs=10),
            int(row["link_bytes"]),
        )
        assert call["transfer_ns"] == pytest.approx(max(int(row["transit_ns"]), int(row["link_ns"]) / 7), abs=10)
        assert call["transfer_ns"] == pytest.approx(int(exact["transfer_ns"]), rel=0.05)


@pytest.mark.parametrize("left_out", [("*.csv", "communication*"), ("kernel_*", "*mem*", "*.db")])
def test_each_form_of_summary_gives_the_same(client, tmp_path, left_out):
    profile = client.upload(copied("pipeline-four-ranks", tmp_path, *left_out))
    for check in (check_collectives, check_links, check_stragglers):
        check(profile, "pipeline-four-ranks")
    assert [step["rank"] for step in profile.items("/steps")] == [0, 1, 2, 3]
    assert profile.info["complete"]
