"""Operators and steps against what the vendor's tools computed from the same captures."""

import csv
import re
import sqlite3
from contextlib import closing

import pytest

from tests.corpus import CORPUS, needs_corpus

pytestmark = needs_corpus

EXEMPT = {"static-graph-csv", "made-310p-old-driver"}
"""The first is an edited fixture. Of the second the vendor exports one iteration alone."""
STEP_COLUMNS = {
    "computing": "computing_ns",
    "communication": "communication_ns",
    "overlapped": "overlap_ns",
    "communicationnotoverlapped": "exposed_communication_ns",
    "free": "free_ns",
    "stage": "duration_ns",
    "preparing": "preparing_ns",
}


def vendor_files(*patterns):
    found = [path for pattern in patterns for path in sorted(CORPUS.glob(pattern)) if EXEMPT.isdisjoint(path.parts)]
    return pytest.mark.parametrize("path", found, ids=lambda path: str(path.relative_to(CORPUS)))


def rows_of(path):
    if path.suffix == ".csv":
        return list(csv.DictReader(path.read_text().splitlines()))
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute("SELECT * FROM StepTraceTime")]


@vendor_files("exports/**/op_statistic*.csv", "expected/*/op_statistic.csv")
def test_operators(client, path):
    is_raw = path.parent.parent.name == "expected"
    api = client.upload(CORPUS / "raw" / path.parent.name if is_raw else path.parent.parent)
    found = {(row["name"], row["task_type"]): row for row in api.items("/operators")}
    expected = {(row["OP Type"], row["Core Type"]): row for row in rows_of(path)}
    assert found.keys() == expected.keys()
    for key, row in expected.items():
        ours = found[key]
        assert ours["count"] == int(row["Count"])
        assert ours["share"] * 100 == pytest.approx(float(row["Ratio(%)"]), abs=0.001)
        for theirs, name in (("Total", "total_ns"), ("Min", "min_ns"), ("Avg", "mean_ns"), ("Max", "max_ns")):
            assert ours[name] == pytest.approx(float(row[f"{theirs} Time(us)"]) * 1000, abs=7.5)


@vendor_files("exports/**/step_trace_time.csv", "exports/**/analysis.db")
def test_steps(client, path):
    api = client.upload(path.parent.parent)
    expected = [{re.sub("[^a-z]", "", key.lower()): value for key, value in row.items()} for row in rows_of(path)]
    is_exact = "torch-db" in str(path)
    for ours, theirs in zip(api.items("/steps"), expected, strict=True):
        assert ours["step"] == int(theirs["step"])
        # The vendor's bubble is 0 even in a pipeline, whose calls are batches and not receives.
        assert (float(theirs["bubble"]), ours["bubble_ns"] > 0) == (0, "llm-csv-only" in str(path))
        for column, name in STEP_COLUMNS.items():
            if column == "preparing" and "csv-only" in str(path):
                assert ours[name] is None  # the host's side of the step is not in the folder
                continue
            # The text exports go through floats, whose step is 250 ns at Unix times.
            tolerance = 1 if is_exact else 250 if column in ("stage", "preparing") else 30
            assert ours[name] == pytest.approx(float(theirs[column]) * 1000, abs=tolerance), column


def test_level_0_says_what_it_lacks_and_compares_with_level_1(client):
    plain, full = (client.upload(CORPUS / "exports" / name) for name in ("torch-db-level0", "torch-db-two-ranks"))
    assert "Level1" in plain.notes()["level-0"]["message"]
    assert "level-0" not in full.notes()
    reply = client.get("/api/v1/compare", params={"base": plain.id, "candidate": full.id, "fail_over": 15}).json()
    assert all(row["base_count"] * 2 == row["candidate_count"] for row in reply["operators"]["items"])
