"""The served side of real captures. The decoder's own tests compare every other field."""

import csv
from decimal import Decimal

import pytest

from tests.corpus import CORPUS, needs_corpus

pytestmark = needs_corpus


def expected(name, table):
    with (CORPUS / "expected" / name / f"{table}.csv").open() as file:
        return list(csv.DictReader(file))


def nanoseconds(text):
    return int(Decimal(text.strip()) * 1000)


@pytest.mark.parametrize(
    "name",
    [
        "310b-addcmul",
        "910b-div",
        "910b-mixed-kernels",
        "910b-spmm",
        "910b-torch-add",
        "made-310p",
        "made-910a",
        "made-910b",
        "made-memory",
        "made-mixed-pmu",
    ],
)
def test_times_and_waits_equal_the_vendors(client, name):
    profile = client.upload(CORPUS / "raw" / name)
    tasks = [task for task in profile.items("/tasks") if task["kind"] != "other"]
    rows, origin = expected(name, "op_summary"), int(profile.info["origin_ns"])
    # On other chips than the 910B the vendor's clock passes through a float, which shifts all times alike.
    shift = (
        0
        if "910B" in profile.info["devices"][0]["chip"]
        else origin + tasks[0]["start_ns"] - nanoseconds(rows[0]["Task Start Time(us)"])
    )
    assert abs(shift) <= 250
    for task, row in zip(tasks, rows, strict=True):
        assert task["name"] == row["Op Name"]
        assert abs(origin + task["start_ns"] - shift - nanoseconds(row["Task Start Time(us)"])) <= 1
        assert abs(task["duration_ns"] - nanoseconds(row["Task Duration(us)"])) <= 1
        assert abs(task["wait_ns"] - nanoseconds(row["Task Wait Time(us)"])) <= 250
    lanes = profile.get("/timeline", width=50)["tracks"]
    assert sum(sum(lane["count"]) for lane in lanes if lane["kind"] == "slices") == profile.info["counts"]["slices"]


def test_an_aborted_capture_gives_its_host_side_and_says_what_is_missing(client):
    profile = client.upload(CORPUS / "raw/310b-aborted")
    assert (profile.info["counts"]["tasks"], profile.info["counts"]["slices"] > 0) == (0, True)
    assert "warning" in {note["severity"] for note in profile.notes().values()}


def test_a_static_plan_slice_works_alone(client):
    (path,) = (CORPUS / "raw/made-memory").rglob("*static_op_mem.slice_0")
    profile = client.upload(path)
    served = [item for pool in profile.items("/memory") for item in profile.items(f"/memory/{pool['id']}/lifetimes")]
    rows = [row for row in expected("made-memory", "static_op_mem") if row["Op Name"] != "TOTAL"]
    assert sorted(item["size_bytes"] for item in served) == sorted(
        round(Decimal(row["Size(KB)"]) * 1024) for row in rows
    )
    assert all(item["name"].isdigit() for item in served)


def test_the_static_graph_csv_peaks_where_inclusive_ends_put_it(client):
    pools = client.upload(CORPUS / "exports/static-graph-csv").items("/memory")
    (pool,) = (pool for pool in pools if pool["graph_id"] == 0)
    assert (pool["peak_at"], round(pool["peak_bytes"] / 1024, 2)) == (27, 6152.74)


@pytest.mark.parametrize("name", ["torch-db-two-ranks", "torch-text-two-ranks", "llm-csv-only"])
def test_the_account_of_a_real_peak_adds_up(client, name):
    profile = client.upload(CORPUS / "exports" / name)
    pool = max(profile.items("/memory"), key=lambda pool: pool["peak_bytes"])
    found, curve = profile.get(f"/memory/{pool['id']}/peak"), profile.get(f"/memory/{pool['id']}/curve", width=3)
    account = found["account"]
    assert account["known_bytes"] + account["before_capture_bytes"] == found["bytes"] == max(curve["bytes"])
    assert (
        sum(item["bytes"] for item in account["operators"]) + account["other_operators_bytes"] == account["known_bytes"]
    )
    assert account["total_bytes"] == pytest.approx(account["process_bytes"], rel=0.15)  # the driver samples it apart
